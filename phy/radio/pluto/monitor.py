"""What a unit receives while it is not sending: a steady offset, and perhaps clipping.

Its own oscillator leaks into its receiver, and can be stronger there than the other units. Its own
sends may clip, which is harmless, since no node listens while it sends.
"""

import numpy as np

from phy.radio.devices.levels import count_beyond
from phy.radio.devices.probes import RINGING_SAMPLES
from phy.radio.pluto.converters import FULL_SCALE, RX_SCALE, RawIq

OFFSET_SAMPLES = 1 << 17  # over which the offset is averaged


class Monitor:
    def __init__(self, antennas: int) -> None:
        self.offsets = np.zeros(antennas, complex)  # on the scale of captures
        self.watched_samples = self.rx_clipped_samples = self.tx_clipped_samples = 0
        self._sends: list[tuple[int, int]] = []
        self._quiet_samples: int | None = None  # None while paused

    def reset(self, watching: bool) -> None:
        """Forget the offset, which changes with the gain and with the oscillators' phases."""
        self.offsets[:], self._quiet_samples = 0, 0 if watching else None
        self._sends.clear()

    def note_send(self, start: int, count: int) -> None:
        self._sends.append((start - RINGING_SAMPLES, start + count + RINGING_SAMPLES))

    def watch(self, start: int, iq: RawIq) -> None:
        """Take the next received samples."""
        if self._quiet_samples is None:
            return
        width = 2 * len(self.offsets)  # numbers at each instant
        stop = start + len(iq) // width
        if own := [(a, b) for a, b in self._sends if a < stop and b > start]:
            is_quiet = np.ones(stop - start, bool)
            for first, last in own:
                is_quiet[max(first - start, 0) : last - start] = False
            iq = iq.view(f"i{2 * width}")[is_quiet].view(np.int16)
        self._sends = [(a, b) for a, b in self._sends if b > stop]
        if count := len(iq) // width:
            self._quiet_samples += count
            sums = np.array([iq[axis::width].sum() for axis in range(width)], float)
            means = sums.view(complex) * float(RX_SCALE) / count
            weight = min(count / min(self._quiet_samples, OFFSET_SAMPLES), 1)
            self.offsets += weight * (means - self.offsets)
            self.watched_samples += len(iq) // 2
            self.rx_clipped_samples += count_beyond(iq, FULL_SCALE)
