"""One node's intermediate values: those it mapped, and those arriving."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from mac.slots import Stream
from phy.arrays import Bytes

type Stretch = tuple[Stream, int, int]  # bytes start..stop of a stream


class Store:
    """It takes many stretches in one call, since a short one costs far less than a call."""

    def __init__(self, node: int) -> None:
        self.node = node
        self.held: dict[int, bytes] = {}  # by value id
        # Each is as long as its last byte so far, so nobody need announce its size.
        self.arriving: dict[int, bytearray] = defaultdict(bytearray)

    def hold(self, value: int, data: bytes) -> None:
        self.held[value] = data

    def bytes_of(self, value: int) -> bytes:
        """A node that has decoded a value holds it, as if it had mapped it."""
        return self.held[value] if value in self.held else bytes(self.arriving[value])

    def mix(self, stretches: Sequence[Stretch]) -> Bytes:
        """XOR each stretch's pieces, leaving out this node's own, and lay the results end to end.

        A piece that several listeners want is in its stream once.
        """
        node, held, end = self.node, self.held, 0
        size = sum([stop - start for _, start, stop in stretches])
        terms = [memoryview(bytearray(size))]  # the nth has each stretch's nth piece
        for stream, start, stop in stretches:
            taken, depth = [piece.value for piece in stream.pieces if piece.to == node], 0
            for piece in stream.pieces:
                if (value := piece.value) not in taken:
                    taken.append(value)
                    if depth == len(terms):
                        terms.append(memoryview(bytearray(size)))
                    data, at = held[value] if value in held else self.arriving[value], end
                    for first, last in piece.within(start, stop):
                        terms[depth][at : at + last - first] = data[first:last]
                        at += last - first
                    depth += 1
            end += stop - start
        mixed = np.frombuffer(terms.pop(), np.uint8)
        for term in terms:
            mixed ^= np.frombuffer(term, np.uint8)
        return mixed

    def unmix(self, stretches: Sequence[Stretch], decoded: Bytes) -> None:
        """Keep this node's pieces out of stretches that were decoded, and lie end to end."""
        if any(len(stream.pieces) > 1 for stream, _, _ in stretches):
            decoded = decoded ^ self.mix(stretches)
        plain, end = decoded.data, 0
        for stream, start, stop in stretches:
            (own,) = [piece for piece in stream.pieces if piece.to == self.node]
            data, at = self.arriving[own.value], end
            for first, last in own.within(start, stop):
                if first > len(data):
                    data += bytes(first - len(data))
                data[first:last] = plain[at : at + last - first]
                at += last - first
            end += stop - start
