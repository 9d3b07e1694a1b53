"""Gather what the listeners measured, for a run's report."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from mac.ofdm.facts import LinkFacts
from phy.receiver.compare import mean_power


def gather(notes: Sequence[dict[str, Any]], facts: LinkFacts) -> dict[str, Any]:
    """Summarise each listener's `notes`."""
    bursts = [burst for note in notes for burst in note["bursts"]]
    nulled = [burst for burst in bursts if burst["null_depth_db"] is not None]
    cancelled = [b for b in bursts if b["null_depth_db"] is None and b["cancellation_depth_db"]]
    constellations = [kept for note in notes for kept in note["constellations"]]
    constellations.sort(key=lambda kept: len(kept["after"]))
    return {
        "evm_db": _summary(burst["evm_db"] for burst in bursts),
        "phase_error_deg": _summary(error for b in bursts for error in b["phase_errors_deg"]),
        "null_depth_db": _summary(burst["null_depth_db"] for burst in nulled),
        "null_noise_rise_db": _summary(burst["noise_rise_db"] for burst in nulled),
        "cancellation_depth_db": _summary(burst["cancellation_depth_db"] for burst in cancelled),
        "cancellation_noise_rise_db": _summary(burst["noise_rise_db"] for burst in cancelled),
        "bursts": sorted((_row(burst, facts) for burst in bursts), key=lambda row: row["time_s"]),
        "constellations": list({kept["kind"]: kept for kept in constellations}.values()),
    }


def _rms(values: Iterable[float]) -> float:
    return round(math.sqrt(mean_power(np.array(list(values)))), 4)


def _summary(values: Iterable[float | None]) -> dict[str, float] | None:
    measured = [value for value in values if value is not None]
    if not measured:
        return None
    median, p95 = np.percentile(measured, [50, 95]).round(2).tolist()
    return {"median": median, "p95": p95, "count": len(measured)}


def _row(burst: dict[str, Any], facts: LinkFacts) -> dict[str, Any]:
    row = dict(burst)
    row.update({name: round(x, 2) for name, x in burst.items() if isinstance(x, float)})
    errors_deg = row.pop("phase_errors_deg")
    time_s = facts.origins_s[row.pop("synchronisation")] + burst["time_s"]
    return {
        **row,
        "time_s": round(time_s, 7),
        "phase_error_deg": _rms(errors_deg) if errors_deg else None,
    }
