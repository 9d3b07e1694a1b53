"""Wiener smoothing of a channel estimate across carriers.

The channel's mean delay is measured and taken out. Of a bank of delay profiles, from one path to a
whole prefix on either side, the one under which the estimate is most likely then gives the filter.
"""

import math
from functools import cache

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels import simd
from phy.kernels.fourier import fft, ramp, twiddles
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.waveform import Waveform

_OVERSAMPLING = 4
_PEAK_THRESHOLD = 5.0
"""Delays count towards the mean only by their power above this many times the noise's."""
_NOISE_FLOOR = 1e-6
"""Relative to the channel's power; below this, float32 cannot tell the profiles apart."""
_SMALLEST_EIGENVALUE = 1e-7

Bank = tuple[Complex, Floats, Indices, Complex]
"""All profiles' eigenvectors [mode, carrier] and eigenvalues [mode], each profile's first mode,
and the table for the FFT to delays."""


def _profiles(prefix: int) -> list[tuple[Floats, Floats]]:
    """Pairs of delays, in samples from the mean, and their powers."""
    reach = prefix + 2
    profiles: list[tuple[Floats, Floats]] = [
        (np.linspace(-width, width, 9 + int(4 * width)), np.ones(9 + int(4 * width)))
        for width in (0.04, 0.3, prefix / 2 + 1, reach)
    ]
    for spread in np.geomspace(0.3, prefix / 5, 5):
        step = min(spread / 2, 0.5)
        delays = np.arange(max(-7 * spread, -reach), min(14 * spread, reach), step)
        # Exponential decay, with a soft leading edge since the first path's place is uncertain.
        since_first = delays / spread + 1
        profiles.append((delays, np.exp(np.minimum(-since_first, 3 * since_first))))
    return profiles


@cache
def bank(waveform: Waveform) -> Bank:
    vectors, values, positive = [], [], waveform.carriers[waveform.carriers > 0]
    for delays, powers in _profiles(waveform.prefix_samples):
        # In sums and differences of carriers k and -k the covariance is real, which is quicker.
        angles = 2 * np.pi * np.outer(positive, delays) / waveform.fft_size
        paths = np.vstack([np.cos(angles), np.sin(angles)]) * np.sqrt(2 * powers / powers.sum())
        sizes, modes = np.linalg.eigh(paths @ paths.T)
        kept = sizes > _SMALLEST_EIGENVALUE
        cosines, sines = np.hsplit(modes.T[kept], 2)
        upper = (cosines - 1j * sines) / np.sqrt(2)
        vectors.append(np.hstack([upper[:, ::-1].conj(), upper]))
        values.append(sizes[kept])
    return (
        np.ascontiguousarray(np.concatenate(vectors), np.complex64),
        np.concatenate(values),
        np.cumsum([0, *map(len, values)]),
        twiddles(_OVERSAMPLING * waveform.fft_size),
    )


def smooth(waveform: Waveform, raw: Complex, noise_variance: float) -> tuple[Complex, float]:
    """Smooth raw[carrier], which has `noise_variance` on each carrier.

    Returns complex64[carrier] and the mean variance of the error that is left on a carrier.
    """
    channel = np.array(raw, np.complex64)
    if channel.shape != waveform.carriers.shape:
        raise ValueError(f"raw must have shape {waveform.carriers.shape}, not {channel.shape}")
    return channel, smooth_in_place(channel, float(noise_variance), *bank(waveform))


def estimate(raw: Complex, variance: Floats, waveform: Waveform) -> tuple[Complex, float]:
    """The `wiener` estimator."""
    return smooth(waveform, raw, variance.sum() / len(variance))


@subkernel
def _shift(channel: Complex, slope: float, gain: float) -> None:
    """Multiply carrier k by gain · exp(2πj·slope·k)."""
    half = len(channel) // 2
    for side in range(2):
        factor, step = ramp(slope if side else -half * slope, slope)
        for at in range(side * half, side * half + half, LANES):
            store(channel, at, load(channel, at) * factor * gain)
            factor = factor * step


@subkernel
def _mean_slope(channel: Complex, noise: float, table: Complex, work: Complex) -> float:
    """The channel's mean phase step from one carrier to the next, in turns."""
    size, half = 2 * len(table) // 3, len(channel) // 2
    for at in range(size):
        work[at] = 0
    for at in range(half):
        work[at], work[half + 1 + at] = channel[at], channel[half + at]
    fft(work, size, table, 2 * size)
    peak = 0.0
    for at in range(2 * size, 3 * size):
        peak = max(peak, work[at].real ** 2 + work[at].imag ** 2)
    threshold = min(_PEAK_THRESHOLD * noise * len(channel), 0.7 * peak)
    moment = simd.complex_zero()
    for at in range(0, size, LANES):
        strength = simd.maximum(simd.power(load(work, 2 * size + at)) - threshold, 0)
        moment = moment + load(table, at) * strength
    mean = simd.total(moment)
    return -math.atan2(mean.imag, mean.real) / (2 * np.pi)


@kernel
def smooth_in_place(
    channel: Complex,
    noise_variance: float,
    modes: Complex,
    eigenvalues: Floats,
    first_modes: Indices,
    table: Complex,
) -> float:
    """`smooth` for kernels, with the parts of a `Bank`."""
    used, energy = len(channel), 0.0
    for value in channel:
        energy += np.float64(value.real) ** 2 + np.float64(value.imag) ** 2
    if not (0 < energy < np.inf and 0 < noise_variance < np.inf):
        return noise_variance
    # From here on the raw estimate has unit power.
    raw_power = energy / used
    noise = max(noise_variance / raw_power, _NOISE_FLOOR)
    signal = max(1 - noise, noise / used)
    work = np.empty(max(2 * len(table), len(modes)), np.complex64)
    _shift(channel, 0.0, 1 / math.sqrt(raw_power))
    slope = _mean_slope(channel, noise, table, work)
    _shift(channel, -slope, 1.0)

    # Costs are negative log-likelihoods. The one to beat has independent carriers.
    best, best_cost = -1, used * (1 / (signal + noise) + math.log1p(signal / noise)) + 2
    for profile in range(len(first_modes) - 1):
        cost, determinant = used / noise, 1.0
        for mode in range(first_modes[profile], first_modes[profile + 1]):
            product = simd.complex_zero()
            for at in range(0, used, LANES):
                product = product + load(channel, at) * simd.conjugate(
                    load(modes, mode * used + at)
                )
            weight = simd.total(product)
            snr = signal * eigenvalues[mode] / noise
            share = snr / (1 + snr)
            cost -= share * (np.float64(weight.real) ** 2 + np.float64(weight.imag) ** 2) / noise
            work[mode] = weight * share
            determinant *= 1 + snr
            if determinant > 1e200:
                cost, determinant = cost + math.log(determinant), 1.0
        cost += math.log(determinant)
        if cost < best_cost:
            best, best_cost = profile, cost

    kept = float(used)
    if best >= 0:
        kept = 0.0
        for mode in range(first_modes[best], first_modes[best + 1]):
            kept += 1 / (1 + noise / (signal * eigenvalues[mode]))
        for at in range(0, used, LANES):
            fitted = simd.complex_zero()
            for mode in range(first_modes[best], first_modes[best + 1]):
                fitted = fitted + load(modes, mode * used + at) * work[mode]
            store(channel, at, fitted)
    _shift(channel, slope, math.sqrt(raw_power))
    return noise_variance * kept / used
