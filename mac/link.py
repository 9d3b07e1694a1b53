"""What the MAC asks of a link: slots of bytes in, decoded pieces out."""

from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

from msgspec import Struct

from mac.schemes.forecast import IsStale, Predictor
from mac.slots import Piece, Slot, SlotShape
from phy.arrays import Floats


class Interval(NamedTuple):
    """A stretch of the link's clock for which the job held the medium."""

    kind: str  # a field of `Airtime`
    start_s: float
    stop_s: float


class Airtime(Struct):
    """The medium's time in seconds, by kind. docs/air.md says what each counts."""

    payload: float = 0.0
    padding: float = 0.0
    training: float = 0.0
    control: float = 0.0
    retransmission: float = 0.0
    idle: float = 0.0


class AirtimeLog:
    """Intervals in order, and their sum. Control is entered late, so readers name what is owed."""

    def __init__(self) -> None:
        self.intervals: list[Interval] = []
        self._totals_s = dict.fromkeys(Airtime.__struct_fields__, 0.0)

    def add(self, kind: str, start_s: float, stop_s: float) -> None:
        if stop_s > start_s:
            self.intervals.append(Interval(kind, start_s, stop_s))
            self._totals_s[kind] += stop_s - start_s

    def listed(self, owed: Interval) -> list[Interval]:
        return self.intervals + [owed] * (owed.stop_s > owed.start_s)

    def total(self, owed: Interval) -> Airtime:
        owed_s = self._totals_s[owed.kind] + (owed.stop_s - owed.start_s)
        return Airtime(**self._totals_s | {owed.kind: owed_s})

    def take(self) -> list[Interval]:
        taken, self.intervals = self.intervals, []
        return taken


class SlotRecord(Struct):
    """One slot as it went out, for the report's timeline."""

    start_s: float
    duration_s: float
    shape: SlotShape
    rates: tuple[str, ...]  # a name for each stream's rate, such as its layers' MCSs
    attempt: int
    lost_bytes: int


class Link(Predictor, Protocol):
    """The coordinator's end of a link. It reaches the nodes through a Control.

    Its clock counts seconds from its first beacon.
    """

    timeline: list[SlotRecord]

    @property
    def log(self) -> list[Interval]:
        """The airtime so far, in order and with no overlap. Its gaps are the job's waits."""

    @property
    def airtime(self) -> Airtime:
        """The sum of all that has been in `log`."""

    def take_log(self) -> list[Interval]:
        """Give `log`, and empty it."""

    @property
    def now_s(self) -> float:
        """The time, with all control messages so far paid for."""

    @property
    def sample_rate_hz(self) -> float: ...

    def rates(self, shapes: Sequence[SlotShape]) -> list[Floats]: ...

    def prepare(self) -> None:
        """Make `rates` and `send` ready for the live nodes. Call it before planning each pass."""

    def observe(self) -> None:
        """Prepare, and sound again a little later, so that `steady_s` and `rates` know Doppler."""

    def wait_until(self, time_s: float) -> None:
        """Release the medium until then, while the room runs on. A time that is past does nothing.

        Only what the link needs in order to carry on afterwards is airtime. It goes just before
        `time_s` where there is room. Radios that follow the wall clock need no such call.
        """

    def send(
        self,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int = 0,
        is_stale: IsStale | None = None,
        more: bool = False,
    ) -> list[Slot]:
        """Send slots once, and report each part of a piece that its receiver acknowledged.

        Attempts after 0 count as retransmission, and use safer rates as the number grows.
        The link passes over slots that it cannot serve. It stops early when a node goes silent,
        when coherence is lost, or when `is_stale` says so of the slots that are waiting, which
        it asks after each command. It returns all that never went on the air.

        `more` says that another pass follows at once. The last acknowledgements are then not
        waited for, and reach `on_delivered` during a later call.
        """

    def settle(self) -> None:
        """Wait for the acknowledgements that are still due."""

    def dead_links(self) -> list[tuple[int, int]]:
        """List the (sender, listener) pairs that carry nothing even at the lowest rate."""

    def weak_links(self) -> set[tuple[int, int]]:
        """Give the pairs of live nodes whose SNR is unknown or under 8 dB, with no forecast."""

    def explain(self, links: Collection[tuple[int, int]]) -> str:
        """Say in whole sentences why bytes do not get through on these links, and what helps."""

    def transmit_energy(self) -> float:
        """Sum the nodes' energy, in seconds at one node's full power."""

    def measurements(self) -> dict[str, Any]:
        """Gather what was measured, as JSON types. It costs no airtime and decides nothing."""
