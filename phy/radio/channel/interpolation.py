"""The band-limited interpolator behind every fractional delay: a Kaiser-windowed sinc."""

import math
from functools import cache

import numpy as np

from phy.arrays import Floats

SIGNAL_EDGE = 28 / 64  # cycles a sample that the default waveform reaches
MIN_WIDTH, MAX_WIDTH = 32, 64
FRACTIONS = 2048  # of a sample, to which rounding a delay errs by under -70 dB
RUN = 16  # samples that a filter computes at once; any left over are slower
_WIDTH_STEP = 8
_KAISER_BETA = 5.7
_WIDTH_TIMES_GUARD = 1.84  # for that beta: width × (0.5 - highest frequency served)


def interpolator_width(offset: float) -> int:
    """The weights needed by a signal that is off centre by `offset` cycles a sample."""
    guard = max(0.5 - SIGNAL_EDGE - offset, _WIDTH_TIMES_GUARD / MAX_WIDTH)
    groups = math.ceil(_WIDTH_TIMES_GUARD / guard / _WIDTH_STEP)
    return min(max(groups * _WIDTH_STEP, MIN_WIDTH), MAX_WIDTH)


def pulse(offsets: Floats, width: int) -> Floats:
    """The weight of a sample that lies `offsets` samples from the place being read."""
    inside = np.maximum(1 - (2 * offsets / width) ** 2, 0)
    window = np.i0(_KAISER_BETA * np.sqrt(inside)) / np.i0(_KAISER_BETA)
    return np.where(np.abs(offsets) <= width / 2, np.sinc(offsets) * window, 0)


@cache
def delay_table(width: int) -> Floats:
    """`weights_at` each of the fractions from 0 to 1, which all media share so as to agree."""
    return weights_at(np.linspace(0, 1, FRACTIONS + 1), width).astype(np.float32)


def weights_at(fractions: Floats, width: int) -> Floats:
    """[fraction, weight] that read x(n + fraction) from x[n - width/2 + 1 : n + width/2 + 1]."""
    return pulse(np.arange(1 - width // 2, 1 + width // 2) - fractions[:, None], width)
