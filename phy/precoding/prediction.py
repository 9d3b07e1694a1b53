"""Predict a moving channel from past readings of it, and measure how fast it moves.

Times are in samples. A channel's **ageing** is its mean square Doppler shift, in radians a sample:
over a short time τ it changes by ageing·τ² of its power.
"""

from collections import deque
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex

READINGS_KEPT = 6
SAME_CHANNEL = 3e-5  # of the power: two ways of reading a still channel may differ by so much
CLEAR_CHANGE = 20  # times the readings' errors
WILD_TURN = 25  # times the expected variance
UNTURNED_SHARE = 0.5  # of the mean change, that the median link shows without its common phase


class Reading(NamedTuple):
    time: float
    channel: Complex  # [mode]
    error: float  # its power


def energy(values: Complex) -> float:
    return float(np.vdot(values, values).real)


class History:
    """One link's latest readings."""

    def __init__(self) -> None:
        self.readings: deque[Reading] = deque(maxlen=READINGS_KEPT)
        self._anchor: Reading | None = None  # kept until the channel has clearly left it

    def add(self, reading: Reading) -> float | None:
        """Take a reading, and give the ageing that it shows, if it is strong enough to show any.

        The common phase is left out, since oscillators turn that too.
        """
        self.readings.append(reading)
        anchor, self._anchor = self._anchor, self._anchor or reading
        if anchor is None or reading.time <= anchor.time:
            return None
        power = (energy(anchor.channel) + energy(reading.channel)) / 2
        change = 2 * (power - abs(complex(np.vdot(anchor.channel, reading.channel))))
        doubt = anchor.error + reading.error + SAME_CHANNEL * power
        if change > min(CLEAR_CHANGE * doubt, 0.5 * power):
            self._anchor = reading
        if power < 10 * doubt:
            return None
        moved = max(change - 1.2 * doubt, 0) / power / UNTURNED_SHARE
        return moved / (reading.time - anchor.time) ** 2

    def predict(self, time: float, ageing: float, phase_variance: float) -> tuple[Complex, float]:
        """Give the Wiener prediction of the channel at `time`, and the power of its error.

        The correlation is taken as 1/(1 + ageing·τ²/6)³, whose spectrum has a longer tail than
        Clarke's. `phase_variance` is what the oscillators add to each reading.

        >>> history, turning = History(), lambda time: np.exp([1e-5j * time, -1e-5j * time])
        >>> for time in 0, 10_000, 20_000:
        ...     _ = history.add(Reading(time, turning(time), 1e-6))
        >>> channel, _ = history.predict(30_000, 1e-10, 0)
        >>> held = energy(turning(20_000) - turning(30_000))
        >>> energy(channel - turning(30_000)) < held / 100
        True
        """
        times, channels, errors = (np.array(column) for column in zip(*self.readings, strict=True))
        power = energy(channels) / len(times) + 1e-30
        # Free-running oscillators turn readings further than movement can.
        turns = np.angle(channels @ channels[-1].conj())
        wild = turns**2 > WILD_TURN * (ageing * (times - times[-1]) ** 2 + phase_variance + 1e-3)
        if wild.any():
            channels = channels * np.exp(-1j * turns).astype(np.complex64)[:, None]
        times = np.append(times, time)
        correlations = (1 + ageing / 6 * np.subtract.outer(times, times) ** 2) ** -3
        among, wanted = correlations[:-1, :-1], correlations[-1, :-1]
        weights = np.linalg.solve(among + np.diag(errors / power + phase_variance + 1e-7), wanted)
        return weights.astype(np.float32) @ channels, power * max(1 - float(weights @ wanted), 0)
