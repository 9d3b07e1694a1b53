"""One node's intermediate values: those it mapped, and those arriving."""

from collections import defaultdict

import numpy as np

from mac.slots import Stream
from phy.arrays import Bytes


class Store:
    def __init__(self, node: int) -> None:
        self.node = node
        self.held: dict[int, Bytes] = {}  # by value id
        # Each is as long as its last byte so far, so nobody need announce its size.
        self.arriving: dict[int, Bytes] = defaultdict(lambda: np.zeros(0, np.uint8))

    def hold(self, value: int, data: bytes) -> None:
        self.held[value] = np.frombuffer(data, np.uint8)

    def bytes_of(self, value: int) -> Bytes:
        """A node that has decoded a value holds it, as if it had mapped it."""
        return self.held[value] if value in self.held else self.arriving[value]

    def expect(self, value: int, size: int) -> Bytes:
        """Give an arriving value, lengthened to at least so many bytes."""
        data = self.arriving[value]
        if len(data) < size:
            room = data.base if isinstance(data.base, np.ndarray) else data
            if len(room) < size:
                room = np.zeros(max(size, 2 * len(data)), np.uint8)
                room[: len(data)] = data
            data = self.arriving[value] = room[:size]
        return data

    def stream_bytes(self, stream: Stream, start: int, stop: int) -> Bytes:
        """XOR bytes start..stop of the stream's pieces, leaving out this node's own.

        A piece that several listeners want is in the stream once.
        """
        taken = {piece.value for piece in stream.pieces if piece.to == self.node}
        mixed = np.zeros(stop - start, np.uint8)
        for piece in stream.pieces:
            if piece.value not in taken:
                taken.add(piece.value)
                data, at = self.bytes_of(piece.value), 0
                for first, last in piece.cut(start, stop).spans:
                    part = mixed[at : at + last - first]
                    part ^= data[first:last]
                    at += last - first
        return mixed

    def accept(self, stream: Stream, start: int, decoded: Bytes) -> None:
        """Keep this node's piece out of stream bytes that were decoded from offset `start`."""
        stop, at = start + len(decoded), 0
        if len(stream.pieces) > 1:
            decoded = decoded ^ self.stream_bytes(stream, start, stop)
        (own,) = [piece for piece in stream.pieces if piece.to == self.node]
        for first, last in own.cut(start, stop).spans:
            self.expect(own.value, last)[first:last] = decoded[at : at + last - first]
            at += last - first
