"""Compare two estimates of one channel that differ by a phase and a small delay."""

import math

import numpy as np

from phy.arrays import Complex
from phy.waveform import Waveform


def mean_power(values: np.ndarray) -> float:
    return float(np.vdot(values, values).real) / values.size


def decibels(ratio: float) -> float:
    """Convert a power ratio, with -100 dB standing for anything less."""
    return 10 * math.log10(max(ratio, 1e-10))


def delay_ramp(waveform: Waveform, delay_samples: float) -> Complex:
    """Give the [carrier] response of a pure delay."""
    slope = -math.tau * delay_samples / waveform.fft_size
    return np.exp(1j * slope * waveform.carriers).astype(np.complex64)


def mean_delay_samples(waveform: Waveform, channel: Complex) -> float:
    """Find the centre of the [carrier] channel's delay profile."""
    adjacent = np.diff(waveform.carriers) == 1
    turn = np.vdot(channel[:-1][adjacent], channel[1:][adjacent])
    return -float(np.angle(turn)) * waveform.fft_size / math.tau


def relative_delay_samples(waveform: Waveform, reference: Complex, channel: Complex) -> float:
    """Fit how much later `channel` is than `reference`, both [carrier]; good to half a sample."""
    products = channel * reference.conj()
    total = products.sum()
    weights = np.abs(reference) ** 2
    if abs(total) == 0:
        return 0.0
    offsets = waveform.carriers - weights @ waveform.carriers / weights.sum()
    slope = offsets @ (products / total).imag * weights.sum() / (weights @ offsets**2)
    return min(max(-float(slope) * waveform.fft_size / math.tau, -0.5), 0.5)


def turned_onto(reference: Complex, channel: Complex) -> Complex:
    """Rotate `channel` by the one phase that brings it nearest to `reference`."""
    return channel * np.complex64(np.exp(1j * np.angle(np.vdot(channel, reference))))


def aligned_onto(waveform: Waveform, reference: Complex, channel: Complex) -> Complex:
    """Shift and rotate `channel` to lie on `reference`."""
    delay_samples = relative_delay_samples(waveform, channel, reference)
    return turned_onto(reference, channel * delay_ramp(waveform, delay_samples))
