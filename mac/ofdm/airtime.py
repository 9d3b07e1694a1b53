"""The airtime accounts: a log of the intervals for which the job holds the medium."""

from collections import deque
from collections.abc import Sequence

from mac.link import AirtimeLog
from mac.ofdm.layout import BEACON_SAMPLES, Layout

type Uses = Sequence[tuple[str, float]]  # stretches of a burst in order: kind and samples


class Bookings(AirtimeLog):
    """Each booking starts where the last ended. Times are samples since a synchronisation."""

    def __init__(self, sample_rate_hz: float) -> None:
        super().__init__()
        self.end = 0.0
        self.released_until = 0.0  # until then, an empty medium is not the job's
        self._rate_hz = sample_rate_hz
        self._origin = 0.0  # of the latest synchronisation, on the link's clock
        self._trip_end = 0.0

    def seconds(self, time: float) -> float:
        """Give a time on the link's clock."""
        return (self._origin + time) / self._rate_hz

    def time_at(self, time_s: float) -> float:
        return time_s * self._rate_hz - self._origin

    def restart(self) -> None:
        """Count times from the end of the log."""
        self._origin += self.end
        self.released_until -= self.end
        self.end = self._trip_end = 0.0

    def await_trip(self, until: float) -> None:
        """Count an empty medium as control until then, since a message is on its way."""
        self._trip_end = until

    def book(self, kind: str, until: float) -> None:
        if kind == "idle":
            self.end = max(self.end, min(self.released_until, until))
            self.book("control", min(self._trip_end, until))
        if until > self.end:
            self.add(kind, self.seconds(self.end), self.seconds(until))
            self.end = until

    def book_round(self, start: int, layout: Layout, uses: Sequence[Uses]) -> None:
        """Book a round and the gap before it. Probes and the beacon are training."""
        runs = [(layout.beacon, BEACON_SAMPLES, deque([("training", float(BEACON_SAMPLES))]))]
        probes: list[Uses] = [[("training", 0.0)]] * len(layout.survey.probes)
        for part, use in zip(layout.parts, [*probes, *uses], strict=True):
            left = deque(use)  # shared by both runs of a burst that pauses for the beacon
            runs += [(at, count * part.waveform.symbol_samples, left) for at, count in part.runs]
        for at, length, left in sorted(runs, key=lambda run: run[0]):
            self.book("idle", start + at)
            stop = start + at + length
            while len(left) > 1 and self.end + left[0][1] <= stop:
                kind, samples = left.popleft()
                self.book(kind, self.end + samples)
            left[0] = left[0][0], left[0][1] - (stop - self.end)
            self.book(left[0][0], stop)
