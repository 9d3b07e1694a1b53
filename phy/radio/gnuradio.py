"""The medium whose signals pass through GNU Radio, in a process of its own.

This side only lays pieces of signal end to end, each behind enough of its past to fill the filters,
and cuts the results apart again. flowgraphs/channel.py does the arithmetic.
"""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from phy.arrays import Complex
from phy.radio.flowgraph import PROGRAM, start_flowgraph
from phy.radio.interpolation import weights_at
from phy.radio.medium import Arrival, Conversion, SimulatedMedium
from phy.radio.scenario import Scenario

_DEGREE = 5  # of the Farrow resampler's polynomials, which then err by under -65 dB
_ALIGNMENT = 16  # of pieces, so that SIMD rounding does not depend on what else is in a batch


class GnuRadioMedium(SimulatedMedium):
    def __init__(
        self,
        scenario: Scenario,
        hear_self: bool = False,
        python: str | None = None,
        program: Path = PROGRAM,
    ) -> None:
        super().__init__(scenario, hear_self)
        self._width = scenario.interpolator_width
        self._tap_count = max(len(link.taps) for link in scenario.links.values())
        fractions = np.cos(np.linspace(0, np.pi, 64)) / 2  # about the point midway between samples
        weights = weights_at(fractions + 0.5, self._width)
        branches = np.polynomial.polynomial.polyfit(fractions, weights, _DEGREE)[:, ::-1]
        parameters = {"branches": branches.tolist(), "tap_count": self._tap_count}
        self.flowgraph = start_flowgraph(parameters, python, program)

    def close(self) -> None:
        super().close()
        with self._lock:
            self.flowgraph.close()

    def _convert(self, conversions: list[Conversion], outputs: list[Complex]) -> None:
        """A piece ends wherever the clock slips by a whole sample."""
        pieces, fractions, phases = [], [], []
        for (source, places, turns, block), output in zip(conversions, outputs, strict=True):
            lags = places - block * np.arange(len(places))
            wholes = np.floor(lags[:-1]).astype(int)
            fraction = _ramps(lags[:-1] - wholes - 0.5, np.diff(lags), block)
            phase = _ramps(turns[:-1] % 1, np.diff(turns), block)
            slips = np.flatnonzero(np.diff(wholes)) + 1
            for first, last in pairwise([0, *(slips * block).tolist(), len(output)]):
                oldest = first + wholes[first // block] - self._width // 2 + 1
                count = last - first + self._width - 1
                pieces.append((source[oldest : oldest + count], output[first:last]))
                fractions.append(fraction[first:last])
                phases.append(phase[first:last])
        if pieces:
            sources, targets = zip(*pieces, strict=True)
            batch = _Batch(targets, self._width)
            converted = self.flowgraph.run(
                "converted",
                samples=batch.join(sources),
                fraction=batch.join(fractions),
                turns=batch.join(phases),
                noise=batch.join(targets),
            )
            batch.store(converted)

    def _propagate(self, arrivals: list[Arrival]) -> None:
        """Arrivals share a batch if they have the same taps and add to different samples."""
        batches: dict[tuple[int, int], list[Arrival]] = defaultdict(list)
        earlier: dict[int, list[tuple[Complex, int]]] = defaultdict(list)  # by window
        for arrival in arrivals:
            others = earlier[id(arrival.target.base)]
            taken = {turn for other, turn in others if np.may_share_memory(other, arrival.target)}
            turn = min(set(range(len(taken) + 1)) - taken)
            others.append((arrival.target, turn))
            batches[turn, id(arrival.taps)].append(arrival)
        for key in sorted(batches):
            sources, taps, targets = zip(*batches[key], strict=True)
            self.flowgraph.set_link_taps(np.pad(taps[0], (0, self._tap_count - len(taps[0]))))
            batch = _Batch(targets, self._tap_count)
            batch.store(
                self.flowgraph.run("arrived", radiated=batch.join(sources), air=batch.join(targets))
            )


class _Batch:
    """Lines up several streams of pieces, so that piece n ends at the same item in each."""

    def __init__(self, targets: Sequence[Complex], history: int) -> None:
        self._targets = targets
        sizes = [-(-(len(target) + history) // _ALIGNMENT) * _ALIGNMENT for target in targets]
        self._ends = np.cumsum(sizes).tolist()

    def join(self, pieces: Sequence[np.ndarray]) -> np.ndarray:
        stream = np.zeros(self._ends[-1], pieces[0].dtype)
        for piece, end in zip(pieces, self._ends, strict=True):
            stream[end - len(piece) : end] = piece
        return stream

    def store(self, stream: Complex) -> None:
        for target, end in zip(self._targets, self._ends, strict=True):
            target[:] = stream[end - len(target) : end]


def _ramps(starts: np.ndarray, rises: np.ndarray, block: int) -> np.ndarray:
    """One straight line for each block, end to end."""
    steps = np.arange(block, dtype=np.float32) / block
    return (starts.astype(np.float32)[:, None] + rises.astype(np.float32)[:, None] * steps).ravel()
