"""802.11n's quasi-cyclic LDPC codes, and a bit-packed encoder.

Code number c has length 648·(1 + c // 4) and rate `CODE_RATES[c % 4]`. Its parity-check matrix is
a grid of `Z[c]` × `Z[c]` blocks: a row of them is a layer, and each block that is not zero an edge.
Bits are packed least significant first.
"""

import numpy as np
from numba import types

from phy.arrays import Bytes, Indices
from phy.coding.prototypes import PROTOTYPES
from phy.kernels import simd
from phy.kernels.jit import subkernel

COLUMNS = 24
MAX_EDGES = 88
CODEWORD_ROOM = 272
"""Bytes that hold a packed codeword, and the widest load or store at its end."""
_load_bits = simd.loader(types.Integer("int128"), 1)


def _edge_tables() -> tuple[Indices, Indices, Indices, Indices]:
    """Layers [code], each layer's first edge [code, layer], and columns and shifts [code, edge]."""
    layer_counts = np.zeros(len(PROTOTYPES), np.uint8)
    first_edges = np.zeros((len(PROTOTYPES), COLUMNS // 2 + 1), np.uint8)
    columns, shifts = np.zeros((2, len(PROTOTYPES), MAX_EDGES), np.uint8)
    for code, text in enumerate(PROTOTYPES.values()):
        rows = [line.split() for line in text.strip().splitlines()]
        edges = []
        for layer, row in enumerate(rows):
            edges += [(column, int(shift)) for column, shift in enumerate(row) if shift != "-"]
            steps = (len(row) + layer - 1, len(row) + layer)
            edges += [(column, 0) for column in steps if len(row) <= column < COLUMNS]
            first_edges[code, layer + 1] = len(edges)
        layer_counts[code] = len(rows)
        columns[code, : len(edges)], shifts[code, : len(edges)] = zip(*edges, strict=True)
    return layer_counts, first_edges, columns, shifts


LAYER_COUNTS, FIRST_EDGES, EDGE_COLUMNS, EDGE_SHIFTS = _edge_tables()
Z = 27 * (1 + np.arange(len(PROTOTYPES)) // 4)
PARITY_BITS = Z * LAYER_COUNTS
INFORMATION_BITS = Z * COLUMNS - PARITY_BITS


@subkernel
def append_parity(code: int, codeword: Bytes, byte_count: int, scratch: Bytes) -> None:
    """Write the parity bits straight after the first `byte_count` bytes of `codeword`.

    The rest of `codeword` (`CODEWORD_ROOM` bytes) must be zero: those are the shortened bits.
    `scratch` holds 16 bytes for each layer.
    """
    z, layers = Z[code], np.int64(LAYER_COUNTS[code])
    first_parity_column = COLUMNS - layers
    zero = _load_bits(codeword, 0) & 0
    mask = ((zero + 1) << z) - 1

    # The staircase cancels in the sum of all layers, which leaves the first parity column.
    first = zero
    for layer in range(layers):
        syndrome = zero
        edge = np.int64(FIRST_EDGES[code, layer])
        while EDGE_COLUMNS[code, edge] < first_parity_column:
            at, shift = EDGE_COLUMNS[code, edge] * z, np.int64(EDGE_SHIFTS[code, edge])
            column = (_load_bits(codeword, at >> 3) >> (at & 7)) & mask
            syndrome = syndrome ^ (column >> shift) ^ (column << (z - shift))
            edge += 1
        simd.store(scratch, 16 * layer, syndrome & mask)
        scratch[16 * layer + 15] = EDGE_COLUMNS[code, edge] == first_parity_column
        first = first ^ (syndrome & mask)

    column, pending, at = first, zero, 8 * byte_count
    for layer in range(layers):
        pending = pending | (column << (at & 7))
        simd.store(codeword, at >> 3, pending)
        pending = pending >> (((at & 7) + z) & ~7)
        at += z
        if layer == 0:
            column = (first >> 1) | (first << (z - 1))
        elif scratch[16 * layer + 15]:
            column = column ^ first
        column = (column ^ _load_bits(scratch, 16 * layer)) & mask
