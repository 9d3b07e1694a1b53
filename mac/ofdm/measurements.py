"""Gather a run's radio measurements for its report."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import to_builtins

from mac.ofdm.air import Air
from mac.ofdm.messages import Diagnose
from mac.ofdm.sounding import Sounding
from phy.arrays import Complex
from phy.radio.sim.measured import MeasuredChannel, MeasuredLink
from phy.receiver.compare import decibels, mean_power

COUNTS = ("synchronisations", "soundings", "late_rounds", "blocks_sent", "blocks_lost")


def gather(air: Air, sounding: Sounding) -> dict[str, Any]:
    notes = air.control.network.call(dict.fromkeys(sorted(air.control.alive), Diagnose()))
    bursts = [burst for note in notes.values() for burst in note["bursts"]]
    nulled = [burst for burst in bursts if burst["null_depth_db"] is not None]
    cancelled = [b for b in bursts if b["null_depth_db"] is None and b["cancellation_depth_db"]]
    # Noise fills the whole band, and signal only the used carriers.
    per_sample = math.sqrt(len(air.waveform.carriers) / air.waveform.fft_size)
    responses = {link: per_sample * h for link, h in sounding.channels.responses.items()}
    nodes = range(1, air.node_count + 1)
    constellations = [kept for note in notes.values() for kept in note["constellations"]]
    constellations.sort(key=lambda kept: len(kept["after"]))
    return {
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
        "evm_db": _summary(burst["evm_db"] for burst in bursts),
        "phase_error_deg": _summary(error for b in bursts for error in b["phase_errors_deg"]),
        "null_depth_db": _summary(burst["null_depth_db"] for burst in nulled),
        "null_noise_rise_db": _summary(burst["noise_rise_db"] for burst in nulled),
        "cancellation_depth_db": _summary(burst["cancellation_depth_db"] for burst in cancelled),
        "cancellation_noise_rise_db": _summary(burst["noise_rise_db"] for burst in cancelled),
        "bursts": sorted((_row(burst, air) for burst in bursts), key=lambda row: row["time_s"]),
        "constellations": list({kept["kind"]: kept for kept in constellations}.values()),
        "channel": to_builtins(_channel(air, sounding, responses)),
    }


def _rms(values: Iterable[float]) -> float:
    return round(math.sqrt(mean_power(np.array(list(values)))), 4)


def _summary(values: Iterable[float | None]) -> dict[str, float] | None:
    measured = [value for value in values if value is not None]
    if not measured:
        return None
    median, p95 = np.percentile(measured, [50, 95]).round(2).tolist()
    return {"median": median, "p95": p95, "count": len(measured)}


def _row(burst: dict[str, Any], air: Air) -> dict[str, Any]:
    row = dict(burst)
    row.update({name: round(x, 2) for name, x in burst.items() if isinstance(x, float)})
    errors_deg = row.pop("phase_errors_deg")
    time_s = air.origins_s[row.pop("synchronisation")] + row.pop("symbol") * air.symbol_s
    return {
        "time_s": round(time_s, 7),
        **row,
        "phase_error_deg": _rms(errors_deg) if errors_deg else None,
    }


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
