"""Fitting the senders' channels to all the known cells of a slot's burst.

At each antenna, sender m's channel at time t is (channels[m] + t·drifts[m])·exp(jθₘ(t)). The three
parts are fitted in turn to the training and pilots, until those hold nothing more. What is left is
the noise.
"""

import math
from collections.abc import Iterator

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels.jit import kernel, subkernel
from phy.ofdm.pattern import Pattern
from phy.receiver.residuals import Residuals, add_up, read_raw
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
    held: tuple[Complex, Complex, Floats, Floats, Indices],
    noise_powers: Floats,
    cfo_variance: float,
    errors: Floats,
    turns: Floats,
    distortions: Floats,
    levels: Floats,
) -> Iterator[tuple[int, int, int, Complex, Floats]]:
    """Fill a blank `Model`, and `turns` as `track` does. `times` are made to count from the middle.

    An estimator may be any Python function, so this yields (order, antenna, sender, raw, variance)
    whenever it needs one, where the order is CHANNEL or DRIFT. The caller puts the estimate in the
    model, and the variance of its error in errors[order, antenna, sender]. distortions[antenna] are
    corrected. `levels` gets the middle's time, and the distortion that the antennas have in common.
    """
    pattern, model = Pattern(*tables), Model(*held)
    (antennas, senders, used), known = model.channels.shape, pattern.training.shape[1]
    cells, levels[0], age = _centre(times, known, used, pattern.pilots.shape[2])
    residuals = Residuals(
        np.empty((2, antennas, senders, used), np.complex64),
        np.empty((3, senders, used), np.float32),
        np.empty_like(model.noise),
        np.empty((antennas, used), np.complex64),
        np.empty(used, np.float32),
    )
    raw, variance = np.empty(used, np.complex64), np.empty(used, np.float32)
    freedom, noises = np.zeros((antennas, 2, senders)), np.empty(antennas)

    # The training alone gives the first channels, and the power that distortion follows.
    add_up(grid, times[:known], pattern, model, turns, residuals)
    powers = np.zeros((antennas, used), np.float32)
    for antenna in range(antennas):
        for sender in range(senders):
            _read(np.int64(CHANNEL), antenna, sender, model, residuals, raw, variance)
            for at in range(used):
                model.channels[antenna, sender, at] = raw[at]
                powers[antenna, at] += raw[at].real ** 2 + raw[at].imag ** 2
        doubted, noise = distortions[antenna] + FIRST_CHANNEL_ERROR, model.noise[antenna]
        noises[antenna] = _expect(noise_powers[antenna], doubted, powers[antenna], noise)

    for fits in range(MAX_REFITS + 2):
        start_tracking(model, float(known), age, cfo_variance, 0.0)
        tracked = track(grid, times, pattern, np.int64(0), model, turns) / antennas
        add_up(grid, times, pattern, model, turns, residuals)
        changed = False
        for antenna in range(antennas):
            thermal, assumed, taken = noise_powers[antenna], noises[antenna], freedom[antenna]
            if fits:  # What the cells show beyond the thermal noise is put down to distortion.
                spare = max(cells - tracked - _total(taken[CHANNEL]) - _total(taken[DRIFT]), 0)
                left = _total(residuals.energies[antenna]) + NOISE_PRIOR_CELLS * assumed
                found = np.maximum(left / (spare + NOISE_PRIOR_CELLS), 1e-3 * thermal)
                distortions[antenna] = (found - thermal) / (_total(powers[antenna]) / used + 1e-36)
            found = _expect(thermal, distortions[antenna], powers[antenna], model.noise[antenna])
            noises[antenna] = found

            # Estimate again each drift, and then each channel, that the cells belie.
            for sender in range(senders if fits <= MAX_REFITS else 0):
                again = not (fits and assumed / NOISE_TOLERANCE < found < assumed * NOISE_TOLERANCE)
                for order in range(DRIFT if fits else CHANNEL, -1, -1):
                    precision, surprise = _read(
                        order, antenna, sender, model, residuals, raw, variance
                    )
                    if surprise > 1 or (order == CHANNEL and again):
                        _allow_for_drift(-order, antenna, sender, model, residuals)
                        yield order, antenna, sender, raw, variance
                        _allow_for_drift(order, antenna, sender, model, residuals)
                        worth = errors[order, antenna, sender] * precision
                        freedom[antenna, order, sender] = min(worth, used)
                        again = changed = True
        if not changed:
            break

    # The data's noise includes the errors of the drifts and phases, and any narrow interferer.
    levels[1] = _common_distortion(model.channels, residuals, distortions)
    for antenna in range(antennas):
        factor = 1 + (_total(freedom[antenna, DRIFT]) + tracked) / cells
        for at in range(used):
            energy, count = residuals.energies[antenna, at], residuals.counts[at]
            expected = model.noise[antenna, at]
            hit = energy > expected * (count + 6 * math.sqrt(count))
            found = (energy / count if hit else expected) * factor
            model.noise[antenna, at] = found - levels[1] * powers[antenna, at]


@subkernel
def _read(
    order: int, antenna: int, sender: int, model: Model, residuals: Residuals, raw: Complex,
    variance: Floats,
) -> tuple[float, float]:  # fmt: skip
    fitted = (model.drifts if order else model.channels)[antenna, sender]
    sums = residuals.errors[order, antenna, sender], residuals.weights[2 * order, sender]
    return read_raw(fitted, sums[0], sums[1], model.noise[antenna], raw, variance)


@subkernel
def _allow_for_drift(
    sign: int, antenna: int, sender: int, model: Model, residuals: Residuals
) -> None:
    """Take what a link's drift explains out of its channel's errors, or with -1 put it back."""
    for at in range(model.drifts.shape[2] if sign else 0):
        moved = model.drifts[antenna, sender, at] * residuals.weights[1, sender, at]
        residuals.errors[CHANNEL, antenna, sender, at] -= moved * np.float32(sign)


@subkernel
def _common_distortion(channels: Complex, residuals: Residuals, distortions: Floats) -> float:
    """Fit D in E[e·eᴴ] = D·Σₘ hₘ·hₘᴴ to neighbouring antennas' errors.

    That much arose at the senders, and so can be rejected as a stream can. The rest is white.
    """
    match, norm = 0.0, 1e-300
    for antenna in range(1, len(channels)):
        for at in range(channels.shape[2]):
            expected = 0j
            for sender in range(channels.shape[1]):
                expected += channels[antenna, sender, at] * np.conj(
                    channels[antenna - 1, sender, at]
                )
            match += (residuals.products[antenna, at] * np.conj(expected)).real
            norm += residuals.counts[at] * (expected.real**2 + expected.imag**2)
    common = match / norm
    for distortion in distortions:
        common = min(common, distortion)
    return common if common > 0 else 0.0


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
def _expect(noise_power: float, distortion: float, powers: Floats, noise: Floats) -> float:
    """Fill noise[subcarrier], in which distortion follows the received `powers`; give its mean."""
    mean = noise_power + distortion * _total(powers) / len(powers)
    for at in range(len(noise)):
        noise[at] = min(noise_power, mean) + max(distortion, 0.0) * powers[at]
    return mean


@subkernel
def _total(values: Floats) -> float:
    total = 0.0
    for value in values:
        total += value
    return total
