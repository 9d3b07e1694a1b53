"""Fitting the senders' channels to all the known cells of a slot's burst.

At each antenna, sender m's channel at time t is (channels[m] + t·drifts[m])·exp(jθₘ(t)). The three
parts are fitted in turn to the training and pilots, until those hold nothing more. What is left is
the noise.
"""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels import simd
from phy.kernels.callback import call
from phy.kernels.jit import kernel_part, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.pattern import Pattern
from phy.receiver.memory import Memory
from phy.receiver.residuals import Residuals, add_up, read_raw
from phy.receiver.smoothing import smooth_in_place
from phy.receiver.tracking import PHASE, Model, start_tracking, track

CHANNEL, DRIFT = range(2)
NOISE_PRIOR_CELLS = 48  # the weight of the expected noise against a burst's own pilots
FIRST_CHANNEL_ERROR = 0.03  # of the received power: how far a channel may move from its training
MAX_REFITS = 3
NOISE_TOLERANCE = 1.6  # an estimate made for noise that was out by more than this is made again


class Estimating(NamedTuple):
    """The estimator of channels. That of drifts is always the built-in one."""

    address: int  # of a `Callback` that replaces `raw` by its estimate, or 0 for the built-in one
    raw: Complex  # [subcarrier]
    variance: Floats
    modes: Floats  # from here on, a `smoothing.Bank`
    eigenvalues: Floats
    first_modes: Indices
    table: Complex


@kernel_part
def fit_burst(
    grid: Complex, times: Floats, pattern: Pattern, model: Model, turns: Floats,
    noise_powers: Floats, cfo_variance: float, estimating: Estimating, errors: Floats,
    distortions: Floats,
) -> tuple[float, float]:  # fmt: skip
    """Fill a blank `Model`, `turns` as `track` does, and the channels' errors[antenna, sender].

    distortions[antenna] are corrected, and `times` are made to count from the burst's middle. Gives
    the time of that, and the distortion that the antennas have in common.
    """
    (antennas, senders, used), known = model.channels.shape, pattern.training.shape[1]
    address, raw, variance, modes, eigenvalues, first_modes, table = estimating
    cells, middle, age = _centre(times, known, used, pattern.pilots.shape[2])
    residuals = Residuals(
        np.empty((2, antennas, senders, used), np.complex64),
        np.empty((3, senders, used), np.float32),
        np.empty_like(model.noise),
        np.empty((antennas, used), np.complex64),
        np.empty(used, np.float32),
    )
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
                        if address and order == CHANNEL:
                            error = call(address)
                        else:
                            error = smooth_in_place(
                                raw, variance, modes, eigenvalues, first_modes, table
                            )
                        _adopt(order, antenna, sender, raw, model, residuals)
                        errors[antenna, sender] = error  # A drift is followed by its channel.
                        freedom[antenna, order, sender] = min(error * precision, used)
                        again = changed = True
        if not changed:
            break

    # The data's noise includes the errors of the drifts and phases, and any narrow interferer.
    common = _common_distortion(model.channels, residuals, distortions)
    for antenna in range(antennas):
        factor = 1 + (_total(freedom[antenna, DRIFT]) + tracked) / cells
        for at in range(used):
            energy, count = residuals.energies[antenna, at], residuals.counts[at]
            expected = model.noise[antenna, at]
            hit = energy > expected * (count + 6 * math.sqrt(count))
            found = (energy / count if hit else expected) * factor
            model.noise[antenna, at] = found - common * powers[antenna, at]
    return middle, common


@kernel_part
def fit_phases(
    grid: Complex, times: Floats, pattern: Pattern, model: Model, turns: Floats,
    noise_powers: Floats, cfo_variance: float, memory: Memory, senders: Indices, errors: Floats,
) -> float:  # fmt: skip
    """`fit_burst` with no training: channels are recalled, and pilots give only their phases."""
    (antennas, _, used), common = model.channels.shape, memory.distortions[-1]
    middle = _centre(times, np.int64(0), used, pattern.pilots.shape[2])[1]
    for antenna in range(antennas):
        noise = model.noise[antenna]
        for at in range(used):
            noise[at] = noise_powers[antenna]
        for at, sender in enumerate(senders):
            channel, errors[antenna, at] = (
                model.channels[antenna, at],
                memory.variances[sender, antenna],
            )
            for column in range(used):
                channel[column] = memory.channels[sender, antenna, column]
            _add_noise(noise, errors[antenna, at], memory.distortions[antenna], channel)
    start_tracking(model, 0.0, 0.0, cfo_variance, 0.0)
    track(grid, times, pattern, np.int64(0), model, turns)
    for node in range(len(model.beliefs)):
        share = model.beliefs[node, PHASE, 2] - common
        for antenna in range(antennas):
            for at in range(model.first_senders[node], model.first_senders[node + 1]):
                _add_noise(model.noise[antenna], 0.0, share, model.channels[antenna, at])
    return middle


@subkernel
def _add_noise(noise: Floats, power: float, share: float, channel: Complex) -> None:
    for at in range(0, len(noise), LANES):
        store(noise, at, load(noise, at) + simd.power(load(channel, at)) * share + power)


@subkernel
def _read(
    order: int, antenna: int, sender: int, model: Model, residuals: Residuals, raw: Complex,
    variance: Floats,
) -> tuple[float, float]:  # fmt: skip
    fitted = (model.drifts if order else model.channels)[antenna, sender]
    sums = residuals.errors[order, antenna, sender], residuals.weights[2 * order, sender]
    return read_raw(fitted, sums[0], sums[1], model.noise[antenna], raw, variance)


@subkernel
def _adopt(
    order: int, antenna: int, sender: int, estimate: Complex, model: Model, residuals: Residuals
) -> None:
    """Take a link's new channel or drift. A drift explains some of its channel's errors."""
    fitted = (model.drifts if order else model.channels)[antenna, sender]
    errors, moments = residuals.errors[CHANNEL, antenna, sender], residuals.weights[1, sender]
    for at in range(0, len(fitted), LANES):
        if order:
            moved = (load(estimate, at) - load(fitted, at)) * load(moments, at)
            store(errors, at, load(errors, at) - moved)
        store(fitted, at, load(estimate, at))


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
    age = times[known] - trained / max(known, 1)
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
