"""The medium whose signals pass through GNU Radio, in a process of its own.

This side lays signals out in shared memory, says where each row starts and which filter it takes,
and adds up what comes back. flowgraphs/channel.py filters, resamples and mixes.
"""

import math
import mmap
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from phy.arrays import Complex
from phy.radio.channel.interpolation import FRACTIONS, delay_table
from phy.radio.gnuradio import FLOWGRAPHS
from phy.radio.gnuradio.flowgraph import Flowgraph
from phy.radio.medium import Arrival, Conversion, SimulatedMedium
from phy.radio.scenario import Scenario

_MIN_LINK_FFT = 256


class GnuRadioMedium(SimulatedMedium):
    def __init__(
        self,
        scenario: Scenario,
        hear_self: bool = False,
        python: str | None = None,
        program: Path = FLOWGRAPHS / "channel.py",
    ) -> None:
        super().__init__(scenario, hear_self)
        self._width = scenario.interpolator_width
        self._tap_count = max(len(link.taps) for link in scenario.links.values())
        link_size = max(_MIN_LINK_FFT, 2 ** (4 * self._tap_count - 1).bit_length())
        self._link_hop = link_size - self._tap_count + 1
        self._memory: Complex = np.zeros(0, np.complex64)
        delays = delay_table(self._width)[:, ::-1].tobytes()
        sizes = link_size, self._block + self._width
        cure = "run again, or use --radio sim"
        self.flowgraph = Flowgraph(program, *sizes, delays, self._width, python=python, cure=cure)

    def close(self) -> None:
        super().close()
        self.flowgraph.close(kill=True)  # it holds nothing

    def _convert(self, conversions: list[Conversion], outputs: list[Complex]) -> None:
        """A row gives one block, within which the fractional delay is held."""
        sources, places, turns, _ = zip(*conversions, strict=True)
        counts = [len(edges) - 1 for edges in places]
        origins = np.cumsum([0, *map(len, sources)])
        first_places, advances = _starts_and_rises(places)
        first_turns, turned = _starts_and_rises(turns)
        middles = first_places + (advances / self._block - 1) * (self._block - 1) / 2
        wholes = np.floor(middles)
        starts = wholes.astype(np.int64) + np.repeat(origins[:-1] - self._width // 2, counts)
        fractions = np.rint((middles - wholes) * FRACTIONS).astype(np.int64)
        phases = np.array([first_turns - np.rint(first_turns), turned / self._block]) * math.tau
        rows = starts.tobytes(), fractions.tobytes(), phases.astype(np.float32).tobytes()
        self._pass("convert", list(sources), outputs, [len(each) for each in outputs], *rows)

    def _propagate(self, arrivals: list[Arrival]) -> None:
        """Each source is padded to whole rows, so no result depends on what else is in a pass."""
        if not arrivals:
            return
        hop, memory = self._link_hop, self._tap_count - 1
        links: dict[int, int] = {}  # each distinct array of taps, and its row in `filters`
        filters = np.zeros((len(arrivals), self._tap_count), np.complex64)
        zeros = np.zeros(hop + memory, np.complex64)
        pieces, counts, choices = [], [], []
        for source, taps, target in arrivals:
            if id(taps) not in links:
                filters[links.setdefault(id(taps), len(links)), -len(taps) :] = taps
            choices.append(links[id(taps)])
            counts.append(-(-len(target) // hop))
            pieces += [source, zeros[: counts[-1] * hop + memory - len(source)]]
        starts = hop * np.arange(sum(counts)) + memory * np.repeat(np.arange(len(counts)), counts)
        rows = starts.tobytes(), np.repeat(choices, counts).tobytes()
        self._pass(
            "propagate",
            pieces,
            [arrival.target for arrival in arrivals],
            [count * hop for count in counts],
            *rows,
            filters[: len(links)].tobytes(),
            self._tap_count,
        )

    def _pass(
        self,
        method: str,
        pieces: list[Complex],
        targets: list[Complex],
        sizes: list[int],
        *rows: Any,
    ) -> None:
        """Lay pieces end to end for `method`, whose results of `sizes` follow them."""
        out = sum(map(len, pieces))
        self._share(out + sum(sizes))
        np.concatenate(pieces, out=self._memory[:out])
        self.flowgraph.call(method, out, *rows)
        for target, size in zip(targets, sizes, strict=True):
            target += self._memory[out : out + len(target)]
            out += size

    def _share(self, count: int) -> None:
        """Have room for `count` samples, in a file that loses its name once both sides map it."""
        if count > len(self._memory):
            with tempfile.NamedTemporaryFile(prefix="hcmr-") as file:
                file.write(bytes(16 * count))  # twice the need; not sparse, as a disk may be full
                file.flush()
                self._memory = np.frombuffer(mmap.mmap(file.fileno(), 0), np.complex64)
                self.flowgraph.call("share", file.name)


def _starts_and_rises(tracks: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Of every block, given each track's values at its blocks' edges."""
    starts = np.concatenate([track[:-1] for track in tracks])
    return starts, np.concatenate([track[1:] for track in tracks]) - starts
