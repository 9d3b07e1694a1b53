"""Compare two estimates of one channel that differ by a phase and a small delay."""

import cmath
import math

import numpy as np

from phy.arrays import Complex, Indices
from phy.kernels.jit import kernel
from phy.ofdm.waveform import Waveform


def mean_power(values: np.ndarray) -> float:
    return float(np.vdot(values, values).real) / values.size


def decibels(ratio: float) -> float:
    """Convert a power ratio, with -100 dB standing for anything less."""
    return 10 * math.log10(max(ratio, 1e-10))


def mean_delay_samples(waveform: Waveform, channel: Complex) -> float:
    """Find the centre of the [carrier] channel's delay profile."""
    adjacent = np.diff(waveform.carriers) == 1
    turn = np.vdot(channel[:-1][adjacent], channel[1:][adjacent])
    return -float(np.angle(turn)) * waveform.fft_size / math.tau


def turned_distance(first: Complex, second: Complex) -> float:
    """Give the mean power of the difference, once one common phase is taken out."""
    return mean_power(first - second * cmath.exp(1j * cmath.phase(np.vdot(second, first))))


def aligned_onto(waveform: Waveform, reference: Complex, channel: Complex) -> tuple[Complex, float]:
    """Shift and rotate a [carrier] channel to lie on `reference`.

    Also gives how many samples later than the reference it was, up to half a sample.
    """
    aligned = channel.copy()
    slope_rad = _align(waveform.carriers, reference, aligned, math.pi / waveform.fft_size)
    return aligned, -slope_rad * waveform.fft_size / math.tau


@kernel
def _align(carriers: Indices, reference: Complex, channel: Complex, limit_rad: float) -> float:
    """Fit the channel's phase slope against the reference, and remove slope and phase in place."""
    match, energy, moment = 0j, 1e-30, 0.0
    for at in range(len(carriers)):
        match += channel[at] * np.conj(reference[at])
        weight = abs(channel[at] * reference[at])
        energy += weight
        moment += weight * carriers[at]
    if match == 0:
        return 0.0
    lean, spread = 0.0, 1e-30
    for at in range(len(carriers)):
        offset = carriers[at] - moment / energy
        lean += offset * (channel[at] * np.conj(reference[at] * match)).imag
        spread += offset * offset * abs(channel[at] * reference[at] * match)
    slope_rad = min(max(lean / spread, -limit_rad), limit_rad)
    match = 0j
    for at in range(len(carriers)):
        channel[at] *= np.exp(-1j * slope_rad * carriers[at])
        match += channel[at] * np.conj(reference[at])
    for at in range(len(carriers)):
        channel[at] *= np.conj(match) / (abs(match) + 1e-30)
    return slope_rad
