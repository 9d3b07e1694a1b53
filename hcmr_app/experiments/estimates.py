"""Means over seeds, with 95 % confidence intervals."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from scipy.special import stdtrit

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    seeds: int
    mean: float
    low: float | None  # None when one seed is all there is
    high: float | None
    median: float | None = None

    def __str__(self) -> str:
        spec = ",.0f" if abs(self.mean) >= 1000 else ".4g"
        if self.low is None or self.high is None or math.isclose(self.low, self.high):
            return f"{self.mean:{spec}}"
        return f"{self.mean:{spec}} ({self.low:{spec}} to {self.high:{spec}})"


def estimate(samples: Sequence[float]) -> Estimate:
    """Give Student's t interval for the mean."""
    count, mean, median = len(samples), statistics.fmean(samples), statistics.median(samples)
    if count == 1:
        return Estimate(count, mean, None, None, median)
    error = math.sqrt(math.fsum((x - mean) ** 2 for x in samples) / (count - 1) / count)
    reach = float(stdtrit(count - 1, (1 + CONFIDENCE) / 2)) * error
    return Estimate(count, mean, mean - reach, mean + reach, median)


def estimate_loss(errors: Sequence[int], frames: Sequence[int]) -> Estimate:
    """Pool the seeds' frames, and give Clopper and Pearson's interval.

    It is the wider of its two forms, so it also holds for points that ended on their last error.
    """
    from phy.error_rate import confidence_interval

    lost, sent = sum(errors), sum(frames)
    low, high = confidence_interval(lost, sent, stopped_on_errors=False)
    median = statistics.median(part / whole for part, whole in zip(errors, frames, strict=True))
    return Estimate(len(frames), lost / sent, low, high, median)
