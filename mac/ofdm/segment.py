"""One burst of a slot, as a node that takes part sees it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mac.ofdm.channels import Cast
from mac.ofdm.messages import Burst
from mac.slots import Piece, Slot, Span
from mac.store import Store
from phy import coding
from phy.arrays import Complex
from phy.coding.mcs import MCS_TABLE, Mcs
from phy.ofdm.transmit import lay_out
from phy.ofdm.waveform import Waveform


class Share(NamedTuple):
    """The part of a burst that one listener wants."""

    stream: int
    piece: Piece
    mcs: Mcs
    offset: int  # within the stream
    size: int  # of the blocks that hold any of its piece

    @property
    def wanted_bytes(self) -> int:
        return min(self.size, self.piece.size - self.offset)

    @property
    def block_count(self) -> int:
        return -(-self.size // self.mcs.block_bytes)


def decoded_spans(share: Share, lost: bytes) -> Iterator[Span]:
    """Give the runs of a share's bytes that an acknowledgement's bit map leaves."""
    start = 0
    for block in np.flatnonzero(np.unpackbits(np.frombuffer(lost, np.uint8))).tolist():
        if start < block * share.mcs.block_bytes:
            yield start, block * share.mcs.block_bytes
        start = (block + 1) * share.mcs.block_bytes
    if start < share.size:
        yield start, share.size


class Segment(NamedTuple):
    slot: Slot
    cast: Cast
    offsets: tuple[int, ...]  # [stream], the bytes that earlier bursts carried
    burst: Burst
    waveform: Waveform

    @property
    def symbol_count(self) -> int:
        return self.waveform.training_symbols(len(self.cast.senders)) + self.burst.data_symbols

    @property
    def next_offsets(self) -> tuple[int, ...]:
        return tuple(map(sum, zip(self.offsets, self.burst.sizes, strict=True)))

    def shares(self) -> dict[int, Share]:
        """Give each listener's share. One whose piece has ended does not listen."""
        shares = {}
        for index, stream in enumerate(self.slot.streams):
            mcs, offset = MCS_TABLE[self.burst.mcs[index]], self.offsets[index]
            for piece in stream.pieces:
                blocks = -((offset - piece.size) // mcs.block_bytes)
                size = min(self.burst.sizes[index], blocks * mcs.block_bytes)
                if size > 0:
                    shares[piece.to] = Share(index, piece, mcs, offset, size)
        return shares

    def cells(self, waveform: Waveform, store: Store, streams: list[int]) -> Complex:
        """Modulate the chosen streams from a node's own values: [stream, symbol, data carrier]."""
        symbols = [
            coding.encode(
                store.stream_bytes(self.slot.streams[index], self.offsets[index], stop),
                MCS_TABLE[self.burst.mcs[index]],
                seed=index,
            )
            for index, stop in enumerate(self.next_offsets)
            if index in streams
        ]
        return lay_out(waveform, symbols, self.burst.data_symbols)
