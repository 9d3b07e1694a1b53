"""Quantised channel feedback.

A channel whose delays fit the prefix has about a third as many degrees of freedom as carriers.
Feedback is its coefficients in that subspace: a half-precision scale, then I and Q in `bits` each.
"""

from functools import cache

import numpy as np

from phy.arrays import Complex
from phy.ofdm.waveform import Waveform

EARLIEST_DELAY = -0.25  # in prefixes
LATEST_DELAY = 0.75
LEAST_EIGENVALUE = 1e-4  # of the largest


@cache
def _basis(waveform: Waveform) -> Complex:
    """Give orthonormal [carrier, coefficient] columns, the same on every host."""
    width = (LATEST_DELAY - EARLIEST_DELAY) * waveform.prefix_samples / waveform.fft_size
    centre = (LATEST_DELAY + EARLIEST_DELAY) / 2 * waveform.prefix_samples / waveform.fft_size
    # Evenly spaced delays, made orthonormal, avoid the arbitrary signs of eigenvectors.
    gaps = np.subtract.outer(waveform.carriers, waveform.carriers)
    eigenvalues = np.linalg.eigvalsh(np.sinc(gaps * width))
    rank = int(np.sum(eigenvalues > LEAST_EIGENVALUE * eigenvalues[-1]))
    delays = centre + width / 2 * np.linspace(-1, 1, rank)
    columns = np.exp(-2j * np.pi * np.outer(waveform.carriers, delays))
    left, _, right = np.linalg.svd(columns, full_matrices=False)
    return (left @ right).astype(np.complex64)


def quantisation_error(bits: int) -> float:
    """Give the typical error variance of feedback, over the channel's power."""
    return 1.2 / (2 ** (bits - 1) - 0.5) ** 2


def quantise(waveform: Waveform, channel: Complex, bits: int) -> bytes:
    """Pack a [carrier] channel, given in units of the listener's noise amplitude."""
    rails = np.einsum("ck,c->k", _basis(waveform).conj(), channel).view(np.float32)
    peak = np.float16(np.clip(np.abs(rails).max(), 1e-3, 6e4))
    top = 2 ** (bits - 1) - 1
    levels = np.clip(np.round(rails / float(peak) * top), -top, top).astype(np.int64) + top
    digits = levels[:, None] >> np.arange(bits) & 1
    return peak.astype("<f2").tobytes() + np.packbits(digits).tobytes()


def dequantise(waveform: Waveform, message: bytes, bits: int) -> Complex:
    basis = _basis(waveform)
    peak = float(np.frombuffer(message, "<f2", 1)[0])
    top = 2 ** (bits - 1) - 1
    digits = np.unpackbits(
        np.frombuffer(message, np.uint8, offset=2), count=2 * basis.shape[1] * bits
    )
    levels = digits.reshape(-1, bits) @ (1 << np.arange(bits)) - top
    return np.einsum("ck,k->c", basis, (levels * peak / top).astype(np.float32).view(np.complex64))
