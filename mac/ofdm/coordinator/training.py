"""Which bursts can do without training, since their listeners still know the channels.

Such a burst is only data symbols, whose pilots give each sender's phase.
"""

from collections import defaultdict
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.protocol.cast import Cast
from mac.ofdm.protocol.messages import Link
from mac.ofdm.protocol.segment import Segment
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform

SHORT = 6  # data symbols for each of training; a longer burst gains more from a fit of its own
MOST_CHANGE = 0.1  # of the noise and distortion, in a channel since its training
OLDEST_SAMPLES = 500_000  # for a Doppler shift may be too small to be measured


class SharedTraining:
    """Times are in samples."""

    def __init__(self, csi: Csi) -> None:
        self.air, self.estimates = csi.air, csi.estimates
        self._times: dict[Any, dict[Link, float]] = defaultdict(dict)

    def is_needed(self, cast: Cast, data_symbols: int, time: int) -> bool:
        estimates, waveform = self.estimates, self.air.waveform
        if estimates.medians.fading is None or data_symbols not in _short(
            waveform, cast.port_count
        ):
            return True
        age = min(
            (MOST_CHANGE * estimates.floor) ** 0.5 / (estimates.doppler + 1e-30), OLDEST_SAMPLES
        )
        times = self._times_for(cast)
        return any(
            times.get((m, k), -np.inf) < time - age for m in cast.senders for k in cast.listeners
        )

    def note(self, segment: Segment, time: int) -> None:
        if segment.burst.trained:
            links = product(segment.cast.senders, segment.shares)
            self._times_for(segment.cast).update(dict.fromkeys(links, time))

    def _times_for(self, cast: Cast) -> dict[Link, float]:
        """What a listener knows holds for one timing, waveform and power of the known cells."""
        air = self.air
        power = air.settings.power == "total" and len(cast.senders)
        return self._times[air.counts["synchronisations"], air.waveform, power]


@cache
def _short(waveform: Waveform, ports: int) -> range:
    """Give the numbers of data symbols that are few, yet hold a pilot of every port."""
    least = int(slot_pattern(waveform, ports).pilots.any(axis=2).argmax(axis=1).max()) + 1
    return range(least, SHORT * waveform.training_symbols(ports) + 1)
