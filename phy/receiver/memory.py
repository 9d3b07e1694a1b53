"""A listener's running estimate of its channel from each sender.

It averages bursts while a channel holds still, and forgets them when it moves.
"""

from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels.jit import subkernel
from phy.receiver.compare import align

CHANGE_THRESHOLD = 1.4  # a difference this many times the expected one means the channel moved
LEAST_GAIN = 0.15
UNHEARD = 1e30  # the variance of a channel of which nothing is known
FIRST_DISTORTION = 1e-4  # of the received power, until a burst has been heard


class Memory(NamedTuple):
    channels: Complex  # [sender, antenna, subcarrier]
    variances: Floats  # [sender, antenna], of their errors
    distortions: Floats  # [antenna], and then the part that the antennas have in common

    @classmethod
    def blank(cls, antennas: int, subcarriers: int) -> Memory:
        distortions = np.array([FIRST_DISTORTION] * antennas + [0])
        return cls(np.zeros((0, antennas, subcarriers), "c8"), np.zeros((0, antennas)), distortions)

    def with_room_for(self, sender: int) -> Memory:
        if (new := sender + 1 - len(self.channels)) <= 0:
            return self
        return self._replace(
            channels=np.pad(self.channels, ((0, new), (0, 0), (0, 0))),
            variances=np.pad(self.variances, ((0, new), (0, 0)), constant_values=UNHEARD),
        )


@subkernel
def blend(channel: Complex, variance: float, kept: Complex, kept_variance: float) -> float:
    """Improve a [subcarrier] estimate in place, at its phase and timing, and keep it.

    Gives its variance.
    """
    if variance and kept_variance < UNHEARD:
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
