"""The one model of a slot that every scheme produces and every link carries.

Nodes are numbered from 1. For each stream of a slot, each listener wants a piece of it,
knows all of it, or is nulled.
"""

from collections.abc import Mapping
from operator import attrgetter
from typing import NamedTuple

from msgspec import Struct

type Span = tuple[int, int]  # bytes start..stop, stop excluded

_size, _receiver = attrgetter("size"), attrgetter("to")


class Value(Struct, frozen=True, array_like=True, gc=False):
    """What one chunk contributes to one receiver that did not map it."""

    chunk: int
    to: int
    holders: frozenset[int]
    size: int


type Values = Mapping[int, Value]  # by value id


class Piece(Struct, frozen=True, array_like=True, gc=False):
    """Byte ranges of one value, laid end to end."""

    value: int
    to: int
    spans: tuple[Span, ...]

    @property
    def size(self) -> int:
        size = 0
        for start, stop in self.spans:  # three times quicker than sum(), and called very often
            size += stop - start
        return size

    def within(self, start: int, stop: int) -> list[Span]:
        """Give the spans of this piece's bytes start..stop, as far as it reaches."""
        spans = []
        for first, last in self.spans:
            low = first + start if start > 0 else first
            high = first + stop if first + stop < last else last
            if low < high:
                spans.append((low, high))
            start -= last - first
            stop -= last - first
        return spans

    def cut(self, start: int, stop: int) -> Piece:
        return Piece(self.value, self.to, tuple(self.within(start, stop)))


class StreamShape(NamedTuple):
    """A stream without its bytes: all that decides its precoder and its rate."""

    senders: tuple[int, ...]
    wanted_by: tuple[int, ...]
    nulled: tuple[int, ...]


type SlotShape = tuple[StreamShape, ...]


class Stream(Struct, frozen=True, array_like=True, gc=False):
    """The XOR of pieces, each padded with zeros to the longest, from senders that hold them all.

    Pieces that differ only in `to` are one piece, which several listeners want.
    """

    senders: tuple[int, ...]
    pieces: tuple[Piece, ...]
    nulled: tuple[int, ...] = ()

    @property
    def size(self) -> int:
        return max(map(_size, self.pieces))

    @property
    def shape(self) -> StreamShape:
        return StreamShape(self.senders, tuple(map(_receiver, self.pieces)), self.nulled)


class Slot(Struct, frozen=True, array_like=True, gc=False):
    """Streams sent at the same time. Each listener wants exactly one piece."""

    streams: tuple[Stream, ...]

    @property
    def size(self) -> int:
        return max(map(_size, self.streams))

    @property
    def shape(self) -> SlotShape:
        return tuple([stream.shape for stream in self.streams])

    @property
    def senders(self) -> list[int]:
        return sorted({node for stream in self.streams for node in stream.senders})

    @property
    def listeners(self) -> list[int]:
        return sorted([piece.to for stream in self.streams for piece in stream.pieces])

    def cut(self, start: int, stop: int) -> Slot:
        """Return bytes start..stop of each piece, without the listeners that then want nothing."""
        idle = {p.to for stream in self.streams for p in stream.pieces if p.size <= start}
        return Slot(
            tuple(
                Stream(
                    stream.senders,
                    tuple(piece.cut(start, stop) for piece in stream.pieces if piece.size > start),
                    tuple(node for node in stream.nulled if node not in idle),
                )
                for stream in self.streams
                if stream.size > start
            )
        )
