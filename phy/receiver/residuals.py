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

    errors: Complex  # [n, sender, subcarrier]: Σ tⁿ e conj(x), for n = 0 and 1
    weights: Floats  # float32[n, sender, subcarrier]: Σ tⁿ |x|², for n = 0, 1 and 2
    energies: Floats  # float32[subcarrier]: Σ |e|²
    counts: Floats  # float32[subcarrier]


@subkernel
def add_up(
    grid: Complex,
    times: Floats,
    pattern: Pattern,
    model: Model,
    turns: Floats,
    residuals: Residuals,
) -> float:
    """Fill `residuals` from a whole burst's grid[symbol, subcarrier], or from its training alone.

    Returns the energy that is left in all those cells.
    """
    training, pilots, pilot_columns, _ = pattern
    errors, weights, energies, counts = residuals
    errors[:], weights[:], energies[:], counts[:] = 0, 0, 0, 0
    known = training.shape[1]
    for sender in range(len(training)):
        for row in range(len(grid)):
            time, back, entry = np.float32(times[row]), np.complex64(1), 0
            if row >= known:
                phase, entry = turns[sender, row - known, PHASE], (row - known) % len(pilot_columns)
                back = np.complex64(complex(math.cos(phase), -math.sin(phase)))
            sent = training[sender, row] if row < known else pilots[sender, entry]
            for cell in range(len(sent)):
                if sent[cell] == 0:
                    continue
                at = np.uint64(cell if row < known else pilot_columns[entry, cell])
                channel = model.channels[sender, at] + time * model.drifts[sender, at]
                left = grid[row, at] * back - channel * sent[cell]
                power = sent[cell].real ** 2 + sent[cell].imag ** 2
                errors[0, sender, at] += left * np.conj(sent[cell])
                errors[1, sender, at] += left * np.conj(sent[cell]) * time
                weights[0, sender, at] += power
                weights[1, sender, at] += power * time
                weights[2, sender, at] += power * time * time
                energies[at] += left.real**2 + left.imag**2
                counts[at] += 1
    total = 0.0
    for energy in energies:
        total += energy
    return total


class Readings(NamedTuple):
    """Each sender's raw channel or drift, ready for an estimator."""

    raw: Complex  # [sender, subcarrier]
    variances: Floats  # float32[sender, subcarrier]; infinite where `raw` is interpolated
    precisions: Floats  # [sender]: the sum of their inverses
    surprises: Floats  # [sender]: how far `raw` is from the model; noise explains up to 1


@subkernel
def _least_squares(
    fitted: Complex, errors: Complex, weights: Floats, noise: Floats, out: Readings, sender: int
) -> None:
    """raw[subcarrier] = fitted + errors / weights. An unseen one's correction is interpolated."""
    raw, variance = out.raw[sender], out.variances[sender]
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
    out.precisions[sender] = precision
    out.surprises[sender] = surprise / (1.1 * seen + 3 * math.sqrt(seen) + 1)


@subkernel
def read_raw(
    order: int, fitted: Complex, residuals: Residuals, noise: Floats, out: Readings
) -> None:
    """Correct the channels (order 0) or drifts (1), fitted[sender, subcarrier], into `out`."""
    for sender in range(len(fitted)):
        sums = residuals.errors[order, sender], residuals.weights[2 * order, sender]
        _least_squares(fitted[sender], sums[0], sums[1], noise, out, sender)
