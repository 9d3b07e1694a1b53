"""Arithmetic in GF(256), modulo x^8 + x^4 + x^3 + x^2 + 1. Addition is XOR."""

from collections.abc import Sequence

import numpy as np

from phy.arrays import Bytes, Indices
from phy.kernels.jit import kernel

POLYNOMIAL = 0x11D


def _multiplication_table() -> Bytes:
    table = np.zeros((256, 256), np.uint8)
    elements = np.arange(256)
    shifted = elements.copy()  # each element times x^bit
    for bit in range(8):
        table ^= np.outer(shifted, elements >> bit & 1).astype(np.uint8)
        shifted = shifted << 1 ^ (shifted >> 7) * POLYNOMIAL
    return table


PRODUCT = _multiplication_table()
_PRODUCTS = list(map(bytes, PRODUCT))  # quicker for one product at a time
INVERSE = np.argmax(PRODUCT == 1, axis=1).astype(np.uint8)


@kernel
def add_multiple(total: Bytes, factor: int, signal: Bytes) -> None:
    """Add factor × signal to the start of total."""
    times = PRODUCT[factor]
    for index in range(len(signal)):
        total[index] ^= times[signal[index]]


@kernel
def add_outer(totals: Bytes, factors: Bytes, signal: Bytes) -> None:
    """Add a multiple of one signal to each row: totals [row, byte], factors [row]."""
    for row in range(len(factors)):
        add_multiple(totals[row], np.int64(factors[row]), signal)


def gain(row: Sequence[int], senders: Sequence[int], weights: Sequence[int]) -> int:
    """Give the factor by which a listener hears a stream: Σ row[sender] × weight."""
    total = 0
    for sender, weight in zip(senders, weights, strict=True):
        total ^= _PRODUCTS[row[sender]][weight]
    return total


@kernel
def zero_force(matrix: Bytes, listeners: Indices, senders: Indices, weights: Bytes) -> bool:
    """Find [sender] weights heard as 1 by the first listener and as 0 by the others.

    `matrix` is [listener, sender], by node number. Return False if the draw is singular.
    """
    rows, columns = len(listeners), len(senders)
    system = np.zeros((rows, columns + 1), np.uint8)
    for row in range(rows):
        for column in range(columns):
            system[row, column] = matrix[listeners[row], senders[column]]
    system[0, columns] = 1

    pivots = np.zeros(rows, np.int64)
    for row in range(rows):  # Gauss-Jordan elimination
        pivot = 0
        while pivot < columns and system[row, pivot] == 0:
            pivot += 1
        if pivot == columns:
            return False
        pivots[row] = pivot
        for other in range(rows):
            if other != row:
                factor = PRODUCT[system[other, pivot], INVERSE[system[row, pivot]]]
                add_multiple(system[other], np.int64(factor), system[row])
    for row in range(rows):
        weights[pivots[row]] = PRODUCT[system[row, columns], INVERSE[system[row, pivots[row]]]]
    return True
