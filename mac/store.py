"""One node's intermediate values: those it mapped, and those arriving."""

import numpy as np

from mac.slots import Stream
from phy.arrays import Bytes


class Store:
    def __init__(self, node: int) -> None:
        self.node = node
        self.held: dict[int, Bytes] = {}  # by value id
        self.arriving: dict[int, Bytes] = {}

    def hold(self, value: int, data: bytes) -> None:
        self.held[value] = np.frombuffer(data, np.uint8)

    def expect(self, value: int, size: int) -> None:
        self.arriving[value] = np.zeros(size, np.uint8)

    def stream_bytes(self, stream: Stream, start: int, stop: int) -> Bytes:
        """XOR bytes start..stop of the stream's pieces, leaving out this node's own."""
        mixed = np.zeros(stop - start, np.uint8)
        for piece in stream.pieces:
            if piece.to != self.node:
                at = 0
                for first, last in piece.cut(start, stop).spans:
                    mixed[at : at + last - first] ^= self.held[piece.value][first:last]
                    at += last - first
        return mixed

    def accept(self, stream: Stream, start: int, decoded: Bytes) -> None:
        """Keep this node's piece out of stream bytes that were decoded from offset `start`."""
        stop = start + len(decoded)
        own = decoded ^ self.stream_bytes(stream, start, stop)
        piece = next(piece for piece in stream.pieces if piece.to == self.node)
        at = 0
        for first, last in piece.cut(start, stop).spans:
            self.arriving[piece.value][first:last] = own[at : at + last - first]
            at += last - first
