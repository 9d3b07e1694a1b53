"""What every simulated medium shares: time, queues, and which burst reaches which window.

A signal takes three steps, which a subclass computes: `_convert` from its sender's clock and
carrier to the global grid ("the air"), `_propagate` through each link, and `_convert` again to its
listener's clock and carrier.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from phy.arrays import Complex, Floats
from phy.errors import RunFailed
from phy.radio.interface import Capture, RadioInfo
from phy.radio.scenario import Scenario
from phy.radio.sim.kernels import RUN
from phy.radio.sim.link import Link

_MAX_BLOCK = 64
_MAX_SLIP = 1.6e-3  # samples that a clock may gain within a block
_ROUNDING = 1e-3  # samples; covers rounding between a reading and its time


class Medium(Protocol):
    """The radios of all nodes in one object. The methods are `Radio`'s, with the node first."""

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


class Conversion(NamedTuple):
    """Read `source` at `places` and rotate by `turns`. Both are straight between block edges."""

    source: Complex  # padded for the interpolator
    places: Floats  # [edge]
    turns: Floats  # [edge]
    block: int  # samples out between edges


class Arrival(NamedTuple):
    """Add convolve(source, taps, "valid") to `target`."""

    source: Complex
    taps: Complex
    target: Complex


class Fade(NamedTuple):
    """An arrival whose taps go straight from each row of `knots` to the next."""

    source: Complex
    knots: Complex  # [knot, tap]
    target: Complex
    time: int  # of target[0]
    origin: float  # the time of knots[0]
    step: float  # between knots

    def arrivals(self) -> Iterator[Arrival]:
        """Cross-fade between fixed taps, by cutting the source into overlapping triangles."""
        memory = self.knots.shape[1] - 1
        for knot, taps in enumerate(self.knots):
            peak = self.origin + knot * self.step - self.time + memory / 2
            first = max(math.floor(peak - self.step) - memory, 0)
            last = min(math.ceil(peak + self.step), len(self.target))
            if first < last:
                distance = np.abs(np.arange(first, last + memory) - peak)
                triangle = np.maximum(1 - distance / self.step, 0).astype(np.float32)
                piece = self.source[first : last + memory] * triangle
                yield Arrival(piece, taps, self.target[first:last])


@dataclass(slots=True, eq=False)
class _Burst:
    start: int  # on the sender's clock
    count: int
    first: int  # the span of global time, with the interpolator's tails
    last: int
    samples: Complex  # padded; as sent until `on_air`, then from global time `first` - padding
    on_air: bool = False


@dataclass(slots=True, eq=False)
class _Window:
    node: int
    start: int
    count: int
    first: float  # the span of global time
    last: float
    samples: Complex | None = None


class SimulatedMedium(ABC):
    """A window is computed as soon as time passes its end, whoever moved time there.

    So a node that stops collecting holds on to nothing but the windows that it queued.

    A node is half duplex: while it sends, and for the turnaround after, it captures only its own
    noise. With `hear_self` it is never deaf, and hears its own sends over a link of gain 1.
    """

    def __init__(self, scenario: Scenario, hear_self: bool = False) -> None:
        self._scenario = scenario
        self._hear_self = hear_self
        self._info = scenario.info._replace(turnaround_samples=0) if hear_self else scenario.info
        self._time = 0.0
        self._lock = threading.Lock()
        self._closed = False
        self._bursts: dict[int, list[_Burst]] = {node: [] for node in scenario.oscillators}
        self._windows: dict[int, list[_Window]] = {node: [] for node in scenario.oscillators}
        self._open_windows: list[_Window] = []

        worst_error = max(abs(one.error) for one in scenario.oscillators.values())
        self._block = _MAX_BLOCK
        while self._block * worst_error > _MAX_SLIP:
            self._block //= 2
        self._tail = scenario.interpolator_width // 2 + 2
        self._source_padding = 2 * self._tail + self._block + max(self._block, RUN)
        longest = max(len(link.taps) for link in scenario.links.values())
        self._air_padding = longest + RUN
        delays = [link.first_delay for link in scenario.links.values()]
        self._earliest, self._latest = min(delays), max(delays) + longest
        self._knot_taps = lru_cache(4 * len(delays))(_knot_taps)

    @abstractmethod
    def _convert(self, conversions: list[Conversion], outputs: list[Complex]) -> None:
        """Add each conversion to its output."""

    @abstractmethod
    def _propagate(self, arrivals: list[Arrival]) -> None:
        """Add each arrival to its target, in order."""

    def _fade(self, fades: list[Fade]) -> None:
        """Add each fade to its target. A subclass may know a quicker way."""
        self._propagate([arrival for fade in fades for arrival in fade.arrivals()])

    def info(self) -> RadioInfo:
        return self._info

    def now(self, node: int) -> int:
        return math.floor(self._scenario.clock(node, self._time) + _ROUNDING)

    def send(self, node: int, start: int, samples: Complex) -> bool:
        start, count, padding = int(start), len(samples), self._source_padding
        with self._lock:
            self._check_open()
            if start < self.now(node) + self._info.lead_samples:
                return False
            padded = np.zeros(count + 2 * padding, np.complex64)
            padded[padding:-padding] = samples
            self._scenario.front_ends[node].transmit(start, padded[padding:-padding])
            first, last = _around(
                self._scenario.time_at(node, start) - self._tail,
                self._scenario.time_at(node, start + count) + self._tail,
                self._block,
            )
            self._bursts[node].append(_Burst(start, count, first, last, padded))
            return True

    def capture(self, node: int, start: int, count: int) -> bool:
        start, count = int(start), int(count)
        if count < 0:
            raise ValueError(f"a window cannot have {count} samples")
        with self._lock:
            self._check_open()
            if start < self.now(node):
                return False
            first, last = (self._scenario.time_at(node, edge) for edge in (start, start + count))
            window = _Window(node, start, count, first, last)
            self._windows[node].append(window)
            self._open_windows.append(window)
            return True

    def collect(self, node: int, until: int) -> list[Capture]:
        with self._lock:
            self._check_open()
            if until >= self.now(node):
                self._time = max(self._time, self._scenario.time_at(node, until))
            self._finish_windows()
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

    def _check_open(self) -> None:
        if self._closed:
            raise RunFailed("the simulated medium has been closed")

    def _finish_windows(self) -> None:
        ended = [w for w in self._open_windows if w.last <= self._time + _ROUNDING]
        if ended:
            self._render(ended)
            self._open_windows = [w for w in self._open_windows if w.samples is None]
        needed = min([self._time] + [window.first for window in self._open_windows])
        needed -= self._latest + self._tail + 2 * self._block + 2 * self._info.turnaround_samples
        for node, bursts in self._bursts.items():
            if bursts:
                self._bursts[node] = [burst for burst in bursts if burst.last > needed]

    def _render(self, windows: list[_Window]) -> None:
        queued = [(node, burst) for node, bursts in self._bursts.items() for burst in bursts]
        firsts = np.array([burst.first + self._earliest - self._tail for _, burst in queued])
        lasts = np.array([burst.last + self._latest + self._tail for _, burst in queued])
        heard = []  # [window][(sender, burst)]
        for window in windows:
            near = np.flatnonzero((firsts < window.last) & (lasts > window.first)).tolist()
            heard.append(
                [queued[n] for n in near if self._hear_self or queued[n][0] != window.node]
            )
        self._radiate({b: node for pairs in heard for node, b in pairs if not b.on_air})

        arrivals: list[Arrival | Fade | None] = []
        conversions, outputs, results = [], [], []
        for window, pairs in zip(windows, heard, strict=True):
            first, last = _around(window.start, window.start + window.count, self._block)
            output = np.zeros(last - first, np.complex64)
            results.append(output[window.start - first :][: window.count])
            self._scenario.front_ends[window.node].add_noise(window.start, results[-1])
            if not pairs:
                continue
            edges = np.arange(first, last + 1, self._block, dtype=float)
            times, turns = self._scenario.oscillators[window.node].at_readings(edges)
            reach = self._tail + max(RUN - self._block, 0)
            air_first, air_last = _around(times[0] - reach, times[-1] + reach, RUN)
            air = np.zeros(air_last - air_first, np.complex64)
            for sender, burst in pairs:
                link = self._scenario.links[sender, window.node]
                arrivals.append(self._arrival(burst, link, air_first, air))
            conversions.append(Conversion(air, times - air_first, -turns, self._block))
            outputs.append(output)
        self._propagate([one for one in arrivals if isinstance(one, Arrival)])
        if fades := [one for one in arrivals if isinstance(one, Fade)]:
            self._fade(fades)
        self._convert(conversions, outputs)
        for window, samples in zip(windows, results, strict=True):
            if self._info.turnaround_samples:
                self._deafen(window, samples)
            self._scenario.front_ends[window.node].receive(samples)
            window.samples = samples

    def _deafen(self, window: _Window, samples: Complex) -> None:
        """Leave only noise wherever the window's node was sending or turning round."""
        for burst in self._bursts[window.node]:
            first = max(burst.start - window.start, 0)
            last = burst.start + burst.count + self._info.turnaround_samples - window.start
            if burst.count and first < min(last, window.count):
                samples[first:last] = 0
                front_end = self._scenario.front_ends[window.node]
                front_end.add_noise(window.start + first, samples[first:last])

    def _radiate(self, senders: dict[_Burst, int]) -> None:
        conversions, airs, padding = [], [], self._air_padding
        for burst, node in senders.items():
            edges = np.arange(burst.first, burst.last + 1, self._block, dtype=float)
            readings, turns = self._scenario.oscillators[node].at_times(edges)
            places = readings - (burst.start - self._source_padding)
            conversions.append(Conversion(burst.samples, places, turns, self._block))
            airs.append(np.zeros(burst.last - burst.first + 2 * padding, np.complex64))
        self._convert(conversions, [air[padding:-padding] for air in airs])
        for burst, air in zip(senders, airs, strict=True):
            burst.samples, burst.on_air = air, True

    def _arrival(
        self, burst: _Burst, link: Link, air_first: int, air: Complex
    ) -> Arrival | Fade | None:
        """What a burst adds to `air`, which starts at global time `air_first`."""
        memory, delay = len(link.taps) - 1, link.first_delay
        first, last = _around(burst.first + delay, burst.last + delay + memory - 1, RUN)
        first, last = max(first, air_first), min(last, air_first + len(air))
        if first >= last:
            return None
        oldest = first - delay - memory - burst.first + self._air_padding
        source = burst.samples[oldest : oldest + last - first + memory]
        target = air[first - air_first : last - air_first]
        if not (step := link.knot_step):
            return Arrival(source, link.taps, target)
        knots = range(
            math.floor((first - memory / 2) / step), math.ceil((last + memory / 2) / step) + 1
        )
        taps = np.array([self._knot_taps(link, knot * step) for knot in knots])
        return Fade(source, taps, target, first, knots[0] * step, step)


def _knot_taps(link: Link, time: float) -> Complex:
    return link.taps_at(time)


def _around(first: float, last: float, block: int) -> tuple[int, int]:
    """Blocks lie on a fixed grid, so a sample is the same in every window that holds it."""
    return math.floor(first / block) * block, (math.floor(last / block) + 1) * block
