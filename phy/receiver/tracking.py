"""Tracking each sender's common phase error (CPE) and sampling frequency offset (SFO) by pilots.

Symbol m, subcarrier k is turned by θ(m) + δ(m)·(k - k₀), where k₀ is the pilots' centre of power.
θ is the CPE, and its rate the residual CFO; δ is a timing error, and its rate the SFO. About k₀ the
two are measured independently, so each has its own Kalman smoother of a value and its rate. The
phase also walks at random, by the amount that explains the pilots best.
"""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels import simd
from phy.kernels.fourier import phasor
from phy.kernels.jit import inlined_subkernel, kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.pattern import Pattern

type Belief = tuple[float, float, float, float, float]
"""A value and its change per symbol; then their variances and covariance as (vv, vr, rr)."""
PHASE, SLOPE = range(2)

_UNWRAPPING_WALK = 1e-3
"""rad² a symbol, assumed while unwrapping the phase: more than any usable oscillator has."""
_WALKS = (0.05, 0.001, 0.5, 5.0)
"""Candidate phase walks, over the variance of one symbol's measurement. The second usually wins."""
_RATE_WALK = 1e-4
"""How fast a rate drifts, relative to its value's walk."""
_CLOCK_WALK = 1e-12
"""(rad a subcarrier)² a symbol; it keeps the clock's filter listening in very long bursts."""
# What is kept of each symbol: a measurement, its variance, the time to the next, and a forecast.
_MEASURED, _VARIANCE, _STEP, _VALUE, _VV, _VR = range(6)


class Model(NamedTuple):
    """What a listener holds of a burst's senders."""

    channels: Complex  # [sender, subcarrier], at time 0
    drifts: Complex  # [sender, subcarrier], their change in a symbol
    noise: Floats  # float32[subcarrier]
    beliefs: Floats  # [sender, PHASE or SLOPE, Belief], at the next data symbol

    @classmethod
    def blank(cls, senders: int, subcarriers: int) -> Model:
        shape, beliefs = (senders, subcarriers), np.zeros((senders, 2, 5))
        return cls(np.zeros(shape, "c8"), np.zeros(shape, "c8"), np.zeros(shape[1], "f4"), beliefs)


@subkernel
def _keep(beliefs: Floats, sender: int, kind: int, belief: Belief) -> None:
    for at in range(len(belief)):
        beliefs[sender, kind, at] = belief[at]


@subkernel
def _recall(beliefs: Floats, sender: int, kind: int) -> Belief:
    """Values start from nothing, since whoever made the grid has taken out what was known."""
    return 0.0, 0.0, beliefs[sender, kind, 2], beliefs[sender, kind, 3], beliefs[sender, kind, 4]


@subkernel
def start_tracking(model: Model, known: float, age: float, turning: float, sliding: float) -> None:
    """Believe that θ and δ were zero amid `known` whole symbols, `age` symbols ago.

    `turning` and `sliding` are the variances of their changes per symbol.
    """
    channels, _, noise, beliefs = model
    for sender in range(len(channels)):
        snr = 0.0
        for column, value in enumerate(channels[sender]):
            snr += (value.real**2 + value.imag**2) / noise[column]
        error = 1 / (known * snr / 2 + 1)
        _keep(beliefs, sender, PHASE, (0.0, 0.0, error + age**2 * turning, age * turning, turning))
        error *= 12 / len(noise) ** 2 if sliding else 0.0
        _keep(beliefs, sender, SLOPE, (0.0, 0.0, error + age**2 * sliding, age * sliding, sliding))


@subkernel
def _correct(belief: Belief, measured: float, variance: float) -> Belief:
    value, rate, vv, vr, rr = belief
    weight = 1 / (vv + variance)
    surprise, kept = (measured - value) * weight, variance * weight
    return value + vv * surprise, rate + vr * surprise, vv * kept, vr * kept, rr - vr * vr * weight


@subkernel
def _advance(belief: Belief, series: Floats, row: int, walk: float) -> Belief:
    """Note the forecast for a symbol, take in its measurement, and move on to the next symbol."""
    series[row, _VALUE], series[row, _VV], series[row, _VR] = belief[0], belief[2], belief[3]
    value, rate, vv, vr, rr = _correct(belief, series[row, _MEASURED], series[row, _VARIANCE])
    step = series[row, _STEP]
    vv += step * (2 * vr + step * rr + walk)
    return value + step * rate, rate, vv, vr + step * rr, rr + _RATE_WALK * step * walk


@subkernel
def _doubting(belief: Belief, walk: float) -> Belief:
    """A belief fitted to a few earlier symbols, allowing that the phase walked during them."""
    value, rate, vv, vr, rr = belief
    return value, rate, vv + 4 * walk, vr + walk / 2, rr + walk / 4


@subkernel
def _filter(belief: Belief, series: Floats, walk: float) -> tuple[Belief, float]:
    """Give the belief after the last symbol, and the series' cost: -2 · its log-likelihood."""
    belief, cost, determinant = _doubting(belief, walk), 0.0, 1.0
    for row in range(len(series)):
        weight = 1 / (belief[2] + series[row, _VARIANCE])
        cost += (series[row, _MEASURED] - belief[0]) ** 2 * weight
        determinant *= belief[2] + series[row, _VARIANCE]
        if not 1e-200 < determinant < 1e200:
            cost, determinant = cost + math.log(determinant), 1.0
        belief = _advance(belief, series, row, walk)
    return belief, cost + math.log(determinant)


@subkernel
def _filter_likeliest(belief: Belief, series: Floats, variance: float) -> tuple[Belief, float]:
    """Filter with the walk that explains the series best; give the next belief, and that walk."""
    best, least_cost = 0.0, np.inf
    for relative in _WALKS:
        after, cost = _filter(belief, series, relative * variance)
        if cost < least_cost:
            best, least_cost = relative, cost
        if best < _WALKS[0]:
            return after, best
        if relative > _WALKS[0] and cost > least_cost + 1:
            break
    return _filter(belief, series, best * variance)[0], best


@subkernel
def _smooth(series: Floats) -> None:
    """Replace a filtered series' measurements by Bryson and Frazier's smoothed values."""
    pull = rate_pull = 0.0
    for row in range(len(series) - 1, -1, -1):
        value, vv, vr = series[row, _VALUE], series[row, _VV], series[row, _VR]
        rate_pull += series[row, _STEP] * pull
        surprise = series[row, _MEASURED] - value - vv * pull - vr * rate_pull
        pull += surprise * (1 / (vv + series[row, _VARIANCE]))
        series[row, _MEASURED] = value + vv * pull + vr * rate_pull


@subkernel
def _angle(value: complex) -> float:
    if value.real > 5 * abs(value.imag):
        tangent = np.float64(value.imag / value.real)
        return tangent - tangent**3 / 3
    return math.atan2(value.imag, value.real)


@inlined_subkernel
def _match_pilots(
    grid: Complex, row: int, time: float, pattern: Pattern, entry: int, model: Model, sender: int,
    centre: float, work: Complex, places: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Put a symbol's pilots, matched to what was expected, in `work`, and their subcarriers less
    `centre` in `places`. Give the sum of their SNRs, and its second moment.
    """
    (_, pilots, pilot_columns, _), (channels, drifts, noise, _) = pattern, model
    (_, period, count), half = pilots.shape, len(noise) // 2
    placed, sent = (
        np.uint32(entry) % np.uint32(len(pilot_columns)),
        np.uint32(entry) % np.uint32(period),
    )
    for pilot in range(count):
        column = pilot_columns[np.uint64(placed), pilot]
        work[pilot], work[count + pilot] = (
            grid[np.uint64(row), column],
            channels[np.uint64(sender), column],
        )
        work[2 * count + pilot], places[count + pilot] = (
            drifts[np.uint64(sender), column],
            noise[column],
        )
        places[pilot] = column - half + (column >= half) - centre
    weights = leverages = simd.power(simd.complex_zero())
    for at in range(0, count, LANES):
        expected = load(work, count + at) + load(work, 2 * count + at) * time
        expected = expected * load(pilots, (sender * period + sent) * count + at)
        precision = 1 / load(places, count + at)
        store(work, at, load(work, at) * (simd.conjugate(expected) * precision))
        snr = simd.power(expected) * precision
        weights, leverages = weights + snr, leverages + snr * load(places, at) * load(places, at)
    weight = np.float64(simd.total(weights)) + 1e-12
    return weight, max(np.float64(simd.total(leverages)), 1e-6 * weight)


@kernel
def track(
    grid: Complex, times: Floats, pattern: Pattern, first_row: int, model: Model, turns: Floats
) -> float:
    """Follow the data symbols grid[symbol, subcarrier], which came at `times`, counted in symbols.

    Fills turns[sender, symbol, PHASE or SLOPE], with the phase at DC, and moves the beliefs past
    the last symbol. Returns how many complex degrees of freedom that took from the pilots.
    """
    channels, _, noise, beliefs = model
    (rows, used), count = grid.shape, pattern.pilots.shape[2]
    matches, offsets = np.empty(3 * count, np.complex64), np.empty(2 * count, np.float32)
    phases, slopes = np.empty((rows, _VR + 1)), np.empty((rows, _VR + 1))
    freedom = 0.0
    for sender in range(len(channels)):
        phase, slope = _recall(beliefs, sender, PHASE), _recall(beliefs, sender, SLOPE)
        clock_walk = _CLOCK_WALK if slope[4] else 0.0
        weight, moment = 1e-30, 0.0
        for pilot in range(count):
            column = pattern.pilot_columns[0, pilot]
            value = channels[sender, column]
            strength = (value.real**2 + value.imag**2) / noise[column]
            weight += strength
            moment += strength * (column - used // 2 + (column >= used // 2))
        centre = moment / weight

        # A first pass turns each symbol's pilots into an unwrapped phase and slope.
        phase_guess, all_weight = _doubting(phase, _UNWRAPPING_WALK), 0.0
        for row in range(rows):
            where = grid, row, times[row], pattern, first_row + row
            weight, leverage = _match_pilots(*where, model, sender, centre, matches, offsets)
            whole = phase_guess[0] / (2 * np.pi)
            common = tilted = simd.complex_zero()
            for at in range(0, count, LANES):
                tilt = load(offsets, at) * (slope[0] / (2 * np.pi))
                left = load(matches, at) * simd.conjugate(phasor(tilt + (whole - np.rint(whole))))
                common, tilted = common + left, tilted + left * load(offsets, at)
            all_weight += weight
            phases[row, _MEASURED] = phase_guess[0] + _angle(simd.total(common))
            slopes[row, _MEASURED] = slope[0] + simd.total(tilted).imag * (1 / leverage)
            phases[row, _VARIANCE], slopes[row, _VARIANCE] = 0.5 / weight, 0.5 * (1 / leverage)
            step = times[row + 1] - times[row] if row + 1 < rows else 1.0
            phases[row, _STEP] = slopes[row, _STEP] = step
            phase_guess = _advance(phase_guess, phases, row, _UNWRAPPING_WALK)
            if clock_walk:
                slope = _advance(slope, slopes, row, clock_walk)
            else:
                slopes[row, _MEASURED] = 0.0

        phase, relative = _filter_likeliest(phase, phases, 0.5 * rows / all_weight)
        freedom += rows / 2 * math.sqrt(relative / (relative + 4))
        _smooth(phases)
        if clock_walk:
            _smooth(slopes)
        for row in range(rows):
            turns[sender, row, PHASE] = phases[row, _MEASURED] - centre * slopes[row, _MEASURED]
            turns[sender, row, SLOPE] = slopes[row, _MEASURED]
        at_dc = phase[0] - centre * slope[0], phase[1] - centre * slope[1]
        _keep(beliefs, sender, PHASE, (*at_dc, phase[2], phase[3], phase[4]))
        _keep(beliefs, sender, SLOPE, slope)
    return freedom
