"""802.11n's quasi-cyclic LDPC codes: a bit-packed encoder and a layered decoder.

Code number c has length 648·(1 + c // 4) and rate `CODE_RATES[c % 4]`. Bits are packed least
significant first. A log-likelihood ratio (LLR) is positive for a 0, in units of 1 / `LLR_SCALE`.

The decoder is Jones, Vallés, Smith and Villasenor's approximate min*: each check sends the exact
sum-product message to its least reliable bit, and one common magnitude to all the others. It works
on sixteen of a layer's z checks at once, so one codeword decodes as efficiently as many.
"""

import numpy as np
from numba import types

from phy.arrays import Bytes, Indices
from phy.coding.prototypes import PROTOTYPES
from phy.kernels import simd
from phy.kernels.jit import subkernel

COLUMNS = 24
LLR_SCALE = 32
LLR_LIMIT = 2000
LLR_LANES = 16
MAX_ITERATIONS = 40
_PATIENCE = 6
"""Iterations without fewer unsatisfied checks, after which a codeword is given up."""
_PROMISING_SHARE = 0.15
"""But one that has had fewer than this share unsatisfied gets all its iterations."""
_HOPELESS_SHARE = 0.38
"""It is also given up if more than this share of its checks fail in the third iteration."""
# A bit has at most 12 checks, and 4000 + 12 · 2300 fits in int16, so no sum saturates.
_KNOWN_ZERO = 4000
_MESSAGE_LIMIT = 2300
# ln(1 + exp(-x)) is close to max(3.4 - x, 0)² / 16.
_CORRECTION_REACH = round(3.4 * LLR_SCALE)
_CORRECTION_SHIFT = (16 * LLR_SCALE).bit_length() - 1

_MAX_EDGES = 88
_PADDED_Z = 96
# The decoder's state is one int16 array. A column's posteriors are stored twice in a row, so that
# every cyclic shift of them is contiguous.
_COLUMN_STRIDE = 2 * _PADDED_Z
_MESSAGES = COLUMNS * _COLUMN_STRIDE
_SUMMARIES = _MESSAGES + _MAX_EDGES * _PADDED_Z
_ROTATIONS = _SUMMARIES + 3 * _PADDED_Z
_READ_OFFSETS = _ROTATIONS + COLUMNS
_ITERATIONS, _FEWEST, _DEADLINE = (_READ_OFFSETS + _MAX_EDGES + at for at in range(3))
STATE_SIZE = _DEADLINE + 1

load_llrs = simd.loader(types.int16, LLR_LANES)
_load_bits = simd.loader(types.Integer("int128"), 1)
_LANE_NUMBERS = np.arange(_PADDED_Z, dtype=np.int16)


def _edge_tables() -> tuple[Indices, Indices, Indices, Indices]:
    """Layers [code], each layer's first edge [code, layer], and columns and shifts [code, edge]."""
    layer_counts = np.zeros(len(PROTOTYPES), np.uint8)
    first_edges = np.zeros((len(PROTOTYPES), COLUMNS // 2 + 1), np.uint8)
    columns, shifts = np.zeros((2, len(PROTOTYPES), _MAX_EDGES), np.uint8)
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


_LAYER_COUNTS, _FIRST_EDGES, _EDGE_COLUMNS, _EDGE_SHIFTS = _edge_tables()
_Z = 27 * (1 + np.arange(len(PROTOTYPES)) // 4)
PARITY_BITS = _Z * _LAYER_COUNTS
INFORMATION_BITS = _Z * COLUMNS - PARITY_BITS


@subkernel
def append_parity(code: int, codeword: Bytes, byte_count: int, scratch: Bytes) -> None:
    """Write the parity bits straight after the first `byte_count` bytes of `codeword`.

    The rest of `codeword` (272 bytes in all) must be zero: those are the shortened bits.
    `scratch` holds 16 bytes for each layer.
    """
    z, layers = _Z[code], np.int64(_LAYER_COUNTS[code])
    first_parity_column = COLUMNS - layers
    zero = _load_bits(codeword, 0) & 0
    mask = ((zero + 1) << z) - 1

    # The staircase cancels in the sum of all layers, which leaves the first parity column.
    first = zero
    for layer in range(layers):
        syndrome = zero
        edge = np.int64(_FIRST_EDGES[code, layer])
        while _EDGE_COLUMNS[code, edge] < first_parity_column:
            at, shift = _EDGE_COLUMNS[code, edge] * z, np.int64(_EDGE_SHIFTS[code, edge])
            column = (_load_bits(codeword, at >> 3) >> (at & 7)) & mask
            syndrome = syndrome ^ (column >> shift) ^ (column << (z - shift))
            edge += 1
        simd.store(scratch, 16 * layer, syndrome & mask)
        scratch[16 * layer + 15] = _EDGE_COLUMNS[code, edge] == first_parity_column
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


@subkernel
def start_decoding(code: int, llrs: Indices, sent: int, state: Indices) -> None:
    """Set up `state` from the LLRs of `sent` information bits and then the parity bits.

    `llrs` is overwritten, and needs room for a whole codeword and 32 more.
    """
    z, information = _Z[code], INFORMATION_BITS[code]
    zero = load_llrs(llrs, 0) & 0
    for column in range(COLUMNS - 1, -1, -1):
        source = column * z
        if source >= information:
            source -= information - sent
        elif source + z == information:
            for bit in range(sent, information):
                llrs[bit] = _KNOWN_ZERO
        for lane in range((z - 1) & -LLR_LANES, -1, -LLR_LANES):
            values = load_llrs(llrs, source + lane)
            simd.store(state, column * _COLUMN_STRIDE + lane, values)
            simd.store(state, column * _COLUMN_STRIDE + lane + z, values)
        state[_ROTATIONS + column] = 0
    for at in range(_MESSAGES, _SUMMARIES, LLR_LANES):
        simd.store(state, at, zero)
    state[_ITERATIONS], state[_FEWEST] = 0, COLUMNS * z


@subkernel
def _box_plus(a: simd.Vector, b: simd.Vector) -> simd.Vector:
    """The magnitude of the LLR of the XOR of two bits, from the magnitudes of theirs."""
    low, high = simd.minimum(a, b), simd.maximum(a, b)
    near = simd.excess(_CORRECTION_REACH, high - low)
    far = simd.excess(_CORRECTION_REACH, high + low)
    return low - ((near * near - far * far) >> _CORRECTION_SHIFT)


@subkernel
def _update_layers(code: int, state: Indices) -> int:
    """Update every layer once, and return how many checks were unsatisfied when reached."""
    z = _Z[code]
    zero = load_llrs(state, 0) & 0
    unsatisfied = zero
    for layer in range(_LAYER_COUNTS[code]):
        first, last = np.int64(_FIRST_EDGES[code, layer]), np.int64(_FIRST_EDGES[code, layer + 1])
        # A column stays in the rotation of the layer that last wrote it.
        for edge in range(first, last):
            column, shift = _EDGE_COLUMNS[code, edge], np.int64(_EDGE_SHIFTS[code, edge])
            turn = shift - state[_ROTATIONS + column]
            state[_READ_OFFSETS + edge] = column * _COLUMN_STRIDE + (turn + z if turn < 0 else turn)
            state[_ROTATIONS + column] = shift

        for lane in range(0, z, LLR_LANES):
            least = others = zero + _MESSAGE_LIMIT
            signs = parity = zero
            for edge in range(first, last):
                at = _MESSAGES + edge * _PADDED_Z + lane
                posterior = load_llrs(state, state[np.uint64(_READ_OFFSETS + edge)] + lane)
                incoming = posterior - load_llrs(state, at)
                simd.store(state, at, incoming)
                parity, signs = parity ^ posterior, signs ^ incoming
                size = simd.magnitude(incoming)
                others = _box_plus(others, simd.maximum(size, least))
                least = simd.minimum(size, least)
            simd.store(state, _SUMMARIES + lane, least)
            simd.store(state, _SUMMARIES + _PADDED_Z + lane, others)
            simd.store(state, _SUMMARIES + 2 * _PADDED_Z + lane, signs)
            in_use = load_llrs(_LANE_NUMBERS, lane) - z
            unsatisfied = unsatisfied - ((parity & in_use) >> 15)

        # Downwards, so that the second copy overwrites the first one's padding.
        for lane in range((z - 1) & -LLR_LANES, -1, -LLR_LANES):
            least = load_llrs(state, _SUMMARIES + lane)
            others = load_llrs(state, _SUMMARIES + _PADDED_Z + lane)
            signs = load_llrs(state, _SUMMARIES + 2 * _PADDED_Z + lane)
            everyone = _box_plus(others, least)
            for edge in range(first, last):
                at = _MESSAGES + edge * _PADDED_Z + lane
                incoming = load_llrs(state, at)
                size = simd.where_equal(simd.magnitude(incoming), least, others, everyone)
                negative = (incoming ^ signs) >> 15
                outgoing = (size ^ negative) - negative
                simd.store(state, at, outgoing)
                target = _EDGE_COLUMNS[code, np.uint64(edge)] * _COLUMN_STRIDE + lane
                simd.store(state, target, incoming + outgoing)
                simd.store(state, target + z, incoming + outgoing)
    return simd.total(unsatisfied)


@subkernel
def _read_information(code: int, state: Indices, llrs: Indices) -> None:
    """Copy the information bits' posteriors to the front of `llrs`."""
    z = _Z[code]
    for column in range(COLUMNS - np.int64(_LAYER_COUNTS[code])):
        source = column * _COLUMN_STRIDE + z - state[_ROTATIONS + column]
        for lane in range(0, z, LLR_LANES):
            simd.store(llrs, column * z + lane, load_llrs(state, source + lane))


@subkernel
def iterate(code: int, state: Indices, llrs: Indices) -> bool:
    """Do one iteration, leaving the information bits' LLRs at the front of `llrs`.

    Returns whether another one is worth trying, should those bits still be wrong.
    """
    unsatisfied = _update_layers(code, state)
    _read_information(code, state, llrs)
    state[_ITERATIONS] += 1
    done = state[_ITERATIONS]
    if unsatisfied < state[_FEWEST]:
        promising = unsatisfied < _PROMISING_SHARE * PARITY_BITS[code]
        state[_FEWEST] = unsatisfied
        state[_DEADLINE] = MAX_ITERATIONS if promising else min(done + _PATIENCE, MAX_ITERATIONS)
    hopeless = done == 3 and unsatisfied > _HOPELESS_SHARE * PARITY_BITS[code]
    return done < state[_DEADLINE] and not hopeless
