"""The job's one clock. Map, sounding, planning, shuffle and reduce are intervals on it."""

import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hcmr_app.resuming.accounts import MAX_LISTED, Accounts, Interval
from hcmr_app.runtime.nodes.network import Call

COORDINATOR = 0  # the lane of planning and of the air

# At these the room moves on while nodes work, where the settings give no speed.
NOMINAL_MAP_BYTES_PER_S = 25e6
NOMINAL_REDUCE_BYTES_PER_S = 250e6


class Time(NamedTuple):
    """A moment or a duration, as the report gives it and as the room lives it.

    They differ where work is measured on this host, which must not reach the room.
    """

    job_s: float = 0.0
    room_s: float = 0.0

    def plus(self, duration: Time) -> Time:
        return Time(self.job_s + duration.job_s, self.room_s + duration.room_s)


def latest(*moments: Time) -> Time:
    return Time(*map(max, zip(*moments, strict=True)))


class Timeline:
    """With real radios the job's clock is the wall's, and else it only adds up work."""

    def __init__(self, accounts: Accounts, follows_wall: bool) -> None:
        self.follows_wall = follows_wall
        self.now = Time(accounts.total_s())  # how far the coordinator has come
        self.stage = 1
        self._listed = accounts.intervals
        self._free = defaultdict[int, Time](Time)  # when each node's work ends
        self._work_s = defaultdict[str, list[tuple[float, float]]](list)  # by kind
        self.start_wall_clock()

    def start_wall_clock(self) -> None:
        self._origin_s = time.monotonic() - self.now.job_s

    def wall_s(self, monotonic_s: float | None = None) -> float:
        return (monotonic_s or time.monotonic()) - self._origin_s

    def work(
        self, node: int, kind: str, ordered: Time, duration: Time, calls: Sequence[Call] = ()
    ) -> Time:
        """Queue a node's work behind its earlier work, and give its end."""
        start = latest(ordered, self._free[node])
        stop = start.plus(duration)
        if self.follows_wall and calls:
            start = start._replace(job_s=self.wall_s(calls[0].started_s))
            stop = stop._replace(job_s=self.wall_s(calls[-1].ended_s))
        self._free[node] = stop
        self._work_s[kind].append((start.job_s, stop.job_s))
        self.enter(node, kind, start.job_s, stop.job_s)
        return stop

    def free(self, node: int) -> Time:
        return self._free[node]

    def reach(self, *moments: Time) -> None:
        self.now = latest(self.now, *moments)

    def enter(self, node: int, kind: str, start_s: float, stop_s: float) -> None:
        if stop_s > start_s and len(self._listed) < MAX_LISTED:
            self._listed.append(Interval(node, kind, self.stage, start_s, stop_s))

    def take_busy_s(self, kind: str) -> float:
        """Give the time, since the last call, in which any node did this kind of work."""
        busy_s = reached_s = 0.0
        for start_s, stop_s in sorted(self._work_s.pop(kind, ())):
            busy_s += max(stop_s - max(start_s, reached_s), 0)
            reached_s = max(reached_s, stop_s)
        return busy_s
