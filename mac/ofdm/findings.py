"""The link's part of a run's report."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np
from msgspec import to_builtins

from mac.ofdm.air import Air
from mac.ofdm.commands import Diagnose
from mac.ofdm.facts import LinkFacts
from mac.ofdm.measurements import gather
from mac.ofdm.sounding import Sounding
from phy.arrays import Complex, Floats
from phy.radio.sim.measured import MeasuredChannel, MeasuredLink
from phy.receiver.compare import decibels, mean_power

COUNTS = ("synchronisations", "soundings", "late_rounds", "blocks_sent", "blocks_lost")


def findings(air: Air, sounding: Sounding) -> dict[str, Any]:
    notes = air.control.network.call(dict.fromkeys(sorted(air.control.alive), Diagnose()))
    # Noise fills the whole band, and signal only the used carriers.
    per_sample = math.sqrt(len(air.waveform.carriers) / air.waveform.fft_size)
    responses = {link: per_sample * h for link, h in sounding.channels.responses.items()}
    nodes = range(1, air.node_count + 1)
    found: dict[str, Any] = {
        "lead": air.lead,
        "synchronised": sorted(air.synchronised),
        **{name: air.counts[name] for name in COUNTS},
        "link_snr_db": [
            [
                round(decibels(mean_power(responses[m, k])), 2) if (m, k) in responses else None
                for m in nodes
            ]
            for k in nodes
        ],
        "clocks": [
            _clock(node, sounding.feedback[node].offset_hz, note["readings"], air.origin_s)
            for node, note in notes.items()
            if note["readings"] and node in sounding.feedback
        ],
        "channel": to_builtins(_channel(air, sounding, responses)),
        "waveform": asdict(air.waveform),
    }
    facts = LinkFacts(air.origins_s, found["link_snr_db"], air.waveform)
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


def _channel(
    air: Air, sounding: Sounding, responses: dict[tuple[int, int], Complex]
) -> MeasuredChannel:
    waveform, feedback = air.waveform, sounding.feedback
    links = []
    for (sender, listener), response in sorted(responses.items()):
        scaled = response.astype(complex).round(3)
        real, imag = scaled.real.tolist(), scaled.imag.tolist()
        links.append(MeasuredLink(sender=sender, listener=listener, real=real, imag=imag))
    return MeasuredChannel(
        sample_rate_hz=air.info.sample_rate_hz,
        carrier_hz=air.info.carrier_hz,
        fft_size=waveform.fft_size,
        carriers=waveform.carriers.tolist(),
        links=links,
        clock_ppm=[
            -1e6 * feedback[node].offset_hz / air.info.carrier_hz if node in feedback else 0.0
            for node in range(1, air.node_count + 1)
        ],
    )
