"""Planning's time on the job's clock. It is counted, never timed, so that a run repeats exactly.

Each step of planning charges what `benchmarks/planner.py` shows it to take on a Cortex-A78 core.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from math import inf


@dataclass
class Meter:
    allowed_s: float = inf
    spent_s: float = 0.0


_meter: ContextVar[Meter | None] = ContextVar("meter", default=None)


@contextmanager
def metered(allowed_s: float = inf) -> Iterator[Meter]:
    """Count the work done inside. An enclosing meter does not see it."""
    with _meter.set(meter := Meter(allowed_s)):
        yield meter


def charge(time_s: float) -> None:
    if meter := _meter.get():
        meter.spent_s += time_s


def left_s() -> float:
    """Say for how long a search may go on."""
    meter = _meter.get()
    return meter.allowed_s - meter.spent_s if meter else inf
