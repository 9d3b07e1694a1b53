"""One burst of a slot, as a node that takes part sees it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from mac.ofdm.protocol.channels import Precoder, burst_weights, cast_of
from mac.ofdm.protocol.messages import Burst, Link
from mac.slots import Piece, Slot, Span, Stream
from mac.store import Store
from phy import coding
from phy.arrays import Complex
from phy.coding.mcs import MCS_TABLE, Mcs
from phy.ofdm.transmit import lay_out
from phy.ofdm.waveform import Waveform

BLOCK_CELLS = [coding.symbol_count(mcs.block_bytes, mcs) for mcs in MCS_TABLE]


class Share(NamedTuple):
    """The part of a burst that one listener wants."""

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
    """Each stream fills the burst as far as it can. A listener whose piece has ended rests."""

    def __init__(self, progress: Progress, burst: Burst, waveform: Waveform) -> None:
        self.slot, self.offsets = progress
        self.burst, self.waveform = burst, waveform
        self.shape = self.slot.shape
        self.cast = cast_of(self.shape)
        self.symbol_count = waveform.training_symbols(len(self.cast.senders)) + burst.data_symbols
        cells = burst.data_symbols * len(waveform.data_columns)
        self.sizes: list[int] = []  # [stream]
        self.shares: dict[int, Share] = {}  # by listener
        for index, stream in enumerate(self.slot.streams):
            mcs, offset = MCS_TABLE[burst.mcs[index]], self.offsets[index]
            self.sizes.append(fitting_bytes(stream.size - offset, mcs.index, cells))
            for piece in stream.pieces:
                wanted = min(self.sizes[index], piece.size - offset)
                if wanted > 0:
                    blocks = -(-wanted // mcs.block_bytes)
                    size = min(self.sizes[index], blocks * mcs.block_bytes)
                    self.shares[piece.to] = Share(index, piece, mcs, offset, size, wanted, blocks)
        self.after = Progress(
            self.slot, tuple(map(int.__add__, self.offsets, self.sizes, strict=True))
        )

    def weights(self, precoder: Precoder, csi: Mapping[Link, bytes]) -> Complex:
        """Give the [stream, sender, subcarrier] weights, which senders and listeners both need."""
        listeners = self.cast.listeners if self.cast.precoded else ()
        links = tuple([csi[m, k] for k in listeners for m in self.cast.senders])
        return burst_weights(precoder, self.shape, self.waveform.fft_size, links)

    def cells(self, store: Store, streams: list[int]) -> Complex:
        """Modulate the chosen streams from a node's own values: [stream, symbol, cell]."""
        symbols = [
            coding.encode(
                store.mix([(self.slot.streams[at], self.offsets[at], self.after.offsets[at])]),
                MCS_TABLE[self.burst.mcs[at]],
                seed=at,
            )
            for at in streams
        ]
        return lay_out(self.waveform, symbols, self.burst.data_symbols)
