"""A listener's running estimate of its channel from each sender."""

import numpy as np

from phy.arrays import Complex
from phy.kernels.jit import kernel
from phy.receiver.compare import align

CHANGE_THRESHOLD = 1.4  # a difference this many times the expected one means the channel moved
LEAST_GAIN = 0.15


class ChannelMemory:
    """Averages estimates while the channel holds still, and forgets them when it moves."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[Complex, float]] = {}

    def blend(self, sender: int, channel: Complex, variance: float) -> float:
        """Improve a [subcarrier] estimate in place, at its phase and timing; give its variance."""
        if sender in self._kept and variance:
            earlier, earlier_variance = self._kept[sender]
            align(channel, earlier)
            variance = _average(channel, variance, earlier, earlier_variance)
        self._kept[sender] = channel, variance
        return variance


@kernel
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
