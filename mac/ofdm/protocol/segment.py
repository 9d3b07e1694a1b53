"""One burst of a slot, as a node that takes part sees it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from mac.ofdm.protocol.cast import Antennas, cast_of
from mac.ofdm.protocol.channels import Precoder, burst_weights
from mac.ofdm.protocol.messages import Burst, Link
from mac.slots import Piece, Slot, Span, Stream
from phy import coding
from phy.arrays import Complex
from phy.coding.mcs import MCS_TABLE, Mcs
from phy.ofdm.waveform import Waveform

BLOCK_CELLS = [coding.symbol_count(mcs.block_bytes, mcs) for mcs in MCS_TABLE]
_SPEEDS = [int(12 * mcs.bits_per_symbol * mcs.code_rate) for mcs in MCS_TABLE]


class Layer(NamedTuple):
    """The bytes of a stream that one layer carries in a burst."""

    stream: int
    mcs: Mcs
    offset: int
    size: int


class Share(NamedTuple):
    """The part of a layer that one listener wants."""

    layer: int
    stream: int
    piece: Piece
    mcs: Mcs
    offset: int  # within the stream
    size: int  # of the blocks that hold any of its piece
    wanted_bytes: int
    block_count: int


def decoded_spans(share: Share, lost: np.ndarray) -> Iterator[Span]:
    """Give the runs of a share's bytes that are left, given whether each [block] was lost."""
    start = 0
    for block in lost.nonzero()[0].tolist():
        if start < block * share.mcs.block_bytes:
            yield start, block * share.mcs.block_bytes
        start = (block + 1) * share.mcs.block_bytes
    if start < share.size:
        yield start, share.size


def fitting_bytes(size: int, mcs: int, cells: int) -> int:
    """Count the bytes that go into the cells: all of them, or else whole blocks."""
    if coding.symbol_count(size, MCS_TABLE[mcs]) <= cells:
        return size
    return cells // BLOCK_CELLS[mcs] * MCS_TABLE[mcs].block_bytes


def split(size: int, mcs: Sequence[int]) -> list[int]:
    """Share bytes out among a stream's layers, so that they all end together."""
    parts, speed = [], sum([_SPEEDS[each] for each in mcs])
    for each in mcs:
        parts.append(size * _SPEEDS[each] // speed)
        size, speed = size - parts[-1], speed - _SPEEDS[each]
    return parts


class Progress(NamedTuple):
    """A slot on its way out."""

    slot: Slot
    offsets: tuple[int, ...]  # [stream], the bytes that earlier bursts carried

    @classmethod
    def start(cls, slot: Slot) -> Progress:
        return cls(slot, (0,) * len(slot.streams))

    def remaining(self) -> list[int]:
        return [s.size - sent for s, sent in zip(self.slot.streams, self.offsets, strict=True)]

    def rest(self) -> Slot:
        return Slot(
            tuple(
                Stream(s.senders, tuple(piece.cut(sent, s.size) for piece in s.pieces), s.nulled)
                for s, sent in zip(self.slot.streams, self.offsets, strict=True)
            )
        )


class Segment:
    """Each layer fills the burst as far as it can. A listener whose piece has ended rests."""

    def __init__(
        self, progress: Progress, burst: Burst, waveform: Waveform, antennas: Antennas
    ) -> None:
        self.slot, self.offsets = progress
        self.burst, self.waveform, self.shape = burst, waveform, self.slot.shape
        self._casting = self.shape, antennas, burst.layer_counts
        self.cast = cast_of(*self._casting)
        self.training_symbols = burst.trained * waveform.training_symbols(self.cast.port_count)
        self.symbol_count = self.training_symbols + burst.data_symbols
        self._weights: dict[Precoder, Complex] = {}
        cells = burst.data_symbols * len(waveform.data_columns)
        self.layers: list[Layer] = []
        self.shares: dict[int, list[Share]] = {}  # by listener
        ends = []
        for index, stream in enumerate(self.slot.streams):
            offset, first = self.offsets[index], len(self.layers)
            chosen = burst.mcs[first : first + burst.layer_counts[index]]
            for part, at in zip(split(stream.size - offset, chosen), chosen, strict=True):
                self._add(Layer(index, MCS_TABLE[at], offset, fitting_bytes(part, at, cells)))
                offset += self.layers[-1].size
            ends.append(offset)
        self.after = Progress(self.slot, tuple(ends))

    def _add(self, layer: Layer) -> None:
        stream, mcs, offset, size = layer
        for piece in self.slot.streams[stream].pieces:
            if (wanted := min(size, piece.size - offset)) > 0:
                blocks = -(-wanted // mcs.block_bytes)
                sizes = min(size, blocks * mcs.block_bytes), wanted, blocks
                share = Share(len(self.layers), stream, piece, mcs, offset, *sizes)
                self.shares.setdefault(piece.to, []).append(share)
        self.layers.append(layer)

    @property
    def sizes(self) -> list[int]:
        """The bytes of each [stream] that it carries."""
        return list(map(int.__sub__, self.after.offsets, self.offsets, strict=True))

    def weights(self, precoder: Precoder, csi: Mapping[Link, bytes]) -> Complex:
        """Give the [layer, port, subcarrier] weights, which senders and listeners both need."""
        if (weights := self._weights.get(precoder)) is None:
            listeners = self.cast.listeners if self.cast.precoded else ()
            links = tuple([csi[m, k] for k in listeners for m in self.cast.senders])
            weights = burst_weights(precoder, self._casting, self.waveform.fft_size, links)
        return self._weights.setdefault(precoder, weights)
