"""The pieces of arithmetic that a simulated medium is asked for."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices


class Conversion(NamedTuple):
    """Read `source` at `places` and rotate by `turns`. Both are straight between block edges."""

    source: Complex  # padded for the interpolator
    places: Floats  # [edge]
    turns: Floats  # [edge]
    block: int  # samples out between edges


class Conversions(NamedTuple):
    """Many at once, each a row of where its parts lie in these arrays."""

    rows: Indices  # [conversion, (source's first and last, first and last edge, output's first)]
    source: Complex
    places: Floats
    turns: Floats
    output: Complex
    block: int

    def parts(self) -> Iterator[tuple[Conversion, Complex]]:
        rows, source, places, turns, output, block = self
        for first, last, low, high, at in rows.tolist():
            conversion = Conversion(source[first:last], places[low:high], turns[low:high], block)
            yield conversion, output[at : at + block * (high - low - 1)]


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
