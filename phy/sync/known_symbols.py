"""Channel, noise, DC and fine frequency from symbols whose contents are known."""

import math

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels import simd
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.symbols import Geometry, analyze_into

_NOISE_FLOOR = 1e-7
"""Relative to the signal: about where float32 samples end."""


@subkernel
def _mean_and_power(samples: Complex, first: int, end: int) -> tuple[complex, float]:
    """The mean of some samples, and their power about it."""
    first = max(first, 0)
    count = (min(end, len(samples)) - first) & -LANES
    if count <= 0:
        return 0j, 0.0
    summed = load(samples, first)
    for at in range(first + LANES, first + count, LANES):
        summed = summed + load(samples, at)
    mean = simd.total(summed * (1 / count))
    powers = simd.power(load(samples, first) - mean)
    for at in range(first + LANES, first + count, LANES):
        powers = powers + simd.power(load(samples, at) - mean)
    return np.complex128(mean), simd.total(powers) / count


@subkernel
def _remove_mean(grid: Complex, known: Complex, mean: Complex) -> float:
    """Divide the grid by what was sent, move each column's mean to `mean`; return what is left."""
    rows, used = grid.shape
    left = 0.0
    for column in range(0, used, LANES):
        summed = simd.complex_zero()
        for at in range(column, rows * used, used):
            value = load(grid, at) * simd.conjugate(load(known, at))
            store(grid, at, value)
            summed = summed + value
        average = summed * (1 / rows)
        store(mean, column, average)
        powers = simd.power(simd.complex_zero())
        for at in range(column, rows * used, used):
            store(grid, at, load(grid, at) - average)
            powers = powers + simd.power(load(grid, at))
        left += simd.total(powers)
    return left


@subkernel
def _inner(left: Complex, first: int, right: Complex, count: int) -> complex:
    summed = simd.complex_zero()
    for at in range(0, count, LANES):
        summed = summed + load(left, first + at) * simd.conjugate(load(right, at))
    return np.complex128(simd.total(summed))


@subkernel
def _carrier_noise(residual: Complex, floor: float, noise: Floats) -> float:
    """Give every carrier the common noise variance, but for those that an interferer has hit."""
    rows, used = residual.shape
    for column in range(0, used, LANES):
        # Differences between neighbouring symbols, since slow drift is tracked and is not noise.
        powers = simd.power(simd.complex_zero())
        for at in range(column + used, rows * used, used):
            powers = powers + simd.power(load(residual, at) - load(residual, at - used))
        store(noise, column, powers * (0.5 / (rows - 1)))
    limit = common = np.inf
    for _ in range(4):
        summed, count = 0.0, 0
        for variance in noise:
            if variance <= limit:
                summed, count = summed + variance, count + 1
        common = max(summed / count, floor)
        limit = common * (1 + 6 / math.sqrt(rows - 1))
    for column in range(used):
        noise[column] = (common if noise[column] <= limit else noise[column]) / rows
    return common


@kernel
def fit_known_symbols(
    samples: Complex,
    known: Complex,
    shape: Geometry,
    table: Complex,
    start: float,
    frequency: float,
    frequency_variance: float,
    channel: Complex,
    noise: Floats,
) -> tuple[float, float, complex, float]:
    """Fit two or more unit-modulus symbols known[symbol, carrier] that begin at `start`.

    `frequency` and its variance are prior knowledge, in radians a sample. Fills the unsmoothed
    channel[carrier] and its noise[carrier]. Returns the refined frequency, its variance, the
    samples' DC, and the noise variance of one symbol that is common to most carriers.
    """
    rows, used = known.shape
    period = shape[0] + shape[1]
    grid, leak = np.empty((rows, used), np.complex64), np.empty((rows, used), np.complex64)
    dc, power = _mean_and_power(samples, int(start), int(start) + rows * period)
    amplitude = math.sqrt(power)

    # The samples' mean is only roughly the DC, since the signal has a mean too. Analysing with two
    # guesses shows how DC falls on the carriers, and so how much of it the residual holds.
    timing = start, 1.0, 0.0, frequency
    analyze_into(grid, samples, shape, timing, dc, table)
    analyze_into(leak, samples, shape, timing, dc - amplitude, table)
    for at in range(0, rows * used, LANES):
        store(leak, at, load(leak, at) - load(grid, at))
    leak_energy = _remove_mean(leak, known, channel)
    variance = _remove_mean(grid, known, channel) / (used * (rows - 1))
    variance = max(variance, _NOISE_FLOOR * power)
    shortfall = _inner(grid, 0, leak, rows * used) / (leak_energy + variance * rows * period / 4)
    dc += shortfall * amplitude

    strength = _inner(channel, 0, channel, used).real
    moment = spread = 0.0
    for row in range(rows):
        turned = strength + _inner(grid, row * used, channel, used)
        time = (row - (rows - 1) / 2) * period
        moment, spread = moment + time * math.atan2(turned.imag, turned.real), spread + time * time
    measured_variance = variance / (2 * strength * spread)
    trust = frequency_variance / (frequency_variance + measured_variance)
    frequency += trust * moment / spread
    if not abs(frequency) < 2 * np.pi:
        return 0.0, 0.0, 0j, np.nan

    analyze_into(grid, samples, shape, (start, 1.0, 0.0, frequency), dc, table)
    _remove_mean(grid, known, channel)
    common = _carrier_noise(grid, _NOISE_FLOOR * power, noise)
    return frequency, trust * measured_variance, dc, common
