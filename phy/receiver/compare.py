"""Compare two estimates of one channel that differ by a phase and a small delay."""

import cmath
import math

import numpy as np

from phy.arrays import Complex
from phy.kernels import simd
from phy.kernels.fourier import ramp
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.waveform import Waveform


def mean_power(values: np.ndarray) -> float:
    return float(np.vdot(values, values).real) / values.size


def decibels(ratio: float) -> float:
    """Convert a power ratio, with -100 dB standing for anything less."""
    return 10 * math.log10(max(ratio, 1e-10))


def mean_delay_samples(waveform: Waveform, channel: Complex) -> float:
    """Find the centre of the delay profile of channel[..., subcarrier]."""
    half = channel.shape[-1] // 2  # the two subcarriers beside DC are not adjacent
    turn = np.vdot(channel[..., :-1], channel[..., 1:])
    turn -= np.vdot(channel[..., half - 1], channel[..., half])
    return -cmath.phase(turn) * waveform.fft_size / math.tau


@subkernel
def shift(channel: Complex, slope: float, gain: complex) -> None:
    """Multiply subcarrier k by gain · exp(2πj·slope·k)."""
    half = len(channel) // 2
    for side in range(2):
        factor, step = ramp(slope if side else -half * slope, slope)
        factor = factor * np.complex64(gain)
        for at in range(side * half, side * half + half, LANES):
            store(channel, at, load(channel, at) * factor)
            factor = factor * step


@subkernel
def _match(reference: Complex, channel: Complex) -> complex:
    """The turn from the reference to the channel; 0 if they have nothing in common."""
    summed = simd.complex_zero()
    for at in range(0, len(channel), LANES):
        summed = summed + load(channel, at) * simd.conjugate(load(reference, at))
    match = np.complex128(simd.total(summed))
    return match * (1 / (abs(match) + 1e-300))


@kernel
def align(reference: Complex, channel: Complex) -> float:
    """Fit the channel's phase slope against the reference, and remove slope and phase in place."""
    back, half = np.conj(_match(reference, channel)), len(channel) // 2
    if back == 0:
        return 0.0
    energy = moment = inertia = tilt = lean = 0.0
    for at in range(len(channel)):
        product, subcarrier = channel[at] * np.conj(reference[at]) * back, at - half + (at >= half)
        weight = math.sqrt(product.real**2 + product.imag**2)
        energy, moment = energy + weight, moment + weight * subcarrier
        inertia += weight * subcarrier * subcarrier
        tilt, lean = tilt + product.imag, lean + product.imag * subcarrier
    centre, limit_rad = moment / energy, np.pi * 7 / 8 / len(channel)
    slope_rad = (lean - centre * tilt) / max(inertia - centre * moment, 1e-9 * energy)
    slope_rad = min(max(slope_rad, -limit_rad), limit_rad)
    shift(channel, -slope_rad / (2 * np.pi), 1 + 0j)
    shift(channel, 0.0, np.conj(_match(reference, channel)))
    return slope_rad
