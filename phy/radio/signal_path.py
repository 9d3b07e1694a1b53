"""The way from senders' samples to listeners', for all of a round's bursts and windows at once.

A signal takes three steps, which a subclass computes: `_convert` from its sender's clock and
carrier to the global grid ("the air"), `_propagate` through each link, and `_convert` again to its
listener's clock and carrier. Signals lie end to end in flat arrays, and tables say where.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.radio.channel.interpolation import RUN
from phy.radio.channel.noise import add_noises
from phy.radio.channel.oscillator import Oscillator
from phy.radio.channel.steps import Arrival, Conversion, Conversions, Fade
from phy.radio.scenario import Scenario

_MAX_BLOCK = 64
_MAX_SLIP = 1.6e-3  # samples that a clock may gain within a block
_HOLDS = 32  # at least, from knot to knot: held taps then err by under -62 dB
_MAX_HOLD = 256
_BRIDGED_GAP = 8192  # samples; following an oscillator through them costs as much as a new start
_SHARED_SAMPLES = 32_000  # fewer take less time than waking another thread

# A row for each burst that reaches a window, in the order of the bursts: the sender's port, the
# listener's, the oldest sample read, the first written, how many, the link's taps less one, and the
# time of the first.
type Routes = Indices


class Burst(NamedTuple):
    """What one antenna sends."""

    node: int
    port: int
    start: int  # on the sender's clock
    length: int
    first: int  # the span of global time, in whole blocks, with the interpolator's tails
    last: int
    samples: Complex


class SignalPath:
    def __init__(self, scenario: Scenario, hear_self: bool, threads: int) -> None:
        self._scenario, self._hear_self = scenario, hear_self
        self._info = scenario.info._replace(turnaround_samples=0) if hear_self else scenario.info
        self._threads, self._pool = threads, ThreadPoolExecutor(max(threads - 1, 1))

        worst_error = max(abs(one.error) for one in scenario.oscillators.values())
        self._block = _MAX_BLOCK
        while self._block * worst_error > _MAX_SLIP:
            self._block //= 2
        self._tail = scenario.interpolator_width // 2 + 2

        size = max(scenario.front_ends) + 1
        self._antennas = np.array([0, *map(len, scenario.ports.values())])  # [node]
        self._noise_keys, self._noise_amplitudes = np.zeros(size, int), np.zeros(size)  # [port]
        for port, end in scenario.front_ends.items():
            self._noise_keys[port] = end.receiver.noise_key
            self._noise_amplitudes[port] = end.noise_amplitude
        # [sender, listener]: the first tap's delay, how many follow it, and the time between knots
        self._delays, self._memories = np.zeros((2, size, size), int)
        self._steps = np.zeros((size, size))
        for pair, link in scenario.links.items():
            self._delays[pair], self._memories[pair] = link.first_delay, len(link.taps) - 1
            self._steps[pair] = link.knot_step or 0
        holds = np.clip((self._steps / _HOLDS).astype(int) // RUN * RUN, 1, _MAX_HOLD)
        self._holds = holds * (self._steps > 0)
        self._longest = int(self._memories.max()) + 1
        self._earliest = int(self._delays.min())
        self._latest = int(self._delays.max()) + self._longest
        self._knot_taps = lru_cache(4 * len(scenario.links))(
            lambda link, knot: link.taps_at(knot * (link.knot_step or 0))
        )

        # A `Burst` each, by node, with its samples' place in `_signals`. There they are padded.
        self._on_air = np.zeros((0, len(Burst._fields)), int)
        self._signals: Complex = np.zeros(0, np.complex64)
        self._signals_end, self._padding = 0, self._longest + RUN

    def _convert(self, conversions: list[Conversion], outputs: list[Complex]) -> None:
        """Add each conversion to its output."""
        raise NotImplementedError("a simulated medium must supply _convert")

    def _propagate(self, arrivals: list[Arrival]) -> None:
        """Add each arrival to its target, in order."""
        raise NotImplementedError("a simulated medium must supply _propagate")

    def _convert_all(self, batch: Conversions) -> None:
        """A subclass may know a quicker way."""
        if parts := list(batch.parts()):
            self._convert([part for part, _ in parts], [output for _, output in parts])

    def _carry(self, routes: Routes, stretches: Indices, air: Complex) -> None:
        """Add each route to its stretch of `air`. A subclass may know a quicker way."""
        arrivals, parts = [], list[tuple[Arrival, Floats, Complex]]()
        for route, knots in zip(routes.tolist(), self._knots(routes).T.tolist(), strict=True):
            i, j, oldest, place, count, memory, time = route
            source = self._signals[oldest : oldest + count + memory]
            target, link = air[place : place + count], self._scenario.links[i, j]
            if step := link.knot_step:
                taps = np.array([self._knot_taps(link, knot) for knot in range(*knots)])
                hold = self._holds.item(i, j)
                parts += Fade(source, taps, target, time, knots[0] * step, step, hold).parts()
            else:
                arrivals.append(Arrival(source, link.taps, target))
        self._propagate(arrivals + [arrival for arrival, _, _ in parts])
        for arrival, weights, target in parts:
            target += arrival.target * weights[: len(target)]

    def _knots(self, routes: Routes) -> Indices:
        """The range of knots that each route's taps go through: [(start, stop), route]."""
        i, j, _, _, counts, _, times = routes.T
        steps, halves = np.maximum(self._steps[i, j], 1), self._holds[i, j] / 2
        first, last = (times - halves) / steps, (times + counts + halves) / steps
        return np.array([np.floor(first), np.ceil(last) + 1], int)

    def _run_on_threads(
        self, kernel: Callable[..., None], places: Indices, *arguments: Any
    ) -> None:
        """Call `kernel(chosen rows, *arguments)` on each thread, for the rows that write to its
        part of the last argument. Rows of one place stay in order, so the threads change nothing.
        """
        size = arguments[-1].size // 2
        threads = self._threads if size > _SHARED_SAMPLES else 1
        if threads == 1:
            return kernel(np.arange(len(places)), *arguments)
        own, *others = (np.flatnonzero(places * threads // size == n) for n in range(threads))
        calls = [self._pool.submit(kernel, rows, *arguments) for rows in others]
        kernel(own, *arguments)
        for call in calls:
            call.result()

    def _radiate(self, bursts: list[Burst]) -> None:
        """Put bursts on the air."""
        table = np.array([burst[:-1] for burst in bursts])
        nodes, _, starts, lengths, firsts, lasts = table.T
        silence = np.zeros(2 * self._tail + self._block + max(self._block, RUN), np.complex64)
        source = np.concatenate([silence, *(s for b in bursts for s in (b.samples, silence))])
        reads = _bounds(lengths + len(silence))
        readings, turns, edges = self._follow(Oscillator.at_times, nodes, firsts, lasts)
        readings -= np.repeat(starts - len(silence), np.diff(edges))
        places = self._make_room(lasts - firsts + 2 * self._padding)
        signals = self._signals[places[0] : self._signals_end]
        writes = places - places[0] + self._padding
        rows = np.column_stack(
            [reads[:-1], reads[1:] + len(silence), edges[:-1], edges[1:], writes]
        )
        self._convert_all(Conversions(rows, source, readings, turns, signals, self._block))
        table = np.concatenate([self._on_air, np.column_stack([table, places])])
        self._on_air = table[np.argsort(table[:, 0], kind="stable")]

    def _make_room(self, sizes: Indices) -> Indices:
        """Give places of silence in `_signals`, which drops forgotten bursts when it is full."""
        places = _bounds(sizes)
        if self._signals_end + places[-1] > len(self._signals):
            *_, firsts, lasts, old = self._on_air.T
            ends = old + lasts - firsts + 2 * self._padding
            pieces = (self._signals[first:last] for first, last in zip(old, ends, strict=True))
            kept = np.concatenate([self._signals[:0], *pieces])
            if 2 * len(kept) + places[-1] > len(self._signals):
                self._signals = np.empty(3 * len(kept) + 3 * places[-1] // 2, np.complex64)
            self._signals[: len(kept)] = kept
            *old[:], self._signals_end = _bounds(ends - old)
        places += self._signals_end
        self._signals[places[0] : places[-1]], self._signals_end = 0, places[-1]
        return places[:-1]

    def _forget(self, time: float) -> None:
        """Drop the bursts that have ended by then."""
        self._on_air = self._on_air[self._on_air[:, Burst._fields.index("last")] > time]

    def _hear(self, windows: Indices) -> list[Complex]:
        """Give the samples of each of [window, (node, start, count)], which are sorted."""
        antennas = self._antennas[windows[:, 0]]
        nodes, starts, counts = windows.repeat(antennas, axis=0).T  # a row for each antenna
        ports = nodes + self._scenario.node_count * ranges(0 * antennas, antennas)
        firsts, lasts = around(starts, starts + counts, self._block)
        outputs = _bounds(lasts - firsts)
        output, places = np.zeros(outputs[-1], np.complex64), outputs[:-1] + starts - firsts
        noises = np.column_stack([places, counts, self._noise_keys[ports], starts])
        self._run_on_threads(
            add_noises, places, noises, self._noise_amplitudes[ports], output.view("f")
        )

        # What reaches each antenna is a stretch of `air`.
        times, turns, edges = self._follow(Oscillator.at_readings, nodes, firsts, lasts)
        begins, ends = times[edges[:-1]], times[edges[1:] - 1]
        reach = self._tail + max(RUN - self._block, 0)
        air_firsts, air_lasts = around(begins - reach, ends + reach, RUN)
        stretches = _bounds(air_lasts - air_firsts)
        air = np.zeros(stretches[-1], np.complex64)
        burst, row = self._near(nodes, begins + starts - firsts, ends + starts + counts - lasts)
        listening = np.column_stack([ports, air_firsts, air_lasts, stretches[:-1]])
        self._carry(*self._routes(self._on_air[burst], listening[row]), air)
        times -= np.repeat(air_firsts, np.diff(edges))
        rows = np.column_stack([stretches[:-1], stretches[1:], edges[:-1], edges[1:], outputs[:-1]])
        rows = rows[np.bincount(row, minlength=len(rows)) > 0]
        self._convert_all(Conversions(rows, air, times, -turns, output, self._block))

        if self._info.turnaround_samples:
            self._deafen(ports, starts, counts, places, output)
        heard = []
        for port, place, count in zip(
            ports.tolist(), places.tolist(), counts.tolist(), strict=True
        ):
            heard.append(output[place : place + count])
            self._scenario.front_ends[port].receive(heard[-1])
        if len(heard) == len(windows):
            return heard
        spans = zip(_bounds(antennas)[:-1].tolist(), antennas.tolist(), strict=True)
        return [np.array(heard[at : at + n]) if n > 1 else heard[at] for at, n in spans]

    def _follow(
        self, track: Callable[..., Any], nodes: Indices, firsts: Indices, lasts: Indices
    ) -> tuple[Floats, Floats, Indices]:
        """Give both results of `track` at the block edges of each span, and where each span's are.

        A node's spans that lie close together are followed in one call.
        """
        runs: list[list[int]] = [[0, 0, 0, 0]]  # node, first, last, and the first edge's index
        indices, block = [], self._block
        for node, first, last in zip(nodes.tolist(), firsts.tolist(), lasts.tolist(), strict=True):
            run = runs[-1]
            if node != run[0] or not run[1] <= first <= run[2] + _BRIDGED_GAP:
                runs.append(run := [node, first, last, run[3] + (run[2] - run[1]) // block + 1])
            elif last > run[2]:
                run[2] = last
            indices.append(run[3] - 1 + (first - run[1]) // block)
        tracks = [
            track(self._scenario.oscillators[node], np.arange(first, last + 1, block, dtype=float))
            for node, first, last, _ in runs[1:]
        ]
        counts = (lasts - firsts) // block + 1
        chosen = ranges(np.array(indices), counts)
        places, turns = (np.concatenate(parts)[chosen] for parts in zip(*tracks, strict=True))
        return places, turns, _bounds(counts)

    def _near(self, nodes: Indices, begins: Floats, ends: Floats) -> tuple[Indices, ...]:
        """Each pair of a burst and a span of global time in which it may be heard."""
        senders, _, _, _, firsts, lasts, _ = self._on_air.T[..., None]
        near = firsts + (self._earliest - self._tail) < ends.astype(int) + 1
        near &= lasts + (self._latest + self._tail) > begins.astype(int)
        if not self._hear_self:
            near &= senders != nodes
        return np.divmod(np.flatnonzero(near), len(nodes))

    def _routes(self, bursts: Indices, stretches: Indices) -> tuple[Routes, Indices]:
        _, senders, _, _, sent_first, sent_last, signal = bursts.T
        listeners, air_first, air_last, place = stretches.T
        delays, memory = self._delays[senders, listeners], self._memories[senders, listeners]
        first = np.maximum((sent_first + delays) // RUN * RUN, air_first)
        last = np.minimum(((sent_last + delays + memory - 1) // RUN + 1) * RUN, air_last)
        oldest = signal + self._padding + first - delays - memory - sent_first
        rows = [senders, listeners, oldest, place + first - air_first, last - first, memory, first]
        return np.column_stack(rows)[first < last], place[first < last]

    def _deafen(
        self, ports: Indices, starts: Indices, counts: Indices, places: Indices, output: Complex
    ) -> None:
        """Leave only noise wherever an antenna was sending or turning round."""
        burst, row = np.divmod(np.flatnonzero(self._on_air[:, 1:2] == ports), len(ports))
        sent, length = self._on_air[burst, 2:4].T
        first = np.maximum(sent, starts[row])
        last = np.minimum(sent + length + self._info.turnaround_samples, (starts + counts)[row])
        deaf = np.column_stack([ports[row], first, last, (places - starts)[row]])
        for port, start, stop, origin in deaf[(first < last) & (length > 0)].tolist():
            output[origin + start : origin + stop] = 0
            self._scenario.front_ends[port].add_noise(start, output[origin + start : origin + stop])


def around(first: Any, last: Any, block: int) -> tuple[Any, Any]:
    """Blocks lie on a fixed grid, so a sample is the same in every window that holds it."""
    return np.int64(first // block) * block, np.int64(last // block + 1) * block


def ranges(starts: Indices, counts: Indices) -> Indices:
    """So many numbers from each start, end to end."""
    bounds = _bounds(counts)
    return np.arange(bounds[-1]) + np.repeat(starts - bounds[:-1], counts)


def _bounds(sizes: Indices) -> Indices:
    """Where each part begins when they lie end to end, and where the last one ends."""
    return np.cumulative_sum(sizes, include_initial=True)
