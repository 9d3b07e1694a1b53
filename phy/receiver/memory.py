"""A listener's running estimate of its channel from each sender."""

from phy.arrays import Complex
from phy.ofdm.waveform import Waveform
from phy.receiver.compare import aligned_onto, mean_power

CHANGE_THRESHOLD = 1.4  # a difference this many times the expected one means the channel moved
LEAST_GAIN = 0.15


class ChannelMemory:
    """Averages estimates while the channel holds still, and forgets them when it moves."""

    def __init__(self, waveform: Waveform) -> None:
        self.waveform = waveform
        self._kept: dict[int, tuple[Complex, float]] = {}

    def blend(self, sender: int, channel: Complex, variance: float) -> tuple[Complex, float]:
        """Add a [carrier] estimate; give the best, in its phase and timing, with its variance."""
        if sender in self._kept and variance:
            earlier, earlier_variance = self._kept[sender]
            earlier, _ = aligned_onto(self.waveform, channel, earlier)
            difference = mean_power(channel - earlier)
            if difference > CHANGE_THRESHOLD * (variance + earlier_variance):
                earlier_variance = difference - variance
            gain = max(earlier_variance / (earlier_variance + variance), LEAST_GAIN)
            channel = earlier + gain * (channel - earlier)
            variance = (1 - gain) ** 2 * earlier_variance + gain**2 * variance
        self._kept[sender] = channel, variance
        return channel, variance
