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
_load_word = simd.loader(types.int64, 1)
_load_axes = simd.loader(types.float32, LLR_LANES)
_load_half = simd.loader(types.float32, LLR_LANES // 2)
_load_symbols = simd.loader(types.complex64, LLR_LANES)

HALF_SPACING = np.array(
    [1.0 if bits < 2 else (1.5 / (2**bits - 1)) ** 0.5 for bits in range(9)], np.float32
)
"""Half the distance between neighbouring points, by bits per symbol."""


def _levels(labels: Indices, bits: int) -> Indices:
    """The odd whole numbers that the low `bits` bits of `labels` stand for."""
    level = np.zeros_like(labels)
    for bit in reversed(range(bits)):
        level = (1 - 2 * (labels >> bit & 1)) * (2 ** (bits - 1 - bit) - level)
    return level


def _constellations() -> Complex:
    labels = np.arange(256)
    points = np.zeros((9, 256), np.complex64)
    points[1] = _levels(labels, 1)
    for axis_bits in range(1, 5):
        levels = _levels(labels, axis_bits) + 1j * _levels(labels >> axis_bits, axis_bits)
        points[2 * axis_bits] = levels * HALF_SPACING[2 * axis_bits]
    return points


CONSTELLATIONS = _constellations()
"""[bits per symbol, label], where a label's least significant bit is the first one sent."""
_POINT_WORDS = CONSTELLATIONS.view(np.int64)


@subkernel
def map_bits(packed: Bytes, bits: int, symbols: Complex, first: int, count: int) -> None:
    """Write `count` symbols from `symbols[first]` on. `packed` has 8 bytes to spare."""
    table = 256 * bits
    whole = count & ~3
    for symbol in range(0, whole, 4):
        at = symbol * bits
        word = simd.total(_load_word(packed, at >> 3)) >> (at & 7)
        for lane in range(4):
            point = _load_word(_POINT_WORDS, table + ((word >> (lane * bits)) & 255))
            simd.store(symbols, first + symbol + lane, point)
    for symbol in range(whole, count):
        at = symbol * bits
        label = (simd.total(_load_word(packed, at >> 3)) >> (at & 7)) & 255
        simd.store(symbols, first + symbol, _load_word(_POINT_WORDS, table + label))


@subkernel
def _quantise(llr: simd.Vector) -> simd.Vector:
    return simd.to_int16(simd.maximum(simd.minimum(llr, LLR_LIMIT), -LLR_LIMIT))


@subkernel
def _sign_llr(level: simd.Vector, gain: simd.Vector) -> simd.Vector:
    """The max-log LLR of the sign of one of four or more levels; exact up to ±4."""
    return _quantise((level + level - simd.maximum(simd.minimum(level, 2), -2)) * gain)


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
        # Folding an axis about zero leaves the same problem with half as many levels.
        sign = _sign_llr(level, gain)
        level = (1 << (bits // 2 - 1)) - simd.magnitude(level)
        if bits == 4:
            simd.store(llrs, at, (sign, _quantise(level * gain)))
            continue
        second = _sign_llr(level, gain)
        level = (1 << (bits // 2 - 2)) - simd.magnitude(level)
        if bits == 6:
            simd.store(llrs, at, (sign, second, _quantise(level * gain)))
            continue
        last = _quantise((2 - simd.magnitude(level)) * gain)
        simd.store(llrs, at, (sign, second, _sign_llr(level, gain), last))
