"""What the MAC asks of a link: slots of bytes in, decoded pieces out."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from msgspec import Struct

from mac.schemes.forecast import IsStale, Predictor
from mac.slots import Piece, Slot, SlotShape
from phy.arrays import Floats


class Airtime(Struct):
    """The medium's time in seconds. The shuffle adds `control` from the bytes counted."""

    payload: float = 0.0
    padding: float = 0.0
    training: float = 0.0
    control: float = 0.0
    retransmission: float = 0.0
    idle: float = 0.0


class SlotRecord(Struct, frozen=True):
    """One slot as it went out, for the report's timeline."""

    start_s: float
    duration_s: float
    shape: SlotShape
    rates: tuple[str, ...]  # a name for each stream's rate, such as its MCS
    attempt: int
    lost_bytes: int


class Link(Predictor, Protocol):
    """The coordinator's end of a link. It reaches the nodes through a Control."""

    timeline: list[SlotRecord]

    @property
    def airtime(self) -> Airtime: ...

    @property
    def sample_rate_hz(self) -> float: ...

    def rates(self, shapes: Sequence[SlotShape]) -> list[Floats]: ...

    def prepare(self) -> None:
        """Make `rates` and `send` ready for the live nodes. Call it before planning each pass."""

    def sound_again(self) -> None:
        """Say that planning took time, so that what is known of the channels is too old to use."""

    def send(
        self,
        slots: Sequence[Slot],
        on_delivered: Callable[[Piece], None],
        attempt: int = 0,
        is_stale: IsStale | None = None,
    ) -> list[Slot]:
        """Send slots once, and report each part of a piece that its receiver acknowledged.

        Attempts after 0 count as retransmission, and use safer rates as the number grows.
        The link passes over slots that it cannot serve. It stops early when a node goes silent,
        when coherence is lost, or when `is_stale` says so of the slots that are waiting, which
        it asks whenever `rates` has changed. It returns all that never went on the air.
        """

    def dead_links(self) -> list[tuple[int, int]]:
        """List the (sender, listener) pairs that carry nothing even at the lowest rate."""

    def transmit_energy(self) -> float:
        """Sum the nodes' energy, in seconds at one node's full power."""

    def measurements(self) -> dict[str, Any]:
        """Gather what was measured, as JSON types. It costs no airtime and decides nothing."""
