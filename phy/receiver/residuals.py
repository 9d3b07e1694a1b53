"""What a model leaves unexplained in a burst's known cells, and the raw estimates that follow."""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels.jit import subkernel
from phy.ofdm.pattern import Pattern
from phy.receiver.tracking import PHASE, Model

_LEAST_WEIGHT = 0.1
"""A subcarrier with less than this share of the mean weight counts as unseen."""


class Residuals(NamedTuple):
    """Sums over cells in which x was sent at time t, and e is left."""

    errors: Complex  # [n, antenna, sender, subcarrier]: Σ tⁿ e conj(x), for n = 0 and 1
    weights: Floats  # float32[n, sender, subcarrier]: Σ tⁿ |x|², for n = 0, 1 and 2
    energies: Floats  # float32[antenna, subcarrier]: Σ |e|²
    products: Complex  # [antenna, subcarrier]: Σ e conj(e at the antenna before)
    counts: Floats  # float32[subcarrier]


@subkernel
def _scaled(value: complex, factor: float) -> complex:
    """Numba would make the factor complex first."""
    return complex(value.real * factor, value.imag * factor)


@subkernel
def add_up(
    grid: Complex,
    times: Floats,
    pattern: Pattern,
    model: Model,
    turns: Floats,
    residuals: Residuals,
) -> None:
    """Fill `residuals` from as many rows of grid[symbol, antenna, subcarrier] as have `times`."""
    training, pilots, pilot_columns, _ = pattern
    errors, weights, energies, products, counts = residuals
    errors[:], weights[:], energies[:], products[:], counts[:] = 0, 0, 0, 0, 0
    known = training.shape[1]
    for sender in range(len(training)):
        for row in range(len(times)):
            time, back, entry = np.float32(times[row]), np.complex64(1), 0
            if row >= known:
                phase = np.float32(turns[sender, row - known, PHASE])
                entry = (row - known) % len(pilot_columns)
                back = np.complex64(complex(math.cos(phase), -math.sin(phase)))
            sent = training[sender, row] if row < known else pilots[sender, entry]
            for cell in range(len(sent)):
                value = sent[cell].real  # All known cells are real.
                if value == 0:
                    continue
                at = np.uint64(cell if row < known else pilot_columns[entry, cell])
                power, before = value * value, np.complex64(0)
                weights[0, sender, at] += power
                weights[1, sender, at] += power * time
                weights[2, sender, at] += power * time * time
                counts[at] += 1
                for antenna in range(grid.shape[1]):
                    link = antenna, sender, at
                    channel = model.channels[link] + _scaled(model.drifts[link], time)
                    left = grid[row, antenna, at] * back - _scaled(channel, value)
                    errors[0, antenna, sender, at] += _scaled(left, value)
                    errors[1, antenna, sender, at] += _scaled(left, value * time)
                    energies[antenna, at] += left.real**2 + left.imag**2
                    if antenna:
                        products[antenna, at] += left * np.conj(before)
                    before = left


@subkernel
def read_raw(
    fitted: Complex, errors: Complex, weights: Floats, noise: Floats, raw: Complex, variance: Floats
) -> tuple[float, float]:
    """Correct one link's channel or drift: raw[subcarrier] = fitted + errors / weights.

    An unseen subcarrier's correction is interpolated, and its `variance` is infinite. Gives the sum
    of the variances' inverses, and how far `raw` is from `fitted`, where noise explains up to 1.
    """
    used, total, surprise, precision, seen = len(raw), 0.0, 0.0, 0.0, 0
    for weight in weights:
        total += weight
    last, before, least = -1, np.complex64(0), _LEAST_WEIGHT * total / used
    for at in range(used):
        raw[at], variance[at] = fitted[at], np.inf
        if weights[at] > least:
            share, worth = np.float32(1) / weights[at], weights[at] / noise[at]
            change, variance[at] = errors[at] * share, noise[at] * share
            raw[at] += change
            for between in range(last + 1, at):
                share = np.float32((between - last) / (at - last) if seen else 1)
                raw[between] += before + (change - before) * share
            surprise, precision = (
                surprise + (change.real**2 + change.imag**2) * worth,
                precision + worth,
            )
            last, before, seen = at, change, seen + 1
    for at in range(last + 1, used):
        raw[at] += before
    return precision, surprise / (1.1 * seen + 3 * math.sqrt(seen) + 1)
