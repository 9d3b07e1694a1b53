"""Gray-mapped square QAM with unit mean power.

A symbol's first half of the bits picks the real level and its second half the imaginary one; BPSK
is real. On each axis the first bit is the sign (0 for positive), and the next is 0 for the inner
half of the levels. These are 802.11's constellations with every bit complemented.
"""

from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.coding.mcs import MODULATIONS
from phy.errors import BadInput

_PIECE_VALUES = 1 << 14


def half_spacing(bits_per_symbol: int) -> float:
    """Half the distance between neighbouring points."""
    if bits_per_symbol not in MODULATIONS.values():
        known = ", ".join(map(str, MODULATIONS.values()))
        raise BadInput(f"bits_per_symbol must be one of {known}, not {bits_per_symbol!r}")
    return 1.0 if bits_per_symbol == 1 else (1.5 / (2**bits_per_symbol - 1)) ** 0.5


def _levels(labels: Indices, bits: int) -> Indices:
    """The odd whole numbers that the low `bits` bits of `labels` stand for."""
    level = np.zeros_like(labels)
    for bit in reversed(range(bits)):
        level = (1 - 2 * (labels >> bit & 1)) * (2 ** (bits - 1 - bit) - level)
    return level


@cache
def constellation(bits_per_symbol: int) -> Complex:
    """complex64[label], where a label's least significant bit is the first one sent.

    >>> (constellation(2) * 2**0.5).round().tolist()
    [(1+1j), (-1+1j), (1-1j), (-1-1j)]
    """
    spacing = np.float32(half_spacing(bits_per_symbol))
    labels, real_bits = np.arange(2**bits_per_symbol), (bits_per_symbol + 1) // 2
    levels = _levels(labels, real_bits) + 1j * _levels(labels >> real_bits, bits_per_symbol // 2)
    points = (levels * spacing).astype(np.complex64)
    points.flags.writeable = False
    return points


def as_bits(bits: ArrayLike) -> Bytes:
    """uint8 with at least one axis, from 0s and 1s of any type."""
    values = np.atleast_1d(bits)
    if not ((values == 0) | (values == 1)).all():
        raise BadInput("bits must be 0 or 1; np.unpackbits turns bytes into bits")
    return values.astype(np.uint8)


def map_bits(bits: ArrayLike, bits_per_symbol: int) -> Complex:
    """0s and 1s [..., bit] to complex64[..., symbol] of unit mean power.

    With m bits b₀ b₁ … on an axis, the level is (1 - 2b₀)·(2ᵐ⁻¹ - (1 - 2b₁)·(2ᵐ⁻² - …)) times
    `half_spacing`, which is √(3 / (2M - 2)) for M points.

    >>> (map_bits([0, 0, 0, 0, 1, 1, 0, 1], 4) * 10**0.5).round().tolist()
    [(1+1j), (-3+3j)]
    """
    points, values = constellation(bits_per_symbol), as_bits(bits)
    if spare := values.shape[-1] % bits_per_symbol:
        raise BadInput(
            f"{values.shape[-1]} bits do not fill symbols of {bits_per_symbol}: "
            f"add {bits_per_symbol - spare} more"
        )
    count = values.shape[-1] // bits_per_symbol
    grouped = values.reshape(*values.shape[:-1], count, bits_per_symbol)
    return points[grouped @ (1 << np.arange(bits_per_symbol, dtype=np.uint16))]


def nearest_labels(symbols: ArrayLike, bits_per_symbol: int) -> Indices:
    """Hard decisions: the index in `constellation` of the point nearest to each symbol.

    >>> nearest_labels([0.9 - 0.1j, -5 + 2j], 2).tolist()
    [2, 1]
    """
    axis_bits, spacing = (bits_per_symbol + 1) // 2, half_spacing(bits_per_symbol)
    ascending = np.argsort(_levels(np.arange(2**axis_bits), axis_bits))
    places = np.array([np.real(symbols), np.imag(symbols)]) / (2 * spacing) + len(ascending) / 2
    real, imag = ascending.take(places.astype(int), mode="clip")
    return real if bits_per_symbol == 1 else real | imag << axis_bits


def bit_llrs(symbols: ArrayLike, snr: ArrayLike, bits_per_symbol: int) -> Floats:
    """The exact log-likelihood ratios [..., bit] of received symbols [..., symbol].

    For y = x + n, where n is complex noise of variance 1 / `snr` (half of it on each axis),

        LLR = ln Σ exp(-snr·|y - x|²) over points x whose bit is 0, less the same for 1.

    So an LLR is positive for a 0, as in komm and unlike in Sionna. `snr` is linear, and broadcasts
    against `symbols`.

    >>> random = np.random.default_rng(0)
    >>> noise = (random.normal() + 1j * random.normal()) * (0.5 / 10) ** 0.5
    >>> bit_llrs(map_bits([1, 0, 0, 1], 4) + noise, 10, 4).round(1).tolist()
    [-3.7, 4.4, 15.3, -3.6]
    """
    axis_bits = (bits_per_symbol + 1) // 2
    labels = np.arange(2**axis_bits)
    levels = _levels(labels, axis_bits) * half_spacing(bits_per_symbol)
    ones = labels[:, None] >> np.arange(axis_bits) & 1  # [level, bit]
    sides = np.c_[1 - ones, ones].astype(float)
    received, snrs = np.broadcast_arrays(np.atleast_1d(symbols), snr)
    axes = [received.real, received.imag][:bits_per_symbol]
    values, gains = np.stack(axes, -1).ravel(), np.repeat(snrs, len(axes))
    llrs = np.empty((len(values), axis_bits))
    for first in range(0, len(values), _PIECE_VALUES):
        piece = slice(first, first + _PIECE_VALUES)
        exponents = -gains[piece, None] * (values[piece, None] - levels) ** 2
        # The floor keeps the weaker side from underflowing, and so caps an LLR near ±700.
        sums = np.exp(np.maximum(exponents - exponents.max(1, keepdims=True), -700)) @ sides
        llrs[piece] = np.log(sums[:, :axis_bits]) - np.log(sums[:, axis_bits:])
    return llrs.reshape(*received.shape[:-1], received.shape[-1] * bits_per_symbol)
