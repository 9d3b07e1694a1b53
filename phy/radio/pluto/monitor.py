"""What a unit receives while it is not sending: a steady offset, and perhaps clipping.

Its own oscillator leaks into its receiver, and can be stronger there than the other units. Its own
sends may clip, which is harmless, since no node listens while it sends.
"""

import numpy as np

from phy.radio.devices.levels import count_beyond
from phy.radio.devices.probes import RINGING_SAMPLES
from phy.radio.pluto.converters import FULL_SCALE, RX_SCALE, Rails

OFFSET_SAMPLES = 1 << 17  # over which the offset is averaged


class Monitor:
    def __init__(self) -> None:
        self.offset = 0j  # on the scale of captures
        self.watched_samples = self.rx_clipped_samples = self.tx_clipped_samples = 0
        self._sends: list[tuple[int, int]] = []
        self._quiet_samples: int | None = None  # None while paused

    def reset(self, watching: bool) -> None:
        """Forget the offset, which changes with the gain and with the oscillators' phases."""
        self.offset, self._quiet_samples = 0j, 0 if watching else None
        self._sends.clear()

    def note_send(self, start: int, count: int) -> None:
        self._sends.append((start - RINGING_SAMPLES, start + count + RINGING_SAMPLES))

    def watch(self, start: int, rails: Rails) -> None:
        """Take the next received samples."""
        if self._quiet_samples is None:
            return
        stop = start + len(rails) // 2
        if own := [(a, b) for a, b in self._sends if a < stop and b > start]:
            is_quiet = np.ones(stop - start, bool)
            for first, last in own:
                is_quiet[max(first - start, 0) : last - start] = False
            rails = rails.view(np.int32)[is_quiet].view(np.int16)
        self._sends = [(a, b) for a, b in self._sends if b > stop]
        if count := len(rails) // 2:
            self._quiet_samples += count
            mean = complex(rails[::2].sum(), rails[1::2].sum()) * float(RX_SCALE) / count
            weight = min(count / min(self._quiet_samples, OFFSET_SAMPLES), 1)
            self.offset += weight * (mean - self.offset)
            self.watched_samples += count
            self.rx_clipped_samples += count_beyond(rails, FULL_SCALE)
