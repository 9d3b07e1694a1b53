"""A listener's running estimate of its channel from each sender."""

from collections.abc import Hashable, Sequence

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels.jit import subkernel
from phy.receiver.compare import align

CHANGE_THRESHOLD = 1.4  # a difference this many times the expected one means the channel moved
LEAST_GAIN = 0.15


class ChannelMemory:
    """Averages estimates while the channel holds still, and forgets them when it moves."""

    def __init__(self, antennas: int, subcarriers: int) -> None:
        self._rows: dict[Hashable, int] = {}
        self._channels = np.zeros((0, antennas, subcarriers), np.complex64)
        self._variances = np.zeros((0, antennas))

    def of(self, senders: Sequence[Hashable]) -> tuple[Indices, Complex, Floats]:
        """Give the senders' rows, in channels[row, antenna, subcarrier] and their variances."""
        rows = np.array([self._rows.setdefault(sender, len(self._rows)) for sender in senders])
        if new := len(self._rows) - len(self._channels):
            self._channels = np.pad(self._channels, ((0, new), (0, 0), (0, 0)))
            self._variances = np.pad(self._variances, ((0, new), (0, 0)), constant_values=np.inf)
        return rows, self._channels, self._variances


@subkernel
def blend(channel: Complex, variance: float, kept: Complex, kept_variance: float) -> float:
    """Improve a [subcarrier] estimate in place, at its phase and timing, and keep it.

    Gives its variance.
    """
    if variance and kept_variance < np.inf:
        align(channel, kept)
        variance = _average(channel, variance, kept, kept_variance)
    for at in range(len(channel)):
        kept[at] = channel[at]
    return variance


@subkernel
def _average(channel: Complex, variance: float, earlier: Complex, earlier_variance: float) -> float:
    difference = 0.0
    for at in range(len(channel)):
        change = channel[at] - earlier[at]
        difference += (change.real**2 + change.imag**2) / len(channel)
    if difference > CHANGE_THRESHOLD * (variance + earlier_variance):
        earlier_variance = difference - variance
    if not earlier_variance < np.inf or difference != difference:
        return variance
    gain = max(earlier_variance / (earlier_variance + variance), LEAST_GAIN)
    for at in range(len(channel)):
        channel[at] = earlier[at] + (channel[at] - earlier[at]) * np.float32(gain)
    return (1 - gain) ** 2 * earlier_variance + gain**2 * variance
