"""Gather what the listeners measured, for a run's report."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mac.ofdm.diagnosis import diagnose, excess_shares
from mac.ofdm.facts import LinkFacts
from phy.receiver.compare import decibels, mean_power


def gather(notes: Sequence[dict[str, Any]], facts: LinkFacts) -> dict[str, Any]:
    """Summarise each listener's `notes`."""
    bursts = [burst for note in notes for burst in note["bursts"]]
    shares = excess_shares(bursts)
    # Half of these two is the listener's own, which comes after the paths cancel and leaks nothing.
    senders_share = 1 - (shares.phase_noise + shares.image) / 2
    rows = [_row(burst, facts, senders_share) for burst in bursts]
    weighed = [(row, burst["weight"]) for row, burst in zip(rows, bursts, strict=True)]
    nulled = [(row, n) for row, n in weighed if row["null_depth_db"] is not None]
    plain = [(row, n) for row, n in weighed if row["null_depth_db"] is None]
    cancelled = [(row, n) for row, n in plain if row["cancellation_depth_db"] is not None]
    kept = [constellation for note in notes for constellation in note["constellations"]]
    largest = {each["kind"]: each for each in sorted(kept, key=lambda each: each["count"])}
    return {
        "evm_db": _summary((row["evm_db"], n) for row, n in weighed),
        "phase_error_deg": _summary(
            (x, b["weight"]) for b in bursts for x in b["phase_errors_deg"]
        ),
        "null_depth_db": _summary((row["null_depth_db"], n) for row, n in nulled),
        "null_noise_rise_db": _summary((row["noise_rise_db"], n) for row, n in nulled),
        "cancellation_depth_db": _summary((r["cancellation_depth_db"], n) for r, n in cancelled),
        "cancellation_noise_rise_db": _summary((r["noise_rise_db"], n) for r, n in cancelled),
        "diagnosis": diagnose(bursts, shares, facts),
        "bursts": sorted(rows, key=lambda row: row["time_s"]),
        "constellations": [_constellation(**each) for each in largest.values()],
    }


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


def _row(burst: dict[str, Any], facts: LinkFacts, senders_share: float) -> dict[str, Any]:
    """A null leaks what its paths fail to cancel, and its stream's share of the distortion."""
    error, errors_deg = burst.get("error"), np.array(burst["phase_errors_deg"])
    distortion = senders_share * burst["nulled_share"] * burst["excess"]
    leak = max(burst["leak"] - burst["leak_bias"] + distortion, burst["leak"] / 4)
    return {
        "time_s": round(facts.origins_s[burst["synchronisation"]] + burst["time_s"], 7),
        "listener": burst["listener"],
        "mcs": burst["mcs"],
        "sinr_db": round(burst["sinr_db"], 2),
        "null_depth_db": _ratio_db(burst["to_null"], leak),
        "known_over_wanted_db": _ratio_db(burst["known"], burst["wanted"]),
        "evm_db": _ratio_db(error, burst["wanted"]),
        "noise_rise_db": _ratio_db(error, 1),
        "cancellation_depth_db": _ratio_db(burst["known"], error),
        "phase_error_deg": round(mean_power(errors_deg) ** 0.5, 4) if errors_deg.size else None,
    }
