"""What every simulated medium shares: time, queues, and which burst reaches which window.

A signal takes three steps, which a subclass computes: `_convert` from its sender's clock and
carrier to the global grid ("the air"), `_propagate` through each link, and `_convert` again to its
listener's clock and carrier.
"""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from typing import NamedTuple, Protocol

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.errors import BadInput, RunFailed
from phy.radio.channel.interpolation import RUN
from phy.radio.interface import Capture, RadioInfo
from phy.radio.scenario import Scenario

_MAX_BLOCK = 64
_MAX_SLIP = 1.6e-3  # samples that a clock may gain within a block
_HOLDS = 32  # at least, from knot to knot: held taps then err by under -62 dB
_MAX_HOLD = 256
_FORGET_SAMPLES = 1000  # between searches for bursts that no window can still hear
_ROUNDING = 1e-3  # samples; covers rounding between a reading and its time
_LAST_TIME = 2.0**44  # samples; up to here a float64 time errs by under -50 dB at the band's edge

# A row for each burst that reaches a window, in the order of the bursts: the burst, the listener,
# the oldest sample read, the first written in the air, how many, the link's taps less one, and the
# time of the first.
type Routes = Indices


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
    """An arrival whose taps go from each row of `knots` to the next, in equal stairs."""

    source: Complex
    knots: Complex  # [knot, tap]
    target: Complex
    time: int  # of target[0]
    origin: float  # the time of knots[0]
    step: float  # between knots
    hold: int  # taps change at multiples of this time

    def parts(self) -> Iterator[tuple[Arrival, Floats, Complex]]:
        """For each knot: an arrival with its taps, that one's weights, and where it belongs."""
        source, knots, target, time, origin, step, hold = self
        starts = np.arange(-(time % hold), len(target), hold)
        places = (starts + (time + (hold - 1) / 2 - origin)) / step
        edges = np.searchsorted(places, np.arange(-1, len(knots) + 1)).tolist()
        for knot, (taps, low, high) in enumerate(zip(knots, edges, edges[2:], strict=False)):
            if low < high:
                start = starts.item(low)
                first, last = max(start, 0), min(start + (high - low) * hold, len(target))
                stairs = (1 - np.abs(places[low:high] - knot)).astype(np.float32).repeat(hold)
                piece, own = source[first : last + len(taps) - 1], target[first:last]
                yield Arrival(piece, taps, np.zeros_like(own)), stairs[first - start :], own


@dataclass(slots=True, eq=False)
class Burst:
    node: int
    port: int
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
        self._time = self._forgot_at = 0.0
        self._lock = threading.Lock()
        self._closed = False
        self._bursts: dict[int, list[Burst]] = {node: [] for node in scenario.oscillators}
        self._windows: dict[int, list[_Window]] = {node: [] for node in scenario.oscillators}
        self._open_windows: list[_Window] = []
        self._next_end = math.inf  # of an open window
        self._series_duration = min(link.duration for link in scenario.links.values())
        self._busy_samples = self._busy_until = 0.0  # of the bursts that were heard

        worst_error = max(abs(one.error) for one in scenario.oscillators.values())
        self._block = _MAX_BLOCK
        while self._block * worst_error > _MAX_SLIP:
            self._block //= 2
        self._tail = scenario.interpolator_width // 2 + 2
        self._source_padding = 2 * self._tail + self._block + max(self._block, RUN)
        # [sender, listener, (the first tap's delay, how many follow it)]
        self._spans = np.zeros((max(scenario.front_ends) + 1,) * 2 + (2,), np.int64)
        for pair, link in scenario.links.items():
            self._spans[pair] = link.first_delay, len(link.taps) - 1
        longest = int(self._spans[..., 1].max()) + 1
        self._air_padding = longest + RUN
        delays = self._spans[..., 0]
        self._earliest, self._latest = int(delays.min()), int(delays.max()) + longest
        self._knot_taps = lru_cache(4 * len(scenario.links))(lambda link, time: link.taps_at(time))

    @abstractmethod
    def _convert(self, conversions: list[Conversion], outputs: list[Complex]) -> None:
        """Add each conversion to its output."""

    @abstractmethod
    def _propagate(self, arrivals: list[Arrival]) -> None:
        """Add each arrival to its target, in order."""

    def _fade(self, fades: list[Fade]) -> None:
        """Add each fade to its target. A subclass may know a quicker way."""
        parts = [part for fade in fades for part in fade.parts()]
        self._propagate([arrival for arrival, _, _ in parts])
        for arrival, weights, target in parts:
            target += arrival.target * weights[: len(target)]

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
        return math.floor(self._scenario.clock(node, self._time) + _ROUNDING)

    def send(self, node: int, start: int, samples: Complex) -> bool:
        ports, rows = self._scenario.ports[node], np.atleast_2d(samples)
        start, count, padding = int(start), rows.shape[-1], self._source_padding
        if rows.shape[:-1] != (len(ports),):
            raise ValueError(f"node {node} has {len(ports)} antennas, and cannot send {rows.shape}")
        with self._lock:
            self._check_open()
            if start < self.now(node) + self._info.lead_samples:
                return False
            first, last = _around(
                self._scenario.time_at(node, start) - self._tail,
                self._scenario.time_at(node, start + count) + self._tail,
                self._block,
            )
            for port, row in zip(ports, rows, strict=True):
                padded = np.zeros(count + 2 * padding, np.complex64)
                padded[padding:-padding] = row
                self._scenario.front_ends[port].transmit(start, padded[padding:-padding])
                self._bursts[node].append(Burst(node, port, start, count, first, last, padded))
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
            self._next_end = min(self._next_end, last)
            return True

    def collect(self, node: int, until: int) -> list[Capture]:
        with self._lock:
            self._check_open()
            if until >= self.now(node):
                self._time = max(self._time, self._scenario.time_at(node, until))
            if self._time > _LAST_TIME:
                raise BadInput(
                    f"the simulated clock runs for {_LAST_TIME / self._info.sample_rate_hz:.3g} s,"
                    " and the job would take longer: raise map_bytes_per_s and reduce_bytes_per_s"
                )
            if self._next_end <= self._time + _ROUNDING:
                self._finish_windows()
            if self._time > self._forgot_at + _FORGET_SAMPLES:
                self._forget_bursts()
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
        self._render(ended)
        self._open_windows = [w for w in self._open_windows if w.samples is None]
        self._next_end = min((window.last for window in self._open_windows), default=math.inf)

    def _forget_bursts(self) -> None:
        self._forgot_at = self._time
        needed = min([self._time] + [window.first for window in self._open_windows])
        needed -= self._latest + self._tail + 2 * self._block + 2 * self._info.turnaround_samples
        for node, bursts in self._bursts.items():
            if bursts:
                self._bursts[node] = [burst for burst in bursts if burst.last > needed]

    def _render(self, windows: list[_Window]) -> None:
        bursts = [burst for queue in self._bursts.values() for burst in queue]
        sent = np.array([(b.node, b.port, b.first, b.last) for b in bursts], int).reshape(-1, 4)
        listeners, firsts, lasts = np.array([(w.node, w.first, w.last) for w in windows]).T
        near = sent[:, 2:3] + (self._earliest - self._tail) < lasts  # [burst, window]
        near &= sent[:, 3:] + (self._latest + self._tail) > firsts
        if not self._hear_self:
            near &= sent[:, :1] != listeners
        self._radiate([b for b in compress(bursts, near.any(axis=1).tolist()) if not b.on_air])

        # What reaches each window's antenna is a stretch of `air`.
        stretches = []  # of each: its window, port, first and last time, and place
        tracks, outputs, size = [], [], 0
        reach = self._tail + max(RUN - self._block, 0)
        for n, (window, hears) in enumerate(zip(windows, near.any(axis=0).tolist(), strict=True)):
            ports = self._scenario.ports[window.node]
            first, last = _around(window.start, window.start + window.count, self._block)
            output = np.zeros((len(ports), last - first), np.complex64)
            window.samples = output[:, window.start - first :][:, : window.count]
            for port, samples in zip(ports, window.samples, strict=True):
                self._scenario.front_ends[port].add_noise(window.start, samples)
            if hears:
                edges = np.arange(first, last + 1, self._block, dtype=float)
                times, turns = self._scenario.oscillators[window.node].at_readings(edges)
                first, last = _around(times.item(0) - reach, times.item(-1) + reach, RUN)
                for port in ports:
                    stretches.append((n, port, first, last, size))
                    tracks.append((slice(size, size := size + last - first), times - first, -turns))
                outputs += list(output)
        if outputs:
            air = np.zeros(size, np.complex64)
            table = np.array(stretches)
            self._carry(bursts, self._routes(sent[:, 1:], table[:, 1:], near[:, table[:, 0]]), air)
            heard = [Conversion(air[at], times, turns, self._block) for at, times, turns in tracks]
            self._convert(heard, outputs)
        for window in windows:
            assert window.samples is not None
            ports = self._scenario.ports[window.node]
            for port, samples in zip(ports, window.samples, strict=True):
                if self._info.turnaround_samples:
                    self._deafen(window, port, samples)
                self._scenario.front_ends[port].receive(samples)
            window.samples = (
                np.ascontiguousarray(window.samples) if ports[1:] else window.samples[0]
            )

    def _routes(self, sent: Indices, stretches: Indices, near: np.ndarray) -> Routes:
        burst, window = np.nonzero(near)
        senders, sent_first, sent_last = sent[burst].T
        listeners, air_first, air_last, place = stretches[window].T
        delays, memory = self._spans[senders, listeners].T
        first = np.maximum((sent_first + delays) // RUN * RUN, air_first)
        last = np.minimum(((sent_last + delays + memory - 1) // RUN + 1) * RUN, air_last)
        oldest = first - delays - memory - sent_first + self._air_padding
        rows = [burst, listeners, oldest, first - air_first + place, last - first, memory, first]
        return np.column_stack(rows)[first < last]

    def _carry(self, bursts: list[Burst], routes: Routes, air: Complex) -> None:
        """Add each route to `air`. A subclass may know a quicker way."""
        arrivals, fades = [], []
        for burst, listener, oldest, place, count, memory, time in routes.tolist():
            link = self._scenario.links[bursts[burst].port, listener]
            source = bursts[burst].samples[oldest : oldest + count + memory]
            target = air[place : place + count]
            if step := link.knot_step:
                hold = min(int(step / _HOLDS) // RUN * RUN, _MAX_HOLD) or 1
                first = math.floor((time - hold / 2) / step)
                last = math.ceil((time + count + hold / 2) / step)
                knots = np.array([self._knot_taps(link, n * step) for n in range(first, last + 1)])
                fades.append(Fade(source, knots, target, time, first * step, step, hold))
            else:
                arrivals.append(Arrival(source, link.taps, target))
        self._propagate(arrivals)
        if fades:
            self._fade(fades)

    def _deafen(self, window: _Window, port: int, samples: Complex) -> None:
        """Leave only noise wherever the window's node was sending or turning round."""
        start, stop = window.start, window.start + window.count
        deaf_from = start - self._info.turnaround_samples
        for burst in self._bursts[window.node]:
            if burst.port == port and burst.count and deaf_from - burst.count < burst.start < stop:
                first, last = max(burst.start - start, 0), burst.start + burst.count - deaf_from
                samples[first:last] = 0
                front_end = self._scenario.front_ends[port]
                front_end.add_noise(window.start + first, samples[first:last])

    def _radiate(self, bursts: list[Burst]) -> None:
        if self._series_duration < math.inf:
            self._count_airtime(bursts)
        conversions, airs, padding = [], [], self._air_padding
        for burst in bursts:
            edges = np.arange(burst.first, burst.last + 1, self._block, dtype=float)
            readings, turns = self._scenario.oscillators[burst.node].at_times(edges)
            readings -= burst.start - self._source_padding
            conversions.append(Conversion(burst.samples, readings, turns, self._block))
            airs.append(np.zeros(burst.last - burst.first + 2 * padding, np.complex64))
        self._convert(conversions, [air[padding:-padding] for air in airs])
        for burst, air in zip(bursts, airs, strict=True):
            burst.samples, burst.on_air = air, True

    def _count_airtime(self, bursts: list[Burst]) -> None:
        """A series may repeat for the sake of the gaps between bursts, but not of the bursts."""
        for burst in sorted(bursts, key=lambda burst: burst.first):
            start = self._scenario.time_at(burst.node, burst.start)
            end = start + burst.count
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


def _around(first: float, last: float, block: int) -> tuple[int, int]:
    """Blocks lie on a fixed grid, so a sample is the same in every window that holds it."""
    return math.floor(first / block) * block, (math.floor(last / block) + 1) * block
