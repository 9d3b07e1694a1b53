"""Arithmetic in GF(256), modulo x^8 + x^4 + x^3 + x^2 + 1. Addition is XOR.

A vector is bytes. A sum of vectors is kept as a little-endian integer, which pads with zeros.
"""

from collections.abc import Sequence

import numpy as np

POLYNOMIAL = 0x11D


def _multiplication_table() -> list[bytes]:
    table = np.zeros((256, 256), np.uint8)
    elements = np.arange(256)
    shifted = elements.copy()  # each element times x^bit
    for bit in range(8):
        table ^= np.outer(shifted, elements >> bit & 1).astype(np.uint8)
        shifted = shifted << 1 ^ (shifted >> 7) * POLYNOMIAL
    return list(map(bytes, table))


PRODUCT = _multiplication_table()
INVERSE = bytes([0, *(row.index(1) for row in PRODUCT[1:])])


def multiple(factor: int, vector: bytes) -> int:
    """Give factor × vector, as a term of a sum."""
    return int.from_bytes(vector.translate(PRODUCT[factor]), "little")


def gain(row: bytes, senders: Sequence[int], weights: bytes) -> int:
    """Give the factor by which a listener hears a stream: Σ row[sender] × weight."""
    total = 0
    for sender, weight in zip(senders, weights, strict=True):
        total ^= PRODUCT[row[sender]][weight]
    return total


def zero_force(rows: Sequence[bytes]) -> bytes:
    """Find [sender] weights that the first [sender] row hears as 1, and the others as 0.

    This is Gauss-Jordan elimination. It gives nothing if the rows are dependent.
    """
    width = len(rows[0])
    system = [row + bytes([not index]) for index, row in enumerate(rows)]
    pivots = []
    for index, row in enumerate(system):
        pivots.append(pivot := width - len(row[:width].lstrip(b"\0")))
        if pivot == width:
            return b""
        system[index] = row = row.translate(PRODUCT[INVERSE[row[pivot]]])
        for at, other in enumerate(system):
            if at != index:
                total = int.from_bytes(other, "little") ^ multiple(other[pivot], row)
                system[at] = total.to_bytes(width + 1, "little")
    solution = {pivot: row[width] for pivot, row in zip(pivots, system, strict=True)}
    return bytes(solution.get(sender, 0) for sender in range(width))
