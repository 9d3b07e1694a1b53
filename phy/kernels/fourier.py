"""Short FFTs and phase ramps for use inside kernels, where NumPy's and SciPy's cannot be called."""

from functools import cache

import numpy as np
from numba import types

from phy.arrays import Complex
from phy.kernels import simd
from phy.kernels.jit import subkernel
from phy.kernels.simd import LANES, Vector, load, store

LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
type Four = tuple[Vector, Vector, Vector, Vector]
_load_floats = simd.loader(types.float32, LANES)


@cache
def twiddles(size: int) -> Complex:
    """The table that `fft` needs: Wᵏ for k < size, then W²ᵏ and W³ᵏ for k < size / 4."""
    quarter = np.arange(size // 4)
    exponents = np.r_[np.arange(size), 2 * quarter, 3 * quarter]
    return np.exp(-2j * np.pi * exponents / size).astype(np.complex64)


@subkernel
def phasor(turns: Vector) -> Vector:
    """exp(2πj·turns), to within 1e-6."""
    # Taylor series for half the angle, which lies within ±π/2, and then the square.
    x = (turns - simd.nearest(turns)) * np.pi
    u = x * x
    sine = x * (1 + u * (-1 / 6 + u * (1 / 120 + u * (-1 / 5040 + u * (1 / 362880 - u * 2.47e-8)))))
    cosine = 1 + u * (-1 / 2 + u * (1 / 24 + u * (-1 / 720 + u * (1 / 40320 - u * 2.705e-7))))
    return simd.make_complex(cosine * cosine - sine * sine, 2 * sine * cosine)


@subkernel
def ramp(turns: float, step: float) -> tuple[Vector, Vector]:
    """exp(2πj(turns + step·lane)), and the factor that moves it on by one vector."""
    lanes = load(LANE_NUMBERS, 0)
    first = phasor(lanes * step + (turns - np.rint(turns)))
    return first, phasor(simd.broadcast(LANES * step, lanes))


@subkernel
def _butterfly(a: Vector, b: Vector, c: Vector, d: Vector) -> Four:
    real, imaginary = simd.split(b - d)
    turned = simd.make_complex(imaginary, 0 - real)
    return (a + c) + (b + d), (a - c) + turned, (a + c) - (b + d), (a - c) - turned


@subkernel
def _get(work: Complex, at: int) -> Vector:
    """Between passes a vector is kept as four real parts and four imaginary ones: no shuffling."""
    return simd.make_complex(_load_floats(work, at), _load_floats(work, at + LANES // 2))


@subkernel
def _put(work: Complex, at: int, value: Vector) -> None:
    real, imaginary = simd.split(value)
    store(work, at, real)
    store(work, at + LANES // 2, imaginary)


@subkernel
def _get_four(work: Complex, at: int, stride: int) -> Four:
    a, b = _get(work, at), _get(work, at + stride)
    return a, b, _get(work, at + 2 * stride), _get(work, at + 3 * stride)


@subkernel
def _put_twiddled(work: Complex, at: int, stride: int, four: Four, table: Complex, k: int) -> None:
    w1, w2, w3 = table[np.uint64(k)], table[np.uint64(2 * k)], table[np.uint64(3 * k)]
    _put(work, at, four[0])
    _put(work, at + stride, four[1] * w1)
    _put(work, at + 2 * stride, four[2] * w2)
    _put(work, at + 3 * stride, four[3] * w3)


@subkernel
def fft(work: Complex, size: int, table: Complex, target: int) -> None:
    """Write the DFT of `work[:size]` from `work[target]` on, using up `work[: 2 * size]`.

    `size` is a power of two, at least 64. Each lane takes every fourth input through a Stockham
    FFT, and one last radix-4 pass joins the lanes.
    """
    quarter = size >> 2
    for at in range(0, quarter, LANES):
        a, b = load(work, at), load(work, at + quarter)
        c, d = load(work, at + 2 * quarter), load(work, at + 3 * quarter)
        _put_twiddled(work, size + 4 * at, LANES, _butterfly(a, b, c, d), table, at)
    source, other, stride = size, 0, 4 * LANES
    while stride < quarter:
        for at in range(0, quarter, LANES):
            group = at & -stride
            outputs = _butterfly(*_get_four(work, source + at, quarter))
            _put_twiddled(work, other + at + 3 * group, stride, outputs, table, group)
        source, other, stride = other, source, 4 * stride
    # The lanes' last pass needs no twiddles, and so works in place.
    if stride == quarter:
        for at in range(source, source + stride, LANES):
            a, b, c, d = _butterfly(*_get_four(work, at, stride))
            _put(work, at, a)
            _put(work, at + stride, b)
            _put(work, at + 2 * stride, c)
            _put(work, at + 3 * stride, d)
    else:
        for at in range(source, source + stride, LANES):
            a, b = _get(work, at), _get(work, at + stride)
            _put(work, at, a + b)
            _put(work, at + stride, a - b)
    for k in range(0, quarter, LANES):
        rows = _get_four(work, source + 4 * k, LANES)
        a, b, c, d = simd.transpose(rows)
        b, c, d = b * load(table, k), c * load(table, size + k), d * load(table, size + quarter + k)
        a, b, c, d = _butterfly(a, b, c, d)
        store(work, target + k, a)
        store(work, target + quarter + k, b)
        store(work, target + 2 * quarter + k, c)
        store(work, target + 3 * quarter + k, d)
