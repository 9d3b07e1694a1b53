"""Where bursts and beacons lie in a round. Every node works this out for itself."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phy.arrays import Indices
from phy.sync.clock import BEACON_SYMBOLS

SOUNDING_SYMBOLS = 4  # for each sender


class RoundLayout(NamedTuple):
    bursts: Sequence[Indices]  # [symbol]: the times of each burst's symbols
    beacon: int
    end: int


def lay_out_round(start: int, slack: int, burst_lengths: Sequence[int]) -> RoundLayout:
    """Put the beacon at the last moment from which it can still correct a coming round.

    A burst that reaches the beacon pauses for it, and needs no new training afterwards.
    """
    length = sum(burst_lengths) + BEACON_SYMBOLS
    beacon = min((length - BEACON_SYMBOLS - slack) % length, length - BEACON_SYMBOLS)
    times = np.arange(start, start + length - BEACON_SYMBOLS)
    times[beacon:] += BEACON_SYMBOLS
    ends = np.cumsum(burst_lengths, dtype=int)
    bursts = [times[end - count : end] for end, count in zip(ends, burst_lengths, strict=True)]
    return RoundLayout(bursts, start + beacon, start + length)


def lay_out_sounding(start: int, sender_count: int) -> RoundLayout:
    return lay_out_round(start, 0, [SOUNDING_SYMBOLS] * sender_count)
