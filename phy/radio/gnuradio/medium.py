"""The medium whose signals pass through GNU Radio, in a process of its own.

This side only cuts signals into pieces. flowgraphs/channel.py does the arithmetic.
"""

from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from phy.arrays import Complex
from phy.radio.gnuradio.flowgraph import PROGRAM, start_flowgraph
from phy.radio.medium import Arrival, Conversion, SimulatedMedium
from phy.radio.scenario import Scenario
from phy.radio.sim.interpolation import weights_at

_DEGREE = 5  # of the Farrow resampler's polynomials, which then err by under -65 dB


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
            self.flowgraph.run(
                "converted",
                targets,
                self._width,
                samples=sources,
                fraction=fractions,
                turns=phases,
                noise=targets,
            )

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
            self.flowgraph.run("arrived", targets, self._tap_count, radiated=sources, air=targets)


def _ramps(starts: np.ndarray, rises: np.ndarray, block: int) -> np.ndarray:
    """One straight line for each block, end to end."""
    steps = np.arange(block, dtype=np.float32) / block
    lines = rises.astype(np.float32)[:, None] * steps
    lines += starts.astype(np.float32)[:, None]
    return lines.ravel()
