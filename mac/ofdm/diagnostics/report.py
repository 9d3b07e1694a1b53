"""The link's part of a run's report. docs/diagnostics.md explains each field."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
from msgspec import to_builtins

from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.coordinator.numerology import Numerology
from mac.ofdm.diagnostics.burst_log import NodeNotes
from mac.ofdm.diagnostics.causes import diagnose, distortion_shares
from mac.ofdm.protocol.channels import responses
from mac.ofdm.protocol.commands import Diagnose
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import BAND, coefficients_of
from phy.radio.measured import MeasuredChannel, MeasuredLink
from phy.receiver.compare import decibels, mean_power

COUNTS = ("synchronisations", "soundings", "late_rounds", "blocks_sent", "blocks_lost")


def measurements(numerology: Numerology) -> dict[str, Any]:
    air, csi, waveform = numerology.air, numerology.csi, _usual_waveform(numerology)
    answers = air.control.network.call(dict.fromkeys(sorted(air.control.alive), Diagnose()))
    notes = {node: NodeNotes(*answer) for node, answer in answers.items()}
    cfos_hz = {node: round(note.cfo_hz or 0) for node, note in notes.items()}
    # Noise fills the whole band, and signal only the used subcarriers.
    snrs = np.where(csi.known, BAND * csi.powers, np.nan)[1:, 1:].tolist()

    bursts = [burst for note in notes.values() for burst in note.bursts]
    shares = distortion_shares(bursts)
    # Half of these two is the listener's own, which comes after the paths cancel and leaks nothing.
    senders_share = 1 - (shares.phase_noise + shares.image) / 2
    rows = [(_row(burst, csi, senders_share), burst["weight"]) for burst in bursts]
    nulled = [(row, n) for row, n in rows if row["null_depth_db"] is not None]
    plain = [(row, n) for row, n in rows if row["null_depth_db"] is None]
    cancelled = [(row, n) for row, n in plain if row["cancellation_depth_db"] is not None]
    kept = [each for note in notes.values() for each in note.constellations]
    largest = {each["kind"]: each for each in sorted(kept, key=lambda each: each["count"])}
    return {
        "lead": air.lead,
        "synchronised": sorted(air.synchronised),
        **{name: air.counts[name] for name in COUNTS},
        "link_snr_db": [
            [None if math.isnan(x) else round(decibels(x), 2) for x in row] for row in snrs
        ],
        "clocks": [_clock(k, note, air.origins_s[-1]) for k, note in notes.items() if note.beacons],
        "channel": to_builtins(_channel(csi, cfos_hz)),
        "waveform": {"fft_size": waveform.fft_size, "prefix_samples": waveform.prefix_samples},
        "pilot_spacing": waveform.pilot_spacing,
        "evm_db": _summary((row["evm_db"], n) for row, n in rows),
        "phase_error_deg": _summary(
            (x, b["weight"]) for b in bursts for x in b["phase_errors_deg"]
        ),
        "null_depth_db": _summary((row["null_depth_db"], n) for row, n in nulled),
        "null_noise_rise_db": _summary((row["noise_rise_db"], n) for row, n in nulled),
        "cancellation_depth_db": _summary((r["cancellation_depth_db"], n) for r, n in cancelled),
        "cancellation_noise_rise_db": _summary((r["noise_rise_db"], n) for r, n in cancelled),
        "diagnosis": diagnose(bursts, shares, csi, waveform),
        "bursts": sorted((row for row, _ in rows), key=lambda row: row["time_s"]),
        "constellations": [_constellation(**each) for each in largest.values()],
    }


def _usual_waveform(numerology: Numerology) -> Waveform:
    """Give the FFT and prefix that carried most of the bytes, with their usual pilots."""
    carried, by_sizes = numerology.carried, Counter[tuple[int, int]]()
    for one, size in carried.items():
        by_sizes[one.fft_size, one.prefix_samples] += size
    return max(
        carried,
        key=lambda one: (by_sizes[one.fft_size, one.prefix_samples], carried[one]),
        default=numerology.waveform,
    )


def _clock(node: int, note: NodeNotes, origin_s: float) -> dict[str, Any]:
    times_s, errors_rad, errors_samples = np.array(note.beacons).T
    errors_deg = np.degrees(errors_rad)
    return {
        "node": node,
        "offset_hz": round(note.cfo_hz or 0),
        "timing_error_samples": round(mean_power(errors_samples) ** 0.5, 4),
        "phase_error_deg": round(mean_power(errors_deg) ** 0.5, 4),
        "track": np.stack([(origin_s + times_s).round(7), errors_deg.round(2)], axis=1).tolist(),
    }


def _channel(csi: Csi, cfos_hz: dict[int, int]) -> MeasuredChannel:
    """Give the last CSI, on as few subcarriers as its echoes allow."""
    info, spread = csi.air.info, csi.estimates.delay_spread
    waveform, links = Waveform(64 if spread < 2 else 128 if spread < 5 else 256), []
    for sender, listener in np.argwhere(csi.known.T).tolist():
        paths = responses(coefficients_of(csi.link(sender, listener)), waveform.fft_size)
        scaled = (math.sqrt(BAND * paths.shape[1]) * paths.astype(complex)).round(3)
        links += [
            MeasuredLink(
                sender=sender,
                listener=listener,
                sender_antenna=port + 1,
                listener_antenna=antenna + 1,
                real=scaled[antenna, port].real.tolist(),
                imag=scaled[antenna, port].imag.tolist(),
            )
            for antenna, port in np.ndindex(paths.shape[:2])
        ]
    nodes = range(1, csi.air.node_count + 1)
    return MeasuredChannel(
        sample_rate_hz=info.sample_rate_hz,
        carrier_hz=info.carrier_hz,
        fft_size=waveform.fft_size,
        carriers=waveform.carriers.tolist(),
        links=links,
        clock_ppm=[-1e6 * cfos_hz.get(node, 0) / info.carrier_hz for node in nodes],
    )


def _summary(values: Iterable[tuple[float | None, int]]) -> dict[str, float] | None:
    """Each value comes with the number of bursts that it stands for."""
    measured = [pair for pair in values if pair[0] is not None]
    if not measured:
        return None
    sizes, weights = np.array(sorted(measured)).T
    places = (weights.cumsum() - weights / 2) / weights.sum()
    median, p95 = np.interp([0.5, 0.95], places, sizes).round(2).tolist()
    return {"median": median, "p95": p95, "count": len(measured)}


def _constellation(count: int, points: bytes, **about: Any) -> dict[str, Any]:
    values = np.frombuffer(points, np.float32).reshape(2, count, 2).astype(float)
    before, after = np.nan_to_num(values, posinf=0, neginf=0).round(3).tolist()
    return about | {"before": before, "after": after}


def _ratio_db(power: float | None, reference: float | None) -> float | None:
    ratio = power / reference if power and reference else math.nan
    return round(decibels(ratio), 2) if math.isfinite(ratio) else None


def _row(burst: dict[str, Any], csi: Csi, senders_share: float) -> dict[str, Any]:
    """A null leaks what its paths fail to cancel, and its stream's share of the distortion."""
    error, errors_deg = burst.get("error"), np.array(burst["phase_errors_deg"])
    distortion = senders_share * burst["nulled_share"] * burst["distortion"]
    leak = max(burst["leak"] - burst["leak_bias"] + distortion, burst["leak"] / 4)
    origin_s = csi.air.origins_s[burst["synchronisation"]]
    return {
        "time_s": round(origin_s + burst["time"] / csi.air.info.sample_rate_hz, 7),
        "listener": burst["listener"],
        "mcs": burst["mcs"],
        "sinr_db": round(burst["sinr_db"], 2),
        "null_depth_db": _ratio_db(burst["to_null"], leak),
        "known_over_wanted_db": _ratio_db(burst["known"], burst["wanted"]),
        "evm_db": _ratio_db(burst.get("evm"), 1),
        "noise_rise_db": _ratio_db(error, 1),
        "cancellation_depth_db": _ratio_db(burst["known"], error),
        "phase_error_deg": round(mean_power(errors_deg) ** 0.5, 4) if errors_deg.size else None,
    }
