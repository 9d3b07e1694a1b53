"""The airtime accounts: a log of the intervals for which the job holds the medium.

Each is payload, padding, training, control, retransmission or idle, as docs/air.md defines them.
"""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from mac.link import AirtimeLog
from mac.ofdm.protocol.layout import BEACON_SAMPLES, RoundLayout
from mac.ofdm.protocol.segment import Segment
from phy import coding
from phy.coding.mcs import MCS_TABLE
from phy.sync.burst import SyncBurst


class Use(NamedTuple):
    """What a burst's time counts as."""

    symbols: dict[str, float]  # by kind, in order
    energy: float  # in symbols at one node's full power

    @classmethod
    def of(
        cls, segment: Segment, fastest: list[int], powers: list[float], gain: float, is_retry: bool
    ) -> Use:
        """Take each layer's best MCS and its power, and the `gain` of training and pilots.

        Payload is the mean time that the listeners' own bytes need at their streams' best rates.
        The rest of the data symbols, spent waiting for a longer or slower piece, is padding.
        """
        data, cast, waveform = segment.burst.data_symbols, segment.cast, segment.waveform
        training, known = segment.symbol_count - data, len(cast.senders) * gain**2
        energy = known * data * len(waveform.pilot_columns)
        for power, layer in zip(powers, segment.layers, strict=True):
            energy += power * coding.symbol_count(layer.size, layer.mcs)
        energy = known * training + energy / len(waveform.carriers)
        if is_retry:
            return cls({"retransmission": segment.symbol_count}, energy)
        cells = sum(
            coding.symbol_count(share.wanted_bytes, MCS_TABLE[fastest[share.layer]])
            / cast.layer_counts[share.stream]
            for shares in segment.shares.values()
            for share in shares
        )
        payload = min(cells / len(waveform.data_columns) / len(cast.listeners), data)
        return cls({"training": training, "payload": payload, "padding": data - payload}, energy)


class Bookings(AirtimeLog):
    """Each booking starts where the last ended. Times are samples since a synchronisation."""

    def __init__(self, sample_rate_hz: float) -> None:
        super().__init__()
        self.end = 0.0
        self.released_until = 0.0  # until then, an empty medium is not the job's
        self.trip_end = 0.0  # until then, it is empty since a message is on its way
        self.energy_samples = 0.0  # at one node's full power
        self._rate_hz = sample_rate_hz
        self._origin = 0.0  # of the latest synchronisation, on the link's clock

    def seconds(self, time: float) -> float:
        """Give a time on the link's clock."""
        return (self._origin + time) / self._rate_hz

    def time_at(self, time_s: float) -> float:
        return time_s * self._rate_hz - self._origin

    def book(self, kind: str, until: float) -> None:
        if kind == "idle":
            self.end = max(self.end, min(self.released_until, until))
            self.book("control", min(self.trip_end, until))
        if until > self.end:
            self.add(kind, self.seconds(self.end), self.seconds(until))
            self.end = until

    def book_sync(self, burst: SyncBurst) -> None:
        """Book a synchronisation burst, from whose start times then count."""
        self._origin += self.end
        self.released_until -= self.end
        self.end = self.trip_end = 0.0
        period = burst.waveform.symbol_samples
        for first, count in burst.runs:
            self.book("idle", first * period)
            self.book("training", (first + count) * period)
            self.energy_samples += count * period

    def book_round(self, start: int, layout: RoundLayout, uses: Sequence[Use]) -> None:
        """Book a round and the gap before it. Probes and the beacon are training."""
        self.energy_samples += BEACON_SAMPLES
        runs = [(layout.beacon, BEACON_SAMPLES, deque([("training", 0.0)]))]
        probes = [Use({"training": 1}, len(probe.senders)) for probe in layout.sounding.probes]
        for part, use in zip(layout.parts, [*probes, *uses], strict=True):
            period = part.waveform.symbol_samples
            self.energy_samples += use.energy * period
            left = deque((kind, symbols * period) for kind, symbols in use.symbols.items())
            runs += [(at, count * period, left) for at, count in part.runs]
        for at, length, left in sorted(runs, key=lambda run: run[0]):
            self.book("idle", start + at)
            stop = start + at + length
            while len(left) > 1 and self.end + left[0][1] <= stop:
                kind, samples = left.popleft()
                self.book(kind, self.end + samples)
            left[0] = left[0][0], left[0][1] - (stop - self.end)  # for after the beacon
            self.book(left[0][0], stop)
