"""Gray-mapped square QAM with unit mean power.

A symbol's first half of the bits picks the real level and its second half the imaginary one; BPSK
is real. On each axis the first bit is the sign (0 for positive), and the next is 0 for the inner
half of the levels. These are 802.11's constellations with every bit complemented.
"""

import numpy as np
from numba import types

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.coding.ldpc import LLR_LANES, LLR_LIMIT, LLR_SCALE
from phy.kernels import simd
from phy.kernels.jit import subkernel

_MAX_SNR = 1e7
_LABELS = 4096
_load_word = simd.loader(types.int64, 1)
_load_axes = simd.loader(types.float32, LLR_LANES)
_load_half = simd.loader(types.float32, LLR_LANES // 2)
_load_symbols = simd.loader(types.complex64, LLR_LANES)

HALF_SPACING = np.array(
    [1.0 if bits < 2 else (1.5 / (2**bits - 1)) ** 0.5 for bits in range(13)], np.float32
)
"""Half the distance between neighbouring points, by bits per symbol."""


def _levels(labels: Indices, bits: int) -> Indices:
    """The odd whole numbers that the low `bits` bits of `labels` stand for."""
    level = np.zeros_like(labels)
    for bit in reversed(range(bits)):
        level = (1 - 2 * (labels >> bit & 1)) * (2 ** (bits - 1 - bit) - level)
    return level


def _constellations() -> Complex:
    labels = np.arange(_LABELS)
    points = np.zeros((13, _LABELS), np.complex64)
    points[1] = _levels(labels, 1)
    for axis_bits in range(1, 7):
        levels = _levels(labels, axis_bits) + 1j * _levels(labels >> axis_bits, axis_bits)
        points[2 * axis_bits] = levels * HALF_SPACING[2 * axis_bits]
    return points


CONSTELLATIONS = _constellations()
"""[bits per symbol, label], where a label's least significant bit is the first one sent."""
_POINT_WORDS = CONSTELLATIONS.view(np.int64)


@subkernel
def map_bits(packed: Bytes, bits: int, symbols: Complex, first: int, count: int) -> None:
    """Write `count` symbols from `symbols[first]` on. `packed` has 8 bytes to spare."""
    table, mask = _LABELS * bits, (1 << bits) - 1
    whole = count & ~3
    for symbol in range(0, whole, 4):
        at = symbol * bits
        word = simd.total(_load_word(packed, at >> 3)) >> (at & 7)
        for lane in range(4):
            point = _load_word(_POINT_WORDS, table + ((word >> (lane * bits)) & mask))
            simd.store(symbols, first + symbol + lane, point)
    for symbol in range(whole, count):
        at = symbol * bits
        label = (simd.total(_load_word(packed, at >> 3)) >> (at & 7)) & mask
        simd.store(symbols, first + symbol, _load_word(_POINT_WORDS, table + label))


@subkernel
def _quantise(llr: simd.Vector) -> simd.Vector:
    return simd.to_int16(simd.maximum(simd.minimum(llr, LLR_LIMIT), -LLR_LIMIT))


@subkernel
def _fold(level: simd.Vector, gain: simd.Vector, middle: int) -> tuple[simd.Vector, simd.Vector]:
    """The max-log LLR of a level's sign, and the same problem with half as many levels."""
    size = simd.magnitude(level)
    return _quantise(level * gain * simd.maximum(size * 0.25 + 0.5, 1)), middle - size


@subkernel
def demap(symbols: Complex, snr: Floats, first: int, count: int, bits: int, llrs: Indices) -> None:
    """Write the LLRs of `count` symbols, at least 16, from `symbols[first]` on."""
    spacing = HALF_SPACING[bits]
    scale = 4 * LLR_SCALE * spacing * spacing
    step = LLR_LANES if bits == 1 else LLR_LANES // 2
    for unclipped in range(0, count, step):
        symbol = min(unclipped, count - step)
        source, at = first + symbol, symbol * bits
        if bits == 1:
            real, _ = simd.split(_load_symbols(symbols, source))
            gain = simd.minimum(_load_axes(snr, source), _MAX_SNR) * scale
            simd.store(llrs, at, _quantise(real * gain))
            continue
        gain = simd.doubled(simd.minimum(_load_half(snr, source), _MAX_SNR) * scale)
        level = _load_axes(symbols, source) * (1 / spacing)
        if bits == 2:
            simd.store(llrs, at, _quantise(level * gain))
            continue
        a, level = _fold(level, gain, 1 << (bits // 2 - 1))
        if bits == 4:
            simd.store(llrs, at, (a, _quantise(level * gain)))
            continue
        b, level = _fold(level, gain, 1 << (bits // 2 - 2))
        if bits == 6:
            simd.store(llrs, at, (a, b, _quantise(level * gain)))
            continue
        c, level = _fold(level, gain, 1 << (bits // 2 - 3))
        if bits == 8:
            simd.store(llrs, at, (a, b, c, _quantise(level * gain)))
            continue
        d, level = _fold(level, gain, 1 << (bits // 2 - 4))
        if bits == 10:
            simd.store(llrs, at, (a, b, c, d, _quantise(level * gain)))
            continue
        e, level = _fold(level, gain, 2)
        simd.store(llrs, at, (a, b, c, d, e, _quantise(level * gain)))
