"""Following the carrier's phase and the sample clock through a burst, from its pilots.

Symbol m, carrier k is turned by θ(m) + δ(m)·(k - k₀), where k₀ is the pilots' centre of power.
About that centre θ and δ are measured independently, so each has its own Kalman smoother of a value
and its rate. The phase also walks at random, by the amount that explains the pilots best.
"""

import math

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels import simd
from phy.kernels.fourier import phasor, ramp
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store

Belief = tuple[float, float, float, float, float]
"""A value and its change per symbol; then their variances and covariance as (vv, vr, rr)."""

_UNWRAPPING_WALK = 1e-3
"""rad² a symbol, assumed while unwrapping the phase: more than any usable oscillator has."""
_WALKS = (0.0, 0.003, 0.05, 0.5, 5.0)
"""Candidate phase walks, relative to the variance of one symbol's measurement."""
_RATE_WALK = 1e-4
"""How fast a rate wanders, relative to its value's walk."""
_CLOCK_WALK = 1e-12
"""(rad a carrier)² a symbol; it keeps the clock's filter listening in very long bursts."""


@subkernel
def _correct(belief: Belief, measured: float, variance: float) -> Belief:
    value, rate, vv, vr, rr = belief
    weight = 1 / (vv + variance)
    surprise, kept = (measured - value) * weight, variance * weight
    return value + vv * surprise, rate + vr * surprise, vv * kept, vr * kept, rr - vr * vr * weight


@subkernel
def _predict(belief: Belief, walk: float) -> Belief:
    value, rate, vv, vr, rr = belief
    return value + rate, rate, vv + 2 * vr + rr + walk, vr + rr, rr + _RATE_WALK * walk


@subkernel
def _doubting(belief: Belief, walk: float) -> Belief:
    """A belief fitted to a few earlier symbols, allowing that the phase walked during them."""
    value, rate, vv, vr, rr = belief
    return value, rate, vv + 4 * walk, vr + walk / 2, rr + walk / 4


@subkernel
def _likeliest_walk(belief: Belief, series: Floats, variance: float) -> float:
    best, least_cost = 0.0, np.inf
    for relative in _WALKS:
        walk = relative * variance
        current, cost, determinant = _doubting(belief, walk), 0.0, 1.0
        for measured in series:
            spread = current[2] + variance
            cost += (measured - current[0]) ** 2 / spread
            determinant *= spread / variance
            current = _predict(_correct(current, measured, variance), walk)
        cost += math.log(determinant)
        if cost < least_cost:
            best, least_cost = walk, cost
    return best


@subkernel
def _smooth(belief: Belief, series: Floats, variance: float, walk: float, past: Floats) -> Belief:
    """Replace measurements by Bryson and Frazier's smoothed values; return the next belief."""
    for row in range(len(series)):
        past[row, 0], past[row, 1], past[row, 2] = belief[0], belief[2], belief[3]
        belief = _predict(_correct(belief, series[row], variance), walk)
    pull = rate_pull = 0.0
    for row in range(len(series) - 1, -1, -1):
        value, vv, vr = past[row, 0], past[row, 1], past[row, 2]
        rate_pull += pull
        pull += (series[row] - value - vv * pull - vr * rate_pull) / (vv + variance)
        series[row] = value + vv * pull + vr * rate_pull
    return belief


@kernel
def equalise(
    grid: Complex,
    channel: Complex,
    noise: Floats,
    data_columns: Indices,
    pilot_columns: Indices,
    pilots: Complex,
    first_pilot_row: int,
    phase: Belief,
    slope: Belief,
    symbols: Complex,
    snr: Floats,
) -> tuple[Belief, Belief, float]:
    """Track grid[symbol, carrier], and write its data carriers to symbols[:] and snr[:].

    `phase` and `slope` are the beliefs about θ and δ at the first symbol. Returns those for the
    symbol after the last, and k₀.
    """
    rows, used = grid.shape
    half, pilot_count = used // 2, len(pilot_columns)
    inverse, row_buffer = np.empty(used, np.complex64), np.empty(used, np.complex64)
    matched = np.empty(pilot_count, np.complex64)
    offsets, data_snr = np.empty(pilot_count, np.float32), np.empty(used, np.float32)
    phases, slopes, past = np.empty(rows), np.empty(rows), np.empty((rows, 3))

    for at in range(0, used, LANES):
        strength = simd.maximum(simd.power(load(channel, at)), 1e-36)
        store(inverse, at, simd.conjugate(load(channel, at)) * (1 / strength))
        store(data_snr, at, strength / load(noise, at))
    weight = moment = second_moment = 0.0
    for pilot, column in enumerate(pilot_columns):
        carrier = column - half + (column >= half)
        offsets[pilot], matched[pilot] = carrier, inverse[column] * data_snr[column]
        weight += data_snr[column]
        moment += data_snr[column] * carrier
        second_moment += data_snr[column] * carrier * carrier
    centre = moment / weight
    leverage = max(second_moment - centre * moment, 1e-6 * weight)
    for at, column in enumerate(data_columns):
        data_snr[at] = data_snr[column]

    # A first pass turns each symbol's pilots into an unwrapped phase and slope.
    phase_guess, slope_guess = _doubting(phase, _UNWRAPPING_WALK), slope
    for row in range(rows):
        sent = (first_pilot_row + row) % len(pilots) * pilot_count
        for pilot, column in enumerate(pilot_columns):
            row_buffer[pilot] = grid[row, column]
        turns = phase_guess[0] / (2 * np.pi)
        common = tilted = simd.complex_zero()
        for at in range(0, pilot_count, LANES):
            offset = load(offsets, at) - centre
            expected = phasor(offset * (slope_guess[0] / (2 * np.pi)) + (turns - np.rint(turns)))
            left = load(row_buffer, at) * load(matched, at)
            left = left * simd.conjugate(expected * load(pilots, sent + at))
            common, tilted = common + left, tilted + left * offset
        turn = simd.total(common)
        phases[row] = phase_guess[0] + math.atan2(turn.imag, turn.real)
        slopes[row] = slope_guess[0] + simd.total(tilted).imag / leverage
        phase_guess = _predict(_correct(phase_guess, phases[row], 0.5 / weight), _UNWRAPPING_WALK)
        slope_guess = _predict(_correct(slope_guess, slopes[row], 0.5 / leverage), _CLOCK_WALK)

    walk = _likeliest_walk(phase, phases, 0.5 / weight)
    phase = _smooth(_doubting(phase, walk), phases, 0.5 / weight, walk, past)
    slope = _smooth(slope, slopes, 0.5 / leverage, _CLOCK_WALK, past)

    for row in range(rows):
        tilt = -slopes[row] / (2 * np.pi)
        at_dc = -phases[row] / (2 * np.pi) - tilt * centre
        (low, step), high = ramp(at_dc - half * tilt, tilt), ramp(at_dc + tilt, tilt)[0]
        for at in range(0, half, LANES):
            store(row_buffer, at, load(grid, row * used + at) * load(inverse, at) * low)
            upper = half + at
            store(row_buffer, upper, load(grid, row * used + upper) * load(inverse, upper) * high)
            low, high = low * step, high * step
        first = row * len(data_columns)
        for at, column in enumerate(data_columns):
            symbols[np.uint64(first + at)] = row_buffer[np.uint64(column)]
        for at in range(0, len(data_columns), LANES):
            store(snr, first + at, load(data_snr, at))
    return phase, slope, centre
