"""Short FFTs and phase ramps for use inside kernels, where NumPy's and SciPy's cannot be called."""

from functools import cache

import numpy as np

from phy import simd
from phy.arrays import Complex
from phy.jit import subkernel
from phy.simd import LANES, Vector, load, store

LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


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
def _butterfly(a: Vector, b: Vector, c: Vector, d: Vector) -> tuple[Vector, Vector, Vector, Vector]:
    real, imaginary = simd.split(b - d)
    turned = simd.make_complex(imaginary, 0 - real)
    return (a + c) + (b + d), (a - c) + turned, (a + c) - (b + d), (a - c) - turned


@subkernel
def fft(work: Complex, size: int, table: Complex, target: int) -> None:
    """Write the DFT of `work[:size]` from `work[target]` on, using up `work[: 2 * size]`.

    `size` is a power of two, at least 16. Each lane takes every fourth input through a Stockham
    FFT, and one last radix-4 pass joins the lanes.
    """
    quarter = size >> 2
    source, other = 0, size
    stride = LANES
    while stride <= quarter:
        for group in range(0, quarter, stride):
            w1, w2, w3 = table[np.uint64(group)], table[np.uint64(2 * group)], table[3 * group]
            for offset in range(0, stride, LANES):
                at, to = source + group + offset, other + 4 * group + offset
                a, b = load(work, at), load(work, at + quarter)
                c, d = load(work, at + 2 * quarter), load(work, at + 3 * quarter)
                a, b, c, d = _butterfly(a, b, c, d)
                store(work, to, a)
                store(work, to + stride, b * w1)
                store(work, to + 2 * stride, c * w2)
                store(work, to + 3 * stride, d * w3)
        source, other, stride = other, source, 4 * stride
    if stride < size:
        for at in range(source, source + stride, LANES):
            a, b = load(work, at), load(work, at + stride)
            store(work, at, a + b)
            store(work, at + stride, a - b)
    for k in range(0, quarter, LANES):
        at = source + 4 * k
        rows = load(work, at), load(work, at + 4), load(work, at + 8), load(work, at + 12)
        a, b, c, d = simd.transpose(rows)
        b, c, d = b * load(table, k), c * load(table, size + k), d * load(table, size + quarter + k)
        a, b, c, d = _butterfly(a, b, c, d)
        store(work, target + k, a)
        store(work, target + quarter + k, b)
        store(work, target + 2 * quarter + k, c)
        store(work, target + 3 * quarter + k, d)
