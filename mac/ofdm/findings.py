"""The link's part of a run's report."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
from msgspec import to_builtins
from msgspec.structs import astuple

from mac.ofdm.commands import Diagnose
from mac.ofdm.facts import LinkFacts
from mac.ofdm.measurements import gather
from mac.ofdm.pacing import Pacing
from mac.ofdm.protocol.channels import responses
from mac.ofdm.sounding import Sounding
from phy.arrays import Floats
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import BAND, coefficients_of
from phy.radio.sim.measured import MeasuredChannel, MeasuredLink
from phy.receiver.compare import decibels, mean_power

COUNTS = ("synchronisations", "soundings", "late_rounds", "blocks_sent", "blocks_lost")


def findings(sounding: Sounding, pacing: Pacing) -> dict[str, Any]:
    air, room = sounding.air, sounding.room
    notes = air.control.network.call(dict.fromkeys(sorted(air.control.alive), Diagnose()))
    nodes, rate_hz = range(1, air.node_count + 1), air.info.sample_rate_hz
    # Noise fills the whole band, and signal only the used carriers.
    snrs, known = (BAND * sounding.powers).tolist(), sounding.known.tolist()
    airtime = sum(astuple(air.log.total(air.owed))) * rate_hz
    facts = LinkFacts(
        air.origins_s,
        [[round(decibels(snrs[k][m]), 2) if known[k][m] else None for m in nodes] for k in nodes],
        pacing.usual_waveform(),
        rate_hz,
        math.sqrt(room.ageing) * rate_hz / math.tau,
        room.delay_spread / rate_hz,
        sounding.renewal_samples / airtime,
        room.coherent,
    )
    offsets_hz = {node: note["offset_hz"] for node, note in notes.items() if note["readings"]}
    found: dict[str, Any] = {
        "lead": air.lead,
        "synchronised": sorted(air.synchronised),
        **{name: air.counts[name] for name in COUNTS},
        "link_snr_db": facts.link_snr_db,
        "clocks": [
            _clock(node, offset_hz, notes[node]["readings"], air.origins_s[-1])
            for node, offset_hz in offsets_hz.items()
        ],
        "channel": to_builtins(_channel(sounding, offsets_hz)),
        "waveform": asdict(facts.waveform),
    }
    found["pilot_spacing"] = found["waveform"].pop("pilot_spacing")
    return found | gather(list(notes.values()), facts)


def _rms(values: Floats) -> float:
    return round(math.sqrt(mean_power(values)), 4)


def _clock(
    node: int, offset_hz: int, readings: list[tuple[float, float, float]], origin_s: float
) -> dict[str, Any]:
    times_s, errors_rad, errors_samples = np.array(readings).T
    errors_deg = np.degrees(errors_rad)
    return {
        "node": node,
        "offset_hz": offset_hz,
        "timing_error_samples": _rms(errors_samples),
        "phase_error_deg": _rms(errors_deg),
        "track": np.stack([(origin_s + times_s).round(7), errors_deg.round(2)], axis=1).tolist(),
    }


def _channel(sounding: Sounding, offsets_hz: dict[int, int]) -> MeasuredChannel:
    """Give the last feedback, on as few carriers as its echoes allow."""
    info, spread = sounding.air.info, sounding.room.delay_spread
    waveform = Waveform(64 if spread < 2 else 128 if spread < 5 else 256)
    links = []
    for sender, listener in np.argwhere(sounding.known.T).tolist():
        channel = responses(coefficients_of(sounding.rails[listener, sender]), waveform.fft_size)
        scaled = (math.sqrt(BAND) * channel.astype(complex)).round(3)
        real, imag = scaled.real.tolist(), scaled.imag.tolist()
        links.append(MeasuredLink(sender=sender, listener=listener, real=real, imag=imag))
    return MeasuredChannel(
        sample_rate_hz=info.sample_rate_hz,
        carrier_hz=info.carrier_hz,
        fft_size=waveform.fft_size,
        carriers=waveform.carriers.tolist(),
        links=links,
        clock_ppm=[
            -1e6 * offsets_hz.get(node, 0) / info.carrier_hz
            for node in range(1, sounding.air.node_count + 1)
        ],
    )
