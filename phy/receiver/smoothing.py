"""The `wiener` estimator: smoothing of a channel estimate across subcarriers.

The channel's mean delay is measured and taken out. Of a bank of delay profiles, from one path to
echoes that outlast the prefix, the one under which the estimate is most likely then gives the
filter. Where subcarriers differ in their noise, conjugate gradients weigh each by what it is worth.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels import simd
from phy.kernels.fourier import fft, twiddles
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.waveform import Waveform
from phy.receiver.compare import shift

_OVERSAMPLING = 2
_PEAK_THRESHOLD = 5.0
"""Delays count towards the mean only by their power above this many times the noise's."""
_NOISE_FLOOR = 1e-6
"""Relative to the channel's power; below this, float32 cannot tell the profiles apart."""
_SMALLEST_EIGENVALUE = 1e-7
_WEAKEST_MODE = 0.01
"""A mode whose power is expected to be less than this, over the noise, is left out."""
_EXPLAINED = 1.15
"""A profile that leaves this many times the noise, or less, hides no further echo."""
_MAX_STEPS = 12
_ROOT_HALF = np.float32(0.5**0.5)


class Bank(NamedTuple):
    """Delay profiles from narrow to wide, each as eigenvectors from strong to weak."""

    modes: Floats  # float32[mode, subcarrier], folded
    eigenvalues: Floats  # [mode]
    first_modes: Indices  # [profile + 1]
    table: Complex  # for the FFT to delays


def _profiles(prefix: int) -> list[tuple[Floats, Floats]]:
    """Pairs of delays, in samples from the mean, and their powers."""
    profiles: list[tuple[Floats, Floats]] = [
        (np.linspace(-width, width, 9 + int(3 * width)), np.ones(9 + int(3 * width)))
        for width in (0.04, 0.3, prefix / 2 + 1, prefix + 2)
    ]
    for spread in np.geomspace(0.3, prefix / 4, 6):
        step = min(spread / 2, 0.7)
        delays = np.arange(-min(7 * spread, spread + 12), min(14 * spread, 2 * prefix), step)
        # Exponential decay, with a soft leading edge since the first path's place is uncertain.
        since_first = delays / spread + 1
        profiles.append((delays, np.exp(np.minimum(-since_first, 3 * since_first))))
    return sorted(profiles, key=lambda profile: np.cov(profile[0], aweights=profile[1]).item())


@cache
def bank(fft_size: int, prefix_samples: int) -> Bank:
    vectors, values, positive = [], [], np.arange(1, 7 * fft_size // 16 + 1)
    for delays, powers in _profiles(prefix_samples):
        angles = 2 * np.pi * np.outer(positive, delays) / fft_size
        paths = np.vstack([np.cos(angles), np.sin(angles)]) * np.sqrt(2 * powers / powers.sum())
        sizes, mixtures = np.linalg.eigh(paths.T @ paths)
        kept = np.flatnonzero(sizes > _SMALLEST_EIGENVALUE)[::-1]
        vectors.append((paths @ mixtures[:, kept] / np.sqrt(sizes[kept])).T)
        values.append(sizes[kept])
    return Bank(
        np.ascontiguousarray(np.concatenate(vectors), np.float32),
        np.concatenate(values),
        np.cumsum([0, *map(len, values)]),
        twiddles(_OVERSAMPLING * fft_size),
    )


def estimate(raw: Complex, variance: Floats, waveform: Waveform) -> tuple[Complex, float]:
    """Give complex64[subcarrier], and the mean variance of the error that is left on one."""
    channel, profiles = raw.copy(), bank(waveform.fft_size, waveform.prefix_samples)
    return channel, smooth_in_place(channel, variance, *profiles)


def smooth(waveform: Waveform, raw: Complex, variance: float | Floats) -> tuple[Complex, float]:
    """Estimate a channel from raw[subcarrier], whose noise has `variance`: one, or one for each.

    The result is h = R (R + diag(variance))⁻¹ raw, where R is the channel's covariance across
    the band. Returns complex64[subcarrier] and the mean variance of the error left. Sionna's
    `LMMSEChannelEstimator` is told R; here it is the likeliest of a bank of delay profiles.

    >>> waveform, random = Waveform(), np.random.default_rng(0)
    >>> noise = random.normal(0, 0.1, (56, 2)) @ [1, 1j]
    >>> channel, error_variance = smooth(waveform, 1 + noise, 0.02)
    >>> bool(np.mean(abs(channel - 1) ** 2) < 0.002), error_variance < 0.002
    (True, True)
    """
    channel = np.ascontiguousarray(raw, np.complex64)
    if channel.shape != waveform.carriers.shape:
        raise ValueError(f"raw must have shape {waveform.carriers.shape}, not {channel.shape}")
    return estimate(channel, np.full(channel.shape, variance, np.float32), waveform)


@subkernel
def _mean_slope(channel: Complex, noise: float, table: Complex, work: Complex) -> float:
    """The channel's mean phase step from one subcarrier to the next, in turns."""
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


@subkernel
def _fold(values: Complex, folded: Complex) -> None:
    """Take sums and differences of subcarriers k and -k, in which all the modes are real."""
    half = len(values) // 2
    for at in range(half):
        upper, lower = values[np.uint64(half + at)], values[np.uint64(half - 1 - at)]
        folded[np.uint64(at)] = (upper + lower) * _ROOT_HALF
        folded[np.uint64(half + at)] = (upper - lower) * np.complex64(1j * _ROOT_HALF)


@subkernel
def _unfold(folded: Complex, values: Complex) -> None:
    half = len(values) // 2
    for at in range(half):
        even = folded[np.uint64(at)] * _ROOT_HALF
        odd = folded[np.uint64(half + at)] * np.complex64(-1j * _ROOT_HALF)
        values[np.uint64(half + at)], values[np.uint64(half - 1 - at)] = even + odd, even - odd


@subkernel
def _along(modes: Floats, mode: int, folded: Complex) -> complex:
    low = high = simd.complex_zero()
    for at in range(0, modes.shape[1], 2 * LANES):
        source = mode * modes.shape[1] + at
        low = low + load(folded, at) * load(modes, source)
        high = high + load(folded, at + LANES) * load(modes, source + LANES)
    return np.complex128(simd.total(low + high))


@subkernel
def _combine(modes: Floats, first: int, end: int, amounts: Complex, folded: Complex) -> None:
    for at in range(0, modes.shape[1], 2 * LANES):
        low = high = simd.complex_zero()
        for mode in range(first, end):
            source, amount = mode * modes.shape[1] + at, amounts[np.uint64(mode)]
            low, high = low + load(modes, source) * amount, high + load(modes, source + 4) * amount
        store(folded, at, low)
        store(folded, at + LANES, high)


@subkernel
def _weigh(folded: Complex, weights: Floats) -> None:
    """Weigh each subcarrier: `weights` has the pairs' means, and then their half differences."""
    half = len(weights) // 2
    for at in range(0, half, LANES):
        even, odd = load(folded, at), load(folded, half + at)
        mean, skew = load(weights, at), load(weights, half + at) * np.complex64(1j)
        store(folded, at, even * mean - odd * skew)
        store(folded, half + at, odd * mean + even * skew)


@subkernel
def _likeliest(
    channel: Complex, signal: float, noise: float, whole: bool, bank: Bank, amounts: Complex
) -> int:
    """The likeliest profile. If the `whole` band was seen, -1 is independent subcarriers."""
    energy, best, explained = 0.0, -1, False
    for value in channel:
        energy += np.float64(value.real) ** 2 + np.float64(value.imag) ** 2
    # Costs are negative log-likelihoods.
    best_cost = energy / (signal + noise) + len(channel) * math.log1p(signal / noise) + 2
    best_cost = best_cost if whole else np.inf
    for profile in range(len(bank.first_modes) - 1):
        left, cost, determinant = energy / noise, 0.0, 1.0
        for mode in range(bank.first_modes[profile], bank.first_modes[profile + 1]):
            snr = signal * bank.eigenvalues[mode] / noise
            amounts[mode] = 0
            if snr > _WEAKEST_MODE:
                amount = _along(bank.modes, mode, channel)
                left -= snr / (1 + snr) * (amount.real**2 + amount.imag**2) / noise
                amounts[mode], determinant = amount, determinant * (1 + snr)
            if determinant > 1e200:
                cost, determinant = cost + math.log(determinant), 1.0
        cost += left + math.log(determinant)
        if cost < best_cost:
            best, best_cost, explained = profile, cost, left < _EXPLAINED * len(channel)
        elif explained:
            break
    return best


@subkernel
def _reweigh(
    raw: Complex,
    weights: Floats,
    modes: Floats,
    first: int,
    end: int,
    noise: float,
    ratios: Floats,
    work: Complex,
) -> None:
    """Solve (diag(ratios) + Uᴴ diag(weights) U) a = Uᴴ diag(weights) raw, from a = work[0]."""
    amounts, slopes, step, pushed, values = work[0], work[1], work[2], work[3], work[4, : len(raw)]
    _combine(modes, first, end, amounts, values)
    for at in range(0, len(raw), LANES):
        store(values, at, load(raw, at) - load(values, at))
    _weigh(values, weights)
    for mode in range(first, end):
        slopes[mode], step[mode] = _along(modes, mode, values) - ratios[mode] * amounts[mode], 0
    before = 1.0
    for _ in range(_MAX_STEPS):
        error = 0.0
        for mode in range(first, end):
            error += (slopes[mode].real ** 2 + slopes[mode].imag ** 2) / (1 + ratios[mode])
        if not error > 0.02 * noise * (end - first):
            return
        for mode in range(first, end):
            step[mode] = slopes[mode] * (1 / (1 + ratios[mode])) + error / before * step[mode]
        _combine(modes, first, end, step, values)
        _weigh(values, weights)
        curvature, before = 0.0, error
        for mode in range(first, end):
            pushed[mode] = _along(modes, mode, values) + ratios[mode] * step[mode]
            curvature += (pushed[mode] * np.conj(step[mode])).real
        for mode in range(first, end):
            amounts[mode] += error / curvature * step[mode]
            slopes[mode] -= error / curvature * pushed[mode]


@kernel
def smooth_in_place(
    channel: Complex,
    variance: Floats,
    modes: Floats,
    eigenvalues: Floats,
    first_modes: Indices,
    table: Complex,
) -> float:
    """`estimate` for kernels, with the parts of a `Bank`; gives the error's variance."""
    used, seen = len(channel), 0
    energy = precision = summed = 0.0
    for at in range(used):
        if variance[at] < np.inf:
            power = np.float64(channel[at].real) ** 2 + np.float64(channel[at].imag) ** 2
            seen, summed = seen + 1, summed + variance[at]
            energy, precision = energy + power / variance[at], precision + 1 / variance[at]
    if not (0 < energy < np.inf and 0 < precision < np.inf):
        return summed / max(seen, 1)
    # From here on the raw estimate has unit power.
    raw_power = energy / precision
    noise = max(used / precision / raw_power, _NOISE_FLOOR)
    unweighted = max(summed * used / seen**2 / raw_power, _NOISE_FLOOR)
    signal = max(1 - seen / energy, noise / used)
    work = np.empty((6, max(2 * len(table), len(modes))), np.complex64)
    shift(channel, 0.0, complex(1 / math.sqrt(raw_power)))
    slope = _mean_slope(channel, unweighted, table, work[0])
    shift(channel, -slope, 1 + 0j)

    profiles, folded = Bank(modes, eigenvalues, first_modes, table), work[5, :used]
    _fold(channel, folded)
    best = _likeliest(folded, signal, unweighted, seen == used, profiles, work[0])
    error = summed / seen
    if best >= 0:
        first = end = first_modes[best]
        ratios, error = np.empty(len(modes)), 0.0
        while end < first_modes[best + 1] and signal * eigenvalues[end] > _WEAKEST_MODE * noise:
            ratios[end] = noise / (signal * eigenvalues[end])
            work[0, end] *= 1 / (1 + ratios[end])
            error += 1 / (1 + ratios[end]) / precision
            end += 1
        if unweighted > 1.001 * noise or seen < used:
            weights, half = np.empty(used, np.float32), used // 2
            for at in range(half):
                upper = half / precision / variance[half + at]
                lower = half / precision / variance[half - 1 - at]
                weights[at], weights[half + at] = upper + lower, upper - lower
            _reweigh(folded, weights, modes, first, end, noise, ratios, work)
        _combine(modes, first, end, work[0], folded)
        _unfold(folded, channel)
    shift(channel, slope, complex(math.sqrt(raw_power)))
    return error
