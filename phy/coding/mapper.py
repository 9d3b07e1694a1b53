"""Kernels between packed bits, `qam`'s symbols and the decoder's 8-bit LLRs."""

import numpy as np
from numba import types

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.coding.decoder import LLR_LIMIT, LLR_SCALE
from phy.coding.mcs import MODULATIONS
from phy.coding.qam import constellation, half_spacing
from phy.kernels import simd
from phy.kernels.jit import exact_subkernel, subkernel
from phy.kernels.simd import Vector, store

_MAX_SNR = 1e7
_AXES = 16
_load_word = simd.loader(types.int64, 1)
_load_axes = simd.loader(types.float32, _AXES)
_load_half = simd.loader(types.float32, _AXES // 2)
_load_symbols = simd.loader(types.complex64, _AXES)


def _tables() -> tuple[Floats, Indices]:
    """Half the spacing [bits per symbol], and the points as words [2 ** bits + label]."""
    most = max(MODULATIONS.values())
    spacings, points = np.ones(most + 1, np.float32), np.zeros(2 << most, np.complex64)
    for bits in MODULATIONS.values():
        spacings[bits], points[1 << bits : 2 << bits] = half_spacing(bits), constellation(bits)
    return spacings, points.view(np.int64)


_HALF_SPACINGS, _POINTS = _tables()


@subkernel
def map_packed(packed: Bytes, bits: int, symbols: Complex, first: int, count: int) -> None:
    """Write `count` symbols from `symbols[first]` on. `packed` has 8 bytes to spare."""
    table = 1 << bits
    whole = count & ~3
    for symbol in range(0, whole, 4):
        at = symbol * bits
        word = simd.total(_load_word(packed, at >> 3)) >> (at & 7)
        for lane in range(4):
            label = (word >> (lane * bits)) & (table - 1)
            store(symbols, first + symbol + lane, _load_word(_POINTS, table + label))
    for symbol in range(whole, count):
        at = symbol * bits
        label = (simd.total(_load_word(packed, at >> 3)) >> (at & 7)) & (table - 1)
        store(symbols, first + symbol, _load_word(_POINTS, table + label))


@exact_subkernel
def _quantise(llr: Vector) -> Vector:
    return simd.to_int8(simd.maximum(simd.minimum(llr, LLR_LIMIT), -LLR_LIMIT))


@exact_subkernel
def _fold(level: Vector, gain: Vector, middle: int) -> tuple[Vector, Vector]:
    """The LLR of a level's sign, and the same problem with half as many levels.

    The max-log LLR is a chain of straight lines, and this is the parabola through their ends.
    """
    size = simd.magnitude(level)
    return _quantise(level * (gain * 0.25) * simd.maximum(size + 2, 4)), middle - size


@exact_subkernel
def demap(
    symbols: Complex, snr: Floats, trust: float, first: int, count: int, bits: int, llrs: Indices
) -> None:
    """Write the LLRs of `count` symbols, at least 16, from `symbols[first]` on, times `trust`."""
    spacing = _HALF_SPACINGS[bits]
    scale = 4 * LLR_SCALE * trust * spacing * spacing
    step = _AXES if bits == 1 else _AXES // 2
    for unclipped in range(0, count, step):
        symbol = min(unclipped, count - step)
        source, at = first + symbol, symbol * bits
        if bits == 1:
            real, _ = simd.split(_load_symbols(symbols, source))
            gain = simd.minimum(_load_axes(snr, source), _MAX_SNR) * scale
            store(llrs, at, _quantise(real * gain))
            continue
        capped, axes = simd.minimum(_load_half(snr, source), _MAX_SNR), _load_axes(symbols, source)
        if bits == 2:
            store(llrs, at, _quantise(axes * simd.doubled(capped * (scale / spacing))))
            continue
        gain, level = simd.doubled(capped * scale), axes * (1 / spacing)
        a, level = _fold(level, gain, 1 << (bits // 2 - 1))
        if bits == 4:
            store(llrs, at, (a, _quantise(level * gain)))
            continue
        b, level = _fold(level, gain, 1 << (bits // 2 - 2))
        if bits == 6:
            store(llrs, at, (a, b, _quantise(level * gain)))
            continue
        c, level = _fold(level, gain, 1 << (bits // 2 - 3))
        if bits == 8:
            store(llrs, at, (a, b, c, _quantise(level * gain)))
            continue
        d, level = _fold(level, gain, 1 << (bits // 2 - 4))
        if bits == 10:
            store(llrs, at, (a, b, c, d, _quantise(level * gain)))
            continue
        e, level = _fold(level, gain, 2)
        store(llrs, at, (a, b, c, d, e, _quantise(level * gain)))
