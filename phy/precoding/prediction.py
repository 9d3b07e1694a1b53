"""Predict a moving channel from past readings of it, and measure how fast it moves.

Times are in samples, and `doppler` is the rms Doppler shift ω in radians a sample. Over a short
time τ a channel changes by (ωτ)² of its power.
"""

import math
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Complex, Floats

READINGS_KEPT = 6
SAME_CHANNEL = 3e-5  # of the power: two ways of reading a still channel may differ by so much
CLEAR_CHANGE = 20  # times the readings' errors
MODE_FLOOR, TURN_SHARE = 1e-5, 0.4
WILD_TURN = 25  # times the expected variance
TURNED_SHARE = 0.5  # of the mean change, that the median path hides in its common phase


class Reading(NamedTuple):
    time: float
    channel: Complex  # [path, mode], with a path for each pair of antennas
    error: float  # its power, in all


def energy(values: Complex) -> float:
    return float(np.vdot(values, values).real)


def wiener(times: Floats, time: ArrayLike, doppler: float, noise: Floats) -> tuple[Floats, Floats]:
    """Give the weights that predict a channel from readings at `times`, and its error.

    `noise` and the error are over the channel's power. The correlation is taken as
    1/(1 + (ωτ)²/6)³, whose spectrum has a longer tail than Clarke's.
    """
    times = np.concatenate([times, np.asarray(time)[..., None]], axis=-1)
    correlations = (1 + (doppler * (times[..., None] - times[..., None, :])) ** 2 / 6) ** -3
    among, wanted = correlations[..., :-1, :-1], correlations[..., :-1, -1:]
    among = among + (noise[..., None] + 1e-7) * np.eye(noise.shape[-1])
    weights = np.linalg.solve(among, np.broadcast_to(wanted, (*among.shape[:-1], 1)))
    return weights[..., 0], np.maximum(1 - (weights * wanted).sum(axis=(-2, -1)), 0)


class History:
    """One link's latest readings."""

    def __init__(self) -> None:
        self.readings: deque[Reading] = deque(maxlen=READINGS_KEPT)
        self._anchor: Reading | None = None  # kept until the channel has clearly left it

    def add(self, reading: Reading) -> float | None:
        """Take a reading, and give the Doppler that it shows, if it is strong enough to show any.

        ω² = (min over θ of |b - a·exp(jθ)|², less the errors) / (power·τ²), for readings a and b
        that are τ apart. Oscillators turn the common phase too, so its share is made up for.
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
        moved = max(change - 1.2 * doubt, 0) / power / (1 - TURNED_SHARE / len(reading.channel))
        return math.sqrt(moved) / (reading.time - anchor.time)


def predict(
    histories: Sequence[History], time: float, doppler: float, phase_variance: float
) -> tuple[Complex, Floats]:
    """Give the Wiener predictions [link, path, mode] at `time`, and the powers of their errors.

    The links have equally many readings and paths. `phase_variance` is what the oscillators add
    to each reading.

    >>> history, turning = History(), lambda time: np.exp([[1e-5j * time, -1e-5j * time]])
    >>> for time in 0, 10_000, 20_000:
    ...     _ = history.add(Reading(time, turning(time), 1e-6))
    >>> (channel,), _ = predict([history], 30_000, 1e-5, 0)
    >>> held = energy(turning(20_000) - turning(30_000))
    >>> energy(channel - turning(30_000)) < held / 100
    True
    """
    columns = zip(*(zip(*one.readings, strict=True) for one in histories), strict=True)
    times, channels, errors = map(np.array, columns)  # each [link, reading, ...]
    counts, paths = np.maximum((channels != 0).sum(axis=3), 1), channels.shape[2]
    shapes, errors = channels[..., : counts.max()], errors / counts.sum(axis=2)
    turns = np.angle(np.vecdot(shapes[:, -1:], shapes).sum(axis=2))
    shapes = shapes * np.exp(-1j * turns)[..., None, None]  # [link, reading, path, mode]
    powers = np.square(np.abs(shapes)).mean(axis=(1, 2)) + 1e-30
    power, turn_share = powers.sum(axis=1) * paths, TURN_SHARE / paths
    noise = np.empty(
        (len(times), powers.shape[1] + 1, times.shape[1])
    )  # each mode's, and the turn's
    noise[:, :-1] = errors[:, None] / powers[..., None] + MODE_FLOOR
    noise[:, -1] = (phase_variance + errors / power[:, None]) / turn_share
    weights, left = wiener(times[:, None], np.full((len(times), 1), time), doppler, noise)
    # Free-running oscillators turn readings further than movement can.
    expected = (doppler * (times - times[:, -1:])) ** 2 + phase_variance + 1e-3
    turn = np.vecdot(weights[:, -1], turns) * (turns**2 <= WILD_TURN * expected).all(axis=1)
    found = np.zeros_like(channels[:, 0])
    mixed = np.einsum("lmr,lrpm->lpm", weights[:, :-1], shapes)
    found[..., : powers.shape[1]] = mixed * np.exp(1j * turn)[:, None, None]
    return found, np.vecdot(left[:, :-1], powers) * paths + left[:, -1] * turn_share * power
