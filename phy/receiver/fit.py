"""Fitting the senders' channels to all the known cells of a slot's burst.

Sender m's channel at time t is (channels[m] + t·drifts[m])·exp(jθₘ(t)). The three parts are fitted
in turn to the training and pilots, until those hold nothing more. What is left is the noise.
"""

import math
from collections.abc import Iterator

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels.jit import kernel, subkernel
from phy.ofdm.pattern import Pattern
from phy.receiver.residuals import Readings, Residuals, add_up, read_raw
from phy.receiver.tracking import Model, start_tracking, track

CHANNEL, DRIFT = range(2)
NOISE_PRIOR_CELLS = 48  # the weight of the expected noise against a burst's own pilots
FIRST_CHANNEL_ERROR = 0.03  # of the received power: how far a channel may move from its training
MAX_REFITS = 3
NOISE_TOLERANCE = 1.6  # an estimate made for noise that was out by more than this is made again


@kernel
def fit_burst(
    grid: Complex,
    times: Floats,
    tables: tuple[np.ndarray, ...],
    held: tuple[Complex, Complex, Floats, Floats],
    noise_power: float,
    cfo_variance: float,
    errors: Floats,
    turns: Floats,
    levels: Floats,
) -> Iterator[tuple[int, int, Complex, Floats]]:
    """Fill a blank `Model`, and `turns` as `track` does. `times` are made to count from the middle.

    An estimator may be any Python function, so this yields (order, sender, raw, variance) whenever
    it needs one, where the order is CHANNEL or DRIFT. The caller puts the estimate in the model,
    and the variance of its error in errors[order, sender]. `levels` holds the middle's time, which
    is filled in, and the distortion, which is corrected.
    """
    pattern, model = Pattern(*tables), Model(*held)
    senders, known, used = pattern.training.shape
    cells, levels[0], age = _centre(times, known, used, pattern.pilots.shape[2])
    sums = np.empty((2, senders, used), np.complex64), np.empty((3, senders, used), np.float32)
    residuals = Residuals(*sums, np.empty(used, np.float32), np.empty(used, np.float32))
    raw, variances = np.empty_like(model.channels), np.empty((senders, used), np.float32)
    readings = Readings(raw, variances, np.empty(senders), np.empty(senders))
    freedom, again = np.zeros((2, senders)), np.empty(senders, np.bool_)

    # The training alone gives the first channels, and the power that distortion follows.
    add_up(grid[:known], times, pattern, model, turns, residuals)
    read_raw(np.int64(CHANNEL), model.channels, residuals, model.noise, readings)
    powers, received, distortion = np.zeros(used, np.float32), 1e-36, levels[1]
    for sender in range(senders):
        for at in range(used):
            value = model.channels[sender, at] = raw[sender, at]
            powers[at] += value.real**2 + value.imag**2
            received += (value.real**2 + value.imag**2) / used
    noise = _expect(noise_power, distortion + FIRST_CHANNEL_ERROR, received, powers, model.noise)

    for fits in range(MAX_REFITS + 2):
        start_tracking(model, float(known), age, cfo_variance, 0.0)
        tracked = track(grid[known:], times[known:], pattern, np.int64(0), model, turns)
        left, assumed = add_up(grid, times, pattern, model, turns, residuals), noise
        if fits:  # What the cells show beyond `noise_power` is put down to distortion.
            spare = max(cells - tracked - _total(freedom[CHANNEL]) - _total(freedom[DRIFT]), 0)
            noise = (left + NOISE_PRIOR_CELLS * noise) / (spare + NOISE_PRIOR_CELLS)
            distortion = (np.maximum(noise, 1e-3 * noise_power) - noise_power) / received
        noise = _expect(noise_power, distortion, received, powers, model.noise)
        if fits > MAX_REFITS:
            break

        # Estimate again each drift, and then each channel, that the cells belie.
        again[:] = not (fits and assumed / NOISE_TOLERANCE < noise < assumed * NOISE_TOLERANCE)
        changed = False
        for order in range(DRIFT if fits else CHANNEL, -1, -1):
            fitted = model.drifts if order else model.channels
            read_raw(order, fitted, residuals, model.noise, readings)
            for sender in range(senders):
                if readings.surprises[sender] > 1 or (order == CHANNEL and again[sender]):
                    before = model.drifts[sender].copy()
                    yield order, sender, raw[sender], variances[sender]
                    worth = errors[order, sender] * readings.precisions[sender]
                    freedom[order, sender], again[sender], changed = min(worth, used), True, True
                    for at in range(used if order else 0):
                        moved = (fitted[sender, at] - before[at]) * residuals.weights[1, sender, at]
                        residuals.errors[CHANNEL, sender, at] -= moved
        if not changed:
            break

    # The data's noise includes the errors of the drifts and phases, and any narrow interferer.
    factor, levels[1] = 1 + (_total(freedom[DRIFT]) + tracked) / cells, distortion
    for at in range(used):
        energy, count = residuals.energies[at], residuals.counts[at]
        hit = energy > model.noise[at] * (count + 6 * math.sqrt(count))
        model.noise[at] = (energy / count if hit else model.noise[at]) * factor


@subkernel
def _centre(times: Floats, known: int, used: int, pilots: int) -> tuple[int, float, float]:
    """Take the known cells' mean time from `times`.

    Give their number, that time, and the training's age at the first data symbol.
    """
    cells, trained = known * used + (len(times) - known) * pilots, _total(times[:known])
    middle = (trained * used + _total(times[known:]) * pilots) / cells
    age = times[known] - trained / known
    for row in range(len(times)):
        times[row] -= middle
    return cells, middle, age


@subkernel
def _expect(
    noise_power: float, distortion: float, received: float, powers: Floats, noise: Floats
) -> float:
    """Fill noise[subcarrier], in which distortion follows the received `powers`; give its mean."""
    mean = noise_power + distortion * received
    for at in range(len(noise)):
        noise[at] = min(noise_power, mean) + max(distortion, 0.0) * powers[at]
    return mean


@subkernel
def _total(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total
