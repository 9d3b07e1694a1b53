"""Tracking each node's common phase error (CPE) and sampling frequency offset (SFO) by pilots.

Symbol m, subcarrier k is turned by θ(m) + δ(m)·(k - k₀), where k₀ is the pilots' centre of power.
θ is the CPE, and its rate the residual CFO; δ is a timing error, and its rate the SFO. About k₀ the
two are measured independently, so each has its own Kalman smoother of a value and its rate. The
phase also walks at random, by the amount that explains the pilots best. A node's antennas
share an oscillator, so all the links between two nodes share one track.
"""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels import simd
from phy.kernels.fourier import phasor
from phy.kernels.jit import inlined_subkernel, kernel, subkernel
from phy.kernels.simd import LANES, load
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
    """What a listener holds of a burst's senders. A sender is one antenna of a node."""

    channels: Complex  # [antenna, sender, subcarrier], at time 0
    drifts: Complex  # [antenna, sender, subcarrier], their change in a symbol
    noise: Floats  # float32[antenna, subcarrier]
    beliefs: Floats  # [node, PHASE or SLOPE, Belief], at the next data symbol
    first_senders: Indices  # [node]; after the last node's comes the number of senders


@subkernel
def _keep(beliefs: Floats, node: int, kind: int, belief: Belief) -> None:
    for at in range(len(belief)):
        beliefs[node, kind, at] = belief[at]


@subkernel
def _recall(beliefs: Floats, node: int, kind: int) -> Belief:
    """Values start from nothing, since whoever made the grid has taken out what was known."""
    return 0.0, 0.0, beliefs[node, kind, 2], beliefs[node, kind, 3], beliefs[node, kind, 4]


@subkernel
def start_tracking(model: Model, known: float, age: float, turning: float, sliding: float) -> None:
    """Believe that θ and δ were zero amid `known` whole symbols, `age` symbols ago.

    `turning` and `sliding` are the variances of their changes per symbol.
    """
    channels, _, noise, beliefs, first_senders = model
    antennas, senders, used = channels.shape
    for node in range(len(beliefs)):
        snr = 0.0
        for antenna in range(antennas):
            for sender in range(first_senders[node], first_senders[node + 1]):
                for at in range(0, used, LANES):
                    power = simd.power(load(channels, (antenna * senders + sender) * used + at))
                    snr += simd.total(power / load(noise, antenna * used + at))
        error = 1 / (known * snr / 2 + 1)
        _keep(beliefs, node, PHASE, (0.0, 0.0, error + age**2 * turning, age * turning, turning))
        error *= 12 / used**2 if sliding else 0.0
        _keep(beliefs, node, SLOPE, (0.0, 0.0, error + age**2 * sliding, age * sliding, sliding))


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
    grid: Complex, row: int, time: float, pattern: Pattern, entry: int, model: Model, node: int,
    centre: float, matches: Complex, places: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Fill `matches` with a node's pilots in one symbol, matched to what was expected, and `places`
    with their subcarriers less `centre`. Give the sum of their SNRs, and its second moment.
    """
    (_, pilots, pilot_columns, _), (channels, drifts, noise, _, first_senders) = pattern, model
    (_, period, count), half = pilots.shape, noise.shape[1] // 2
    placed = np.uint32(entry) % np.uint32(len(pilot_columns))
    sent, now = np.uint32(entry) % np.uint32(period), np.float32(time)
    weight = leverage = np.float32(0)
    for pilot in range(count):
        column, match = pilot_columns[placed, pilot], np.complex64(0)
        place = np.float32(column - half + (column >= half) - centre)
        for sender in range(np.uint64(first_senders[node]), np.uint64(first_senders[node + 1])):
            value = pilots[sender, sent, pilot].real  # All pilots are real.
            for antenna in range(len(noise) if value else 0):
                link = antenna, sender, column
                real = (channels[link].real + drifts[link].real * now) * value
                imag = (channels[link].imag + drifts[link].imag * now) * value
                precision = np.float32(1) / noise[antenna, column]
                back = complex(real * precision, -imag * precision)
                match += grid[np.uint64(row), antenna, column] * back
                snr = (real * real + imag * imag) * precision
                weight, leverage = weight + snr, leverage + snr * place * place
        matches[pilot], places[pilot] = match, place
    total = float(weight) + 1e-12
    return total, max(float(leverage), 1e-6 * total)


@kernel
def track(
    grid: Complex, times: Floats, pattern: Pattern, first_row: int, model: Model, turns: Floats
) -> float:
    """Follow the data symbols that end grid[symbol, antenna, subcarrier]. `times` count symbols.

    Fills turns[sender, data symbol, PHASE or SLOPE], with the phase at DC, and moves the beliefs
    past the last symbol. Returns how many complex degrees of freedom that took from the pilots.
    """
    channels, _, noise, beliefs, first_senders = model
    rows, used, count = turns.shape[1], grid.shape[2], pattern.pilots.shape[2]
    matches, offsets = np.empty(count, np.complex64), np.empty(count, np.float32)
    phases, slopes = np.empty((rows, _VR + 1)), np.empty((rows, _VR + 1))
    freedom, first = 0.0, len(grid) - rows
    for node in range(len(beliefs)):
        phase, slope = _recall(beliefs, node, PHASE), _recall(beliefs, node, SLOPE)
        clock_walk = _CLOCK_WALK if slope[4] else 0.0
        weight, moment = 1e-30, 0.0
        for column in pattern.pilot_columns[0]:
            for antenna in range(len(noise)):
                value = channels[antenna, first_senders[node], column]
                strength = (value.real**2 + value.imag**2) / noise[antenna, column]
                weight += strength
                moment += strength * (column - used // 2 + (column >= used // 2))
        centre = moment / weight

        # A first pass turns each symbol's pilots into an unwrapped phase and slope.
        phase_guess, all_weight = _doubting(phase, _UNWRAPPING_WALK), 0.0
        for row in range(rows):
            where = grid, first + row, times[first + row], pattern, first_row + row
            weight, leverage = _match_pilots(*where, model, node, centre, matches, offsets)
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
            step = times[first + row + 1] - times[first + row] if row + 1 < rows else 1.0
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
        for sender in range(first_senders[node], first_senders[node + 1]):
            for row in range(rows):
                tilt = turns[sender, row, SLOPE] = slopes[row, _MEASURED]
                turns[sender, row, PHASE] = phases[row, _MEASURED] - centre * tilt
        at_dc = phase[0] - centre * slope[0], phase[1] - centre * slope[1]
        _keep(beliefs, node, PHASE, (*at_dc, phase[2], phase[3], phase[4]))
        _keep(beliefs, node, SLOPE, slope)
    return freedom
