"""What a model leaves unexplained in a burst's known cells, and the raw estimates that follow."""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels.jit import kernel
from phy.ofdm.pattern import Pattern
from phy.receiver.tracking import PHASE, Model

_LEAST_WEIGHT = 0.1
"""A carrier with less than this share of the mean weight counts as unseen."""


class Misfit(NamedTuple):
    """Sums over cells in which x was sent at time t, and e is left."""

    errors: Complex  # [n, sender, carrier]: Σ tⁿ e conj(x), for n = 0 and 1
    weights: Floats  # float32[n, sender, carrier]: Σ tⁿ |x|², for n = 0, 1 and 2
    energies: Floats  # float32[carrier]: Σ |e|²
    counts: Floats  # float32[carrier]

    @classmethod
    def blank(cls, senders: int, carriers: int) -> "Misfit":
        sums = np.empty((2, senders, carriers), "c8"), np.empty((3, senders, carriers), "f4")
        return cls(*sums, np.empty(carriers, "f4"), np.empty(carriers, "f4"))


@kernel
def add_up(
    grid: Complex, times: Floats, pattern: Pattern, model: Model, turns: Floats, misfit: Misfit
) -> None:
    """Fill `misfit` from a whole burst's grid[symbol, carrier], or from its training alone."""
    training, pilots, pilot_columns, _ = pattern
    errors, weights, energies, counts = misfit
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


@kernel
def least_squares(
    fitted: Complex, errors: Complex, weights: Floats, noise: Floats, raw: Complex, variance: Floats
) -> float:
    """Fill raw[carrier] = fitted + errors / weights, and its variance.

    An unseen carrier's correction is interpolated, and its variance is infinite. Returns by how
    many times the corrections are larger than noise could well make them.
    """
    used, total, surprise, seen = len(raw), 0.0, 0.0, 0
    for weight in weights:
        total += weight
    last, before = -1, np.complex64(0)
    for at in range(used):
        raw[at], variance[at] = fitted[at], np.inf
        if weights[at] > _LEAST_WEIGHT * total / used:
            change, variance[at] = errors[at] * (1 / weights[at]), noise[at] / weights[at]
            for between in range(last + 1, at + 1):
                share = np.float32((between - last) / (at - last) if seen else 1)
                raw[between] += before + (change - before) * share
            surprise += (change.real**2 + change.imag**2) / variance[at]
            last, before, seen = at, np.complex64(change), seen + 1
    for at in range(last + 1, used):
        raw[at] += before
    return surprise / (1.1 * seen + 3 * math.sqrt(seen) + 1)
