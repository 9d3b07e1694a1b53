"""Channels in a form that is cheap to feed back, and the same for every waveform.

A channel is a sum of **modes**: paths of ever longer delay, made orthonormal over the used band.
Short echoes need the first dozen or so, and longer ones need more. The modes have unit power on a
subcarrier, so the coefficients' energy is the channel's mean power.

Feedback is the change in the coefficients since the last feedback, as whole numbers in an adaptive
exponential Golomb code. So a channel that has hardly moved costs a few bytes.
"""

import math
from functools import cache, lru_cache

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.kernels.jit import kernel, subkernel
from phy.ofdm.waveform import Waveform

BAND = 7 / 8  # cycles a sample
MODES = 112
UNIT = 1 / 256  # of a fed-back number, in the listener's noise amplitudes
_MODES_A_CELL = 0.75  # more could not be told apart


def _paths(frequencies: Floats) -> Complex:
    """Give [path, frequency] responses, for delays that spread out from 0 to -31 and 92 samples.

    Three in four are late. The first lie close, and the later ones 1/BAND samples apart.
    """
    counts = np.arange(MODES + 1)
    steps, early = np.diff(counts**2 / (counts + 5) / BAND), counts[:-1] % 4 == 1
    delays = np.where(early, -np.cumsum(steps * early), np.cumsum(steps * ~early)) + 0.25
    return np.exp(-2j * np.pi * np.outer(delays, frequencies))


@cache
def _mixtures() -> Complex:
    """Give the [mode, path] mixtures of Gram and Schmidt, which are the same on every host."""
    paths = _paths(np.linspace(-BAND / 2, BAND / 2, 2 * MODES))
    with threadpool_limits(1):  # On a busy host, more spin for a second.
        _, triangle = np.linalg.qr(paths.T / math.sqrt(2 * MODES))
        return (np.linalg.inv(triangle) * np.sign(triangle.diagonal().real)).T


def modes_at(frequencies: Floats) -> Complex:
    """Give the [mode, frequency] responses, for frequencies in cycles a sample."""
    return (_mixtures() @ _paths(frequencies)).astype(np.complex64)


class Fitter:
    """Finds coefficients from readings of a channel at some frequencies."""

    def __init__(self, frequencies: Floats) -> None:
        count = min(MODES, int(_MODES_A_CELL * len(frequencies)))
        # Made orthonormal on these frequencies, any number of first modes fits by least squares.
        columns, triangle = np.linalg.qr(modes_at(frequencies)[:count].T.astype(complex))
        self._matched = np.ascontiguousarray(columns.conj().T, np.complex64)
        self._back = np.zeros((count, MODES), np.complex64)
        self._back[:, :count] = np.linalg.inv(triangle).T
        self._noise_gains = np.cumsum(np.square(np.abs(self._back)).sum(axis=1))

    def project(self, channels: Complex, count: int) -> Complex:
        """Turn smooth [link, frequency] channels into [link, mode], with `count` modes."""
        return channels @ self._matched[:count].T @ self._back[:count]

    def fit(self, readings: Complex) -> tuple[Complex, float, float]:
        """Keep the modes of noisy [frequency] readings that stand above the noise.

        Gives the coefficients, the power of their error, and the noise power of one reading.
        """
        found = self._matched @ readings
        left = readings - (found.conj() @ self._matched).conj()
        noise_power = float(np.vdot(left, left).real) / (len(readings) - len(found)) + 1e-30
        count = int(np.cumsum(np.square(np.abs(found)) - 2 * noise_power).argmax()) + 1
        error = noise_power * (float(self._noise_gains[count - 1]) + 2 / len(readings))
        return found[:count] @ self._back[:count], error, noise_power


@lru_cache(maxsize=64)
def fitter(fft_size: int, first: int = 0, stride: int = 1) -> Fitter:
    """Give the fitter for every `stride`th used subcarrier of an FFT, from the `first`."""
    return Fitter(Waveform(fft_size).carriers[first::stride] / fft_size)


def quantise(channels: Complex, known: Indices, errors: ArrayLike, bits: int) -> Indices:
    """Give the [..., path, I or Q] changes that take `known` to links' coefficients, in `UNIT`s.

    A link's step is a power of two that leaves about so much of errors[...] as power, but is no
    finer than gives its largest coefficient `bits` for each of I and Q.
    """
    parts, paths = channels.view(np.float32) / UNIT, channels.shape[-2]
    sizes, errors = np.abs(parts), np.asarray(errors)[..., None, None] / UNIT**2
    used = (sizes**2 > errors / 24 / paths).sum(axis=(-2, -1), keepdims=True) + 4 * paths
    finest = np.maximum(sizes.max(axis=(-2, -1), keepdims=True) / 2 ** (bits - 1), 1)
    shifts = np.rint(np.log2(np.maximum(np.sqrt(12 * errors / used), finest))).astype(np.int64)
    return np.rint((parts - known) * 0.5**shifts).astype(np.int64) << shifts


def coefficients_of(csi: Indices) -> Complex:
    """Turn fed-back [..., I or Q] numbers into [..., mode] coefficients."""
    return (csi * UNIT).astype(np.float32).view(np.complex64)


def pack(changes: Indices) -> bytes:
    """Encode [link, I or Q] changes without loss.

    >>> changes = np.zeros((2, 2 * MODES), int)
    >>> changes[0, :4] = 96, -40, 8, 0
    >>> message = pack(changes)
    >>> len(message), np.array_equal(unpack(message, 2), changes)
    (5, True)
    """
    bits = np.zeros(changes.size * 128 + 8, np.uint8)
    return np.packbits(bits[: _code(np.array(changes, np.int64), bits, True)]).tobytes()


def unpack(message: bytes, link_count: int) -> Indices:
    changes = np.zeros((link_count, 2 * MODES), np.int64)
    _code(changes, np.unpackbits(np.frombuffer(message, np.uint8)), False)
    return changes


@subkernel
def _number(bits: Bytes, at: int, value: int, order: int, writing: bool) -> tuple[int, int]:
    """Write or read one exponential Golomb number; give it, and the place after it."""
    value, zeros = value + (1 << order), 0
    while (value >> (order + zeros + 1) > 0) if writing else (bits[at + zeros] == 0):
        zeros += 1
    read = 0
    for digit in range(order + zeros + 1):
        if writing:
            bits[at + zeros + digit] = value >> (order + zeros - digit) & 1
        read = 2 * read + bits[at + zeros + digit]
    return read - (1 << order), at + order + 2 * zeros + 1


@kernel
def _code(changes: Indices, bits: Bytes, writing: bool) -> int:
    """A link has its count of modes, its step, and numbers whose code follows their size."""
    at = first_size = last_shift = 0
    for link in range(len(changes)):
        count = merged = shift = 0
        for part in range(changes.shape[1]):
            merged |= changes[link, part]
            count = part // 2 + 1 if changes[link, part] else count
        while merged and not merged >> shift & 1:
            shift += 1
        count, at = _number(bits, at, count, 3, writing)
        if not count:
            continue
        rise, at = _number(bits, at, _folded(shift - last_shift), 1, writing)
        last_shift += _unfolded(rise)
        size = first_size  # eight times the recent mean
        for part in range(2 * count):
            order = 0
            while size >> (order + 4):
                order += 1
            value, at = _number(bits, at, _folded(changes[link, part] >> shift), order, writing)
            changes[link, part] = _unfolded(value) << last_shift
            size = (3 * size + 16 * value) // 5 if size else 8 * value
            first_size = size if part == 1 else first_size
    return at


@subkernel
def _folded(value: int) -> int:
    return 2 * value if value >= 0 else -2 * value - 1


@subkernel
def _unfolded(value: int) -> int:
    return -(value + 1 >> 1) if value & 1 else value >> 1
