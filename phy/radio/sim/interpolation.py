"""The band-limited interpolator behind every fractional delay: a Kaiser-windowed sinc."""

import math

import numpy as np

from phy.arrays import Floats
from phy.radio.sim.kernels import WEIGHT_GROUP

SIGNAL_EDGE = 28 / 64  # cycles a sample that the default waveform reaches
MIN_WIDTH, MAX_WIDTH = 32, 64
_KAISER_BETA = 5.7
_WIDTH_TIMES_GUARD = 1.84  # for that beta: width × (0.5 - highest frequency served)


def interpolator_width(offset: float) -> int:
    """The weights needed by a signal that is off centre by `offset` cycles a sample."""
    guard = max(0.5 - SIGNAL_EDGE - offset, _WIDTH_TIMES_GUARD / MAX_WIDTH)
    groups = math.ceil(_WIDTH_TIMES_GUARD / guard / WEIGHT_GROUP)
    return min(max(groups * WEIGHT_GROUP, MIN_WIDTH), MAX_WIDTH)


def pulse(offsets: Floats, width: int) -> Floats:
    """The weight of a sample that lies `offsets` samples from the place being read."""
    inside = np.maximum(1 - (2 * offsets / width) ** 2, 0)
    window = np.i0(_KAISER_BETA * np.sqrt(inside)) / np.i0(_KAISER_BETA)
    return np.where(np.abs(offsets) <= width / 2, np.sinc(offsets) * window, 0)


def weights_at(fractions: Floats, width: int) -> Floats:
    """[fraction, weight] that read x(n + fraction) from x[n - width/2 + 1 : n + width/2 + 1]."""
    return pulse(np.arange(1 - width // 2, 1 + width // 2) - fractions[:, None], width)
