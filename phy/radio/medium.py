"""What every simulated medium shares: time, and the queues of sends and windows."""

import math
import threading
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from typing import Protocol

import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.channel.steps import Arrival, Conversion
from phy.radio.interface import Capture, RadioInfo
from phy.radio.scenario import Scenario
from phy.radio.signal_path import Burst, SignalPath

__all__ = ["Arrival", "Conversion", "Medium", "MediumRadio", "SimulatedMedium"]

_FORGET_SAMPLES = 1000  # between searches for bursts that no window can still hear
_ROUNDING = 1e-3  # samples; covers rounding between a reading and its time
_LAST_TIME = 2.0**44  # samples; up to here a float64 time errs by under -50 dB at the band's edge


class Medium(Protocol):
    """The radios of all nodes in one object. The methods are `Radio`'s, with the node first.

    If nodes differ in their antennas, a method `antennas(node)` gives each one's number.
    """

    def info(self) -> RadioInfo: ...
    def now(self, node: int) -> int: ...
    def send(self, node: int, start: int, samples: Complex) -> bool: ...
    def capture(self, node: int, start: int, count: int) -> bool: ...
    def collect(self, node: int, until: int) -> list[Capture]: ...
    def close(self) -> None: ...


class MediumRadio:
    """One node's `Radio` on a medium, or on a remote proxy of one."""

    def __init__(self, medium: Medium, node: int) -> None:
        self._medium = medium
        self._node = node
        self.info = medium.info()
        with suppress(AttributeError):
            self.info = self.info._replace(antennas=medium.antennas(node))  # type: ignore[attr-defined]

    def now(self) -> int:
        return self._medium.now(self._node)

    def send(self, start: int, samples: Complex) -> bool:
        return self._medium.send(self._node, start, samples)

    def capture(self, start: int, count: int) -> bool:
        return self._medium.capture(self._node, start, count)

    def collect(self, until: int) -> list[Capture]:
        return self._medium.collect(self._node, until)

    def close(self) -> None:
        """Other nodes still use the medium, so whoever opened it closes it."""


@dataclass(slots=True, eq=False)
class _Window:
    node: int
    start: int
    count: int
    last: float  # in global time
    samples: Complex | None = None


class SimulatedMedium(SignalPath):
    """A window is computed as soon as time passes its end, whoever moved time there.

    So a node that stops collecting holds on to nothing but the windows that it queued.

    A node is half duplex: while it sends, and for the turnaround after, it captures only its own
    noise. With `hear_self` it is never deaf, and hears its own sends over a link of gain 1.

    A subclass supplies `_convert(conversions, outputs)`, which adds each `Conversion` to its
    output, and `_propagate(arrivals)`, which adds each `Arrival` to its target.
    """

    def __init__(self, scenario: Scenario, hear_self: bool = False, threads: int = 1) -> None:
        super().__init__(scenario, hear_self, threads)
        self._time = self._forgot_at = 0.0
        self._readings: dict[int, int] = {}  # of the clocks that have been read at this time
        self._lock = threading.RLock()
        self._closed = False
        self._queued: list[Burst] = []  # and not yet on the air
        self._windows: dict[int, list[_Window]] = {node: [] for node in scenario.oscillators}
        self._open_windows: list[_Window] = []
        self._next_end = math.inf  # of an open window
        self._series_duration = min(link.duration for link in scenario.links.values())
        self._busy_samples = self._busy_until = 0.0  # of the bursts that were heard

    def info(self) -> RadioInfo:
        return self._info

    def antennas(self, node: int) -> int:
        return len(self._scenario.ports[node])

    def notes(self) -> list[str]:
        """How the room has so far differed from its description, for a run's report."""
        notes = list(self._scenario.notes)
        if self._busy_until > self._series_duration:
            notes.append(
                f"{self._about_series()}, and the job needed"
                f" {self._busy_until / self._info.sample_rate_hz:.3g} s with its gaps, so from its"
                " end it was played backwards and forwards; save more snapshots to avoid that"
            )
        return notes

    def now(self, node: int) -> int:
        with self._lock:
            if node not in self._readings:
                clock = self._scenario.clock(node, self._time)
                self._readings[node] = math.floor(clock + _ROUNDING)
            return self._readings[node]

    def send(self, node: int, start: int, samples: Complex) -> bool:
        ports, rows = (
            self._scenario.ports[node],
            np.array(samples, np.complex64, order="C", ndmin=2),
        )
        if rows.shape[:-1] != (len(ports),):
            raise ValueError(f"node {node} has {len(ports)} antennas, and cannot send {rows.shape}")
        start, count, block = int(start), rows.shape[1], self._block
        time_at = self._scenario.oscillators[node].time_at
        first = math.floor((time_at(start) - self._tail) / block) * block
        last = math.floor((time_at(start + count) + self._tail) / block + 1) * block
        bursts = []
        for antenna, port in enumerate(ports):
            bursts.append(Burst(node, port, start, count, first, last, rows[antenna]))
            self._scenario.front_ends[port].transmit(start, bursts[-1].samples)
        with self._lock:
            self._check_open()
            if on_time := start >= self.now(node) + self._info.lead_samples:
                self._queued += bursts
            return on_time

    def capture(self, node: int, start: int, count: int) -> bool:
        start, count = int(start), int(count)
        if count < 0:
            raise ValueError(f"a window cannot have {count} samples")
        with self._lock:
            self._check_open()
            if start < self.now(node):
                return False
            last = self._scenario.oscillators[node].time_at(start + count)
            self._windows[node].append(window := _Window(node, start, count, last))
            self._open_windows.append(window)
            self._next_end = min(self._next_end, last)
            return True

    def collect(self, node: int, until: int) -> list[Capture]:
        with self._lock:
            self._check_open()
            if until >= self.now(node):
                self._time = max(self._time, self._scenario.time_at(node, until))
                self._readings.clear()
            if self._time > _LAST_TIME:
                raise BadInput(
                    f"the simulated clock runs for {_LAST_TIME / self._info.sample_rate_hz:.3g} s,"
                    " and the job would take longer: raise map_bytes_per_s and reduce_bytes_per_s"
                )
            if self._next_end <= self._time + _ROUNDING:
                self._finish_windows()
            if self._time > self._forgot_at + _FORGET_SAMPLES:
                self._forgot_at = self._time
                self._forget_bursts(min(map(_earliest_time, self._open_windows), default=math.inf))
            captures, waiting = [], []
            for window in self._windows[node]:
                if window.samples is not None and window.start + window.count <= until:
                    captures.append(Capture(window.start, window.samples))
                else:
                    waiting.append(window)
            self._windows[node] = waiting
            return captures

    def close(self) -> None:
        self._closed = True
        self._pool.shutdown()

    def _check_open(self) -> None:
        if self._closed:
            raise RunFailed("the simulated medium has been closed")

    def _finish_windows(self) -> None:
        ended = [w for w in self._open_windows if w.last <= self._time + _ROUNDING]
        ended.sort(key=attrgetter("node", "start"))
        reach = max(window.last for window in ended) + self._tail + 1 - self._earliest
        if due := [burst for burst in self._queued if burst.first < reach]:
            if self._series_duration < math.inf:
                self._count_airtime(due)
            self._radiate(sorted(due, key=attrgetter("node")))
            self._queued = [burst for burst in self._queued if burst.first >= reach]
        heard = self._hear(np.array([(w.node, w.start, w.count) for w in ended]))
        for window, samples in zip(ended, heard, strict=True):
            window.samples = samples
        self._open_windows = [w for w in self._open_windows if w.samples is None]
        self._next_end = min((window.last for window in self._open_windows), default=math.inf)

    def _forget_bursts(self, needed_from: float) -> None:
        """Drop those that no window from then on can hear, nor any that is yet to be queued."""
        time = min(needed_from, self._time) - self._latest - self._tail - 2 * self._block
        time -= 2 * self._info.turnaround_samples
        self._queued = [burst for burst in self._queued if burst.last > time]
        self._forget(time)

    def _count_airtime(self, bursts: list[Burst]) -> None:
        """A series may repeat for the sake of the gaps between bursts, but not of the bursts."""
        for burst in sorted(bursts, key=lambda burst: burst.first):
            start = self._scenario.time_at(burst.node, burst.start)
            end = start + burst.length
            self._busy_samples += max(end - max(start, self._busy_until), 0)
            self._busy_until = max(self._busy_until, end)
        if self._busy_samples > self._series_duration:
            raise BadInput(
                f"{self._about_series()}, and is shorter than the run's airtime: save more"
                " snapshots, or use a smaller input"
            )

    def _about_series(self) -> str:
        file, rate_hz = self._scenario.settings.measured_channel, self._info.sample_rate_hz
        return f"the series in {file} ends after {self._series_duration / rate_hz:g} s"


def _earliest_time(window: _Window) -> float:
    return window.last - 1.01 * window.count  # no clock is that slow
