"""A layered LDPC decoder in 8-bit integers, which gives the same bits on every CPU.

A log-likelihood ratio (LLR) is positive for a 0, in units of 1 / `LLR_SCALE`. Each check combines
its three least reliable bits by the sum-product rule and ignores the rest, which is close to exact
at the cost of min-sum. Eighty of a layer's checks are updated at once, as a wide and a narrow
vector, so one codeword decodes as efficiently as many. Shorter codes fill those lanes with repeats.
The longest have 81 checks a layer, and in each iteration a different one sits out.
"""

import numpy as np
from numba import types

from phy.arrays import Indices
from phy.coding.ldpc import (
    COLUMNS,
    EDGE_COLUMNS,
    EDGE_SHIFTS,
    FIRST_EDGES,
    INFORMATION_BITS,
    LAYER_COUNTS,
    MAX_EDGES,
    PARITY_BITS,
    Z,
)
from phy.kernels import simd
from phy.kernels.jit import inlined_subkernel, subkernel
from phy.kernels.simd import Vector, excess, load_like, store
from phy.kernels.simd import saturated_difference as less
from phy.kernels.simd import unsigned_maximum as larger
from phy.kernels.simd import unsigned_minimum as smaller

LLR_SCALE = 4
LLR_LIMIT = 63
LLR_ROOM = COLUMNS * 81 + 128
MAX_ITERATIONS = 40
_KNOWN_ZERO = 127
_MESSAGE_LIMIT, _EARLY_ITERATIONS = 36, 24
"""Early on, the limit is less by the number of layers.

Large messages wear down the saturated posteriors of bits with many checks, which loses blocks in
deep fading. Later they are needed to free the last few wrong bits.
"""
_CORRECTION_REACH = 13
"""ln(1 + exp(-x)) is close to max(3.25 - x, 0) / 4."""

_DOUBT = 4
"""A check is in doubt if it is unsatisfied, or its strongest message is under this."""
_FEW_DOUBTS = 2
"""With no more than this in one layer, the information bits may well be right."""
_PATIENCE = 10
"""Iterations without fewer doubts, after which a codeword is given up."""
_PROMISING_SHARE = 0.6
"""But one that has had fewer than this share of its checks in doubt gets all its iterations."""
_HOPELESS_SHARE = 0.96
"""It is also given up if more than this share are in doubt in the third iteration."""
_SURE, _EASY_SHORTFALL = 6 * LLR_SCALE, 4 * LLR_SCALE
"""Where decoding begins to fail, LLRs fall short of 6 by 4 to 6.5 in all for each parity bit."""

_WIDE, _LANES, _ROW = 64, 80, 96
load_wide = simd.loader(types.int8, _WIDE)
_load_narrow = simd.loader(types.int8, _LANES - _WIDE)
_load_third = simd.loader(types.int8, _ROW // 3)

# `state` is int8[STATE_SIZE]. A column's posteriors repeat, so that every cyclic shift of them is
# contiguous, and stay in the rotation of the layer that last wrote them.
_COLUMN_STRIDE = 256
_MESSAGES = COLUMNS * _COLUMN_STRIDE
_ZEROS = _MESSAGES + MAX_EDGES * _ROW
STATE_SIZE = _ZEROS + _ROW
# `progress` is int64[PROGRESS_SIZE], and begins with each column's rotation.
_ITERATION, _LAYER, _DOUBTS, _FEWEST, _DEADLINE, _LIMIT = range(COLUMNS, COLUMNS + 6)
PROGRESS_SIZE = _LIMIT + 1

type Messages = tuple[Vector, Vector]
"""The wide and the narrow part of an edge's."""
type Weakest = tuple[Vector, Vector, Vector, Vector]
"""Each check's three least magnitudes, and the XOR of its signs."""
type Replies = tuple[Vector, Vector, Vector]
"""Each check's least magnitude, its message to that bit, and its message to the others."""


def _read_table() -> Indices:
    """Where each edge finds its posteriors: [code, first or later iteration, edge], flattened."""
    reads = np.zeros((len(Z), 2, MAX_EDGES), np.uint16)
    for code, z in enumerate(Z.tolist()):
        columns, shifts = EDGE_COLUMNS[code].tolist(), EDGE_SHIFTS[code].tolist()
        rotations = [0] * COLUMNS
        for iteration, edge in np.ndindex(2, FIRST_EDGES[code, LAYER_COUNTS[code]]):
            column, rotation = columns[edge], shifts[edge] + iteration * (z > _LANES)
            turn, rotations[column] = (rotation - rotations[column]) % z, rotation
            reads[code, iteration, edge] = column * _COLUMN_STRIDE + turn
    return reads.ravel()


_READS = _read_table()


@subkernel
def looks_clean(llrs: Indices) -> bool:
    """Whether decoding may be needless, by the first 128 LLRs, which every block has."""
    least = smaller(simd.magnitude(load_wide(llrs, 0)), simd.magnitude(load_wide(llrs, _WIDE)))
    return simd.total((least - _DOUBT) >> 7) == 0


@subkernel
def too_sure_to_fail(code: int, llrs: Indices, sent: int) -> bool:
    """Whether honest LLRs as strong as these would have been decoded."""
    shortfall = 0
    for bit in range(sent + PARITY_BITS[code]):
        shortfall += max(_SURE - abs(int(llrs[np.uint64(bit)])), 0)
    return shortfall < _EASY_SHORTFALL * PARITY_BITS[code]


@subkernel
def _copy_row(source: Indices, start: int, target: Indices, at: int) -> None:
    for third in range(0, _ROW, _ROW // 3):
        store(target, at + third, _load_third(source, start + third))


@subkernel
def start(
    code: int, llrs: Indices, sent: int, iterations: int, state: Indices, progress: Indices
) -> None:
    """Begin with the LLRs of `sent` information bits and then the parity bits.

    `llrs` is int8[LLR_ROOM], and is overwritten.
    """
    z, information = Z[code], INFORMATION_BITS[code]
    zero = _load_narrow(llrs, 0) & 0
    for column in range(COLUMNS):
        progress[column] = 0
    for column in range(information // z, COLUMNS):
        _copy_row(llrs, column * z - information + sent, state, _MESSAGES + column * _ROW)
    for bit in range(sent, information, _LANES - _WIDE):
        store(llrs, bit, zero + _KNOWN_ZERO)
    for column in range(COLUMNS):
        for copy in range(column * _COLUMN_STRIDE, column * _COLUMN_STRIDE + z + _LANES, z):
            if column * z < information:
                _copy_row(llrs, column * z, state, copy)
            else:
                _copy_row(state, _MESSAGES + column * _ROW, state, copy)
    for at in range(_ZEROS, STATE_SIZE, _LANES - _WIDE):
        store(state, at, zero)
    progress[_ITERATION] = progress[_LAYER] = progress[_DOUBTS] = 0
    progress[_FEWEST], progress[_LIMIT] = COLUMNS * _WIDE, iterations


@inlined_subkernel
def _hear(state: Indices, edge: int, reads: int, moved: int) -> Messages:
    """Store and return an edge's messages, which are its bits' posteriors less our last replies.

    The checks have `moved` by 0 or 1 places since those replies; -1 means that there are none yet.
    """
    posteriors, at = np.int64(_READS[np.uint64(reads + edge)]), _MESSAGES + edge * _ROW
    replies = at + moved if moved >= 0 else _ZEROS
    # The check that sits out moves from the first place to the last, and its bit goes with it.
    idle_reply = state[np.uint64(at)] if moved > 0 else 0
    idle_posterior = state[np.uint64(posteriors + _LANES)]
    wide = less(load_wide(state, posteriors), load_wide(state, replies))
    narrow = less(_load_narrow(state, posteriors + _WIDE), _load_narrow(state, replies + _WIDE))
    store(state, at, wide)
    store(state, at + _WIDE, narrow)
    state[np.uint64(at + _LANES)] = idle_reply
    state[np.uint64((posteriors & -_COLUMN_STRIDE) + _LANES)] = idle_posterior
    return wide, narrow


@subkernel
def _pair(one: Vector, other: Vector) -> Weakest:
    a, b = simd.magnitude(one), simd.magnitude(other)
    return smaller(a, b), larger(a, b), a | -1, one ^ other


@subkernel
def _merge(weakest: Weakest, one: Vector, other: Vector) -> Weakest:
    """Take in two more messages, which needs fewer comparisons than one at a time."""
    first, second, third, signs = weakest
    low, high, _, both = _pair(one, other)
    x, y = larger(first, low), smaller(second, high)
    return smaller(first, low), smaller(x, y), smaller(third, larger(x, y)), signs ^ both


@subkernel
def _correction(low: Vector, high: Vector) -> Vector:
    """How far the LLR of the XOR of two bits falls below the lesser of their magnitudes."""
    return excess(_CORRECTION_REACH, high - low) >> 2


@subkernel
def _replies(weakest: Weakest, limit: int) -> Replies:
    first, second, third, signs = weakest
    others = smaller(excess(second, _correction(second, third)), limit)
    low, high = smaller(first, others), larger(first, others)
    # Without the cap, the many weak bits of a dense constellation would silence their checks.
    everyone = low - smaller(_correction(low, high), low >> 1)
    return first, simd.with_sign(others, signs), simd.with_sign(everyone, signs)


@subkernel
def _reply(state: Indices, at: int, posteriors: int, z: int, replies: Replies) -> None:
    least, to_weakest, to_others = replies
    incoming = load_like(state, at, least)
    chosen = simd.where_equal(simd.magnitude(incoming), least, to_weakest, to_others)
    outgoing = simd.with_sign(chosen, incoming)
    store(state, at, outgoing)
    posterior = simd.saturated_sum(incoming, outgoing)
    store(state, posteriors, posterior)
    store(state, posteriors + z, posterior)


@subkernel
def _update_layer(code: int, layer: int, state: Indices, progress: Indices) -> int:
    """Return how many of the first `_WIDE` checks were in doubt."""
    z = Z[code]
    first, last = np.int64(FIRST_EDGES[code, layer]), np.int64(FIRST_EDGES[code, layer + 1])
    done = progress[_ITERATION]
    turns, reads = done if z > _LANES else 0, (2 * code + (done > 0)) * MAX_EDGES
    moved = min(turns, 1) if done else -1
    a, b = _hear(state, first, reads, moved), _hear(state, first + 1, reads, moved)
    wide, narrow = _pair(a[0], b[0]), _pair(a[1], b[1])
    for edge in range(first + 2, last - 1, 2):
        a, b = _hear(state, edge, reads, moved), _hear(state, edge + 1, reads, moved)
        wide, narrow = _merge(wide, a[0], b[0]), _merge(narrow, a[1], b[1])
    if (last - first) & 1:
        a = _hear(state, last - 1, reads, moved)
        wide = _merge(wide, a[0], simd.broadcast(_KNOWN_ZERO, a[0]))
        narrow = _merge(narrow, a[1], simd.broadcast(_KNOWN_ZERO, a[1]))

    limit = _MESSAGE_LIMIT - (np.int64(LAYER_COUNTS[code]) if done < _EARLY_ITERATIONS else 0)
    wide_replies, narrow_replies = _replies(wide, limit), _replies(narrow, limit)
    for edge in range(first, last):
        at = _MESSAGES + edge * _ROW
        column = EDGE_COLUMNS[np.uint64(code), np.uint64(edge)]
        progress[column] = EDGE_SHIFTS[np.uint64(code), np.uint64(edge)] + turns
        posteriors = column * _COLUMN_STRIDE
        # In this order a short code's second copy lands on top of the first one's repeats.
        _reply(state, at + _WIDE, posteriors + _WIDE, z, narrow_replies)
        _reply(state, at, posteriors, z, wide_replies)
    return -simd.total((wide_replies[1] - _DOUBT) >> 7)


@subkernel
def _finish_iteration(code: int, progress: Indices) -> bool:
    """Return whether another is worth trying."""
    doubts, checks = progress[_DOUBTS], _WIDE * np.int64(LAYER_COUNTS[code])
    done = progress[_ITERATION] + 1
    progress[_ITERATION], progress[_LAYER], progress[_DOUBTS] = done, 0, 0
    if doubts < progress[_FEWEST]:
        patience = MAX_ITERATIONS if doubts < _PROMISING_SHARE * checks else _PATIENCE
        progress[_FEWEST], progress[_DEADLINE] = (
            doubts,
            min(done + (patience if doubts else 2), progress[_LIMIT]),
        )
    return done < progress[_DEADLINE] and not (done == 3 and doubts > _HOPELESS_SHARE * checks)


@subkernel
def advance(code: int, state: Indices, progress: Indices, llrs: Indices) -> bool:
    """Decode until the information bits may be right, and leave their LLRs at the front of `llrs`.

    Returns whether to go on, should those bits still be wrong.
    """
    z, layers = Z[code], np.int64(LAYER_COUNTS[code])
    hopeful, updates, doubts = True, 0, _WIDE
    # Looking at the bits costs about a quarter of an iteration, so do at least that much.
    while hopeful and (doubts > _FEW_DOUBTS or 4 * updates < layers):
        doubts = _update_layer(code, progress[_LAYER], state, progress)
        updates += 1
        progress[_DOUBTS] += doubts
        progress[_LAYER] += 1
        if progress[_LAYER] == layers:
            hopeful = _finish_iteration(code, progress)
    for column in range(COLUMNS - layers):
        turn = -progress[column]  # modulo z, without dividing
        turn += z if turn < 0 else 0
        turn += z if turn < 0 else 0
        _copy_row(state, column * _COLUMN_STRIDE + turn, llrs, column * z)
    return hopeful
