"""A listener's running estimate of its channel from each sender."""

from typing import NamedTuple

from phy.arrays import Complex
from phy.ofdm.waveform import Waveform
from phy.receiver.compare import aligned_onto, mean_power
from phy.receiver.smoothing import smooth

CHANGE_THRESHOLD = 1.4  # a difference this many times the expected one means the channel moved
LEAST_GAIN = 0.15


class Estimate(NamedTuple):
    channel: Complex  # [carrier]
    error_variance: float


class ChannelMemory:
    """Averages raw estimates while the channel holds still, and forgets them when it moves."""

    def __init__(self, waveform: Waveform) -> None:
        self.waveform = waveform
        self._raw: dict[int, Estimate] = {}

    def update(self, sender: int, raw: Complex, variance: float) -> Estimate:
        """Add a raw [carrier] estimate; return the best one, in the new one's phase and timing."""
        if sender in self._raw:
            earlier, earlier_variance = self._raw[sender]
            earlier, _ = aligned_onto(self.waveform, raw, earlier)
            difference = mean_power(raw - earlier)
            if difference > CHANGE_THRESHOLD * (variance + earlier_variance):
                earlier_variance = difference - variance
            gain = max(earlier_variance / (earlier_variance + variance), LEAST_GAIN)
            raw = earlier + gain * (raw - earlier)
            variance = (1 - gain) ** 2 * earlier_variance + gain**2 * variance
        self._raw[sender] = Estimate(raw, variance)
        return Estimate(*smooth(self.waveform, raw, variance))
