"""What the coordinator and the nodes say to each other. Every byte is charged to airtime.

Times are in symbols on the lead node's clock.
"""

from typing import TYPE_CHECKING, Any, cast

from msgspec import Struct

from mac.control import Command
from mac.slots import Slot
from mac.station import Station

if TYPE_CHECKING:
    from mac.ofdm.port import RadioPort

STEPS_PER_DB = 2
STEPS_PER_DEGREE = 4
NOT_MEASURED = -1


class Message(Struct, frozen=True, array_like=True, omit_defaults=True):
    pass


class Burst(Message, frozen=True):
    """The next stretch of a slot. `slot` comes with its first burst only."""

    data_symbols: int
    mcs: bytes  # [stream], places in MCS_TABLE
    sizes: tuple[int, ...]  # [stream], bytes
    slot: Slot | None = None


class Acknowledgement(Message, frozen=True):
    """One listener's result for one burst."""

    sinr: int = 0  # the mean over carriers, in steps of a dB
    drift_db: int = -30  # the channel's change since sounding, over the noise
    phase_error: int = NOT_MEASURED  # rms between two senders, in steps of a degree
    lost: bytes = b""  # a bit for each block, first block highest; trailing zeros left out


class Report(Message, frozen=True):
    """What a node has to say after collecting. One with nothing to say sends nothing."""

    acknowledgements: tuple[Acknowledgement, ...] = ()
    late_at: int | None = None  # its clock, if it could not queue this round in time
    samples_lost: bool = False


class Lock(Message, frozen=True):
    hears_lead: bool
    now: int


class Feedback(Message, frozen=True):
    channels: dict[int, bytes]  # by sender
    offset_hz: int = 0
    beacon_error: int = NOT_MEASURED  # of its last prediction, in steps of a degree


def _port(station: Station) -> "RadioPort":
    return cast("RadioPort", station.port)


class SendSync(Command[None], frozen=True):
    """The lead queues its synchronisation burst, and the others a window for it."""

    lead: int
    wait_samples: int

    def run(self, station: Station) -> None:
        _port(station).queue_sync(self.lead, self.wait_samples)


class Acquire(Command[Lock | None], frozen=True):
    """Collect that window. None says that samples were lost."""

    def run(self, station: Station) -> Lock | None:
        return _port(station).acquire()


class Describe(Command[tuple[float, float, int]], frozen=True):
    """Give the radio's RadioInfo."""

    def run(self, station: Station) -> tuple[float, float, int]:
        return _port(station).radio.info


class ReadClock(Command[int], frozen=True):
    def run(self, station: Station) -> int:
        return _port(station).now()


class Sound(Command[Report | None], frozen=True):
    """Queue a round in which the senders train in turn."""

    start: int
    slack: int
    senders: tuple[int, ...]

    def run(self, station: Station) -> Report | None:
        return _port(station).sound(self.start, self.slack, self.senders)


class GiveFeedback(Command[Feedback], frozen=True):
    def run(self, station: Station) -> Feedback:
        return _port(station).feedback()


class Round(Command[Report | None], frozen=True, omit_defaults=True):
    """Collect up to `slack` symbols before `start`, and then queue these bursts and a beacon."""

    start: int
    slack: int
    bursts: tuple[Burst, ...]
    channels: tuple[tuple[int, int, bytes], ...] = ()  # sender, listener, feedback

    def run(self, station: Station) -> Report | None:
        return _port(station).play_round(self, station.store)


class Drain(Command[Report | None], frozen=True):
    until: int

    def run(self, station: Station) -> Report | None:
        return _port(station).drain(self.until)


class Diagnose(Command[dict[str, Any]], frozen=True):
    """Fetch measurements for the report, after the shuffle."""

    def run(self, station: Station) -> dict[str, Any]:
        return _port(station).diagnostics()
