"""What the coordinator asks of a node's radio port. Times are in symbols on the lead's clock."""

from typing import Any, cast

from mac.control import Command
from mac.ofdm.messages import Burst, Feedback, Lock, Report
from mac.ofdm.port import RadioPort
from mac.station import Station
from phy.radio.interface import RadioInfo


def _port(station: Station) -> RadioPort:
    return cast(RadioPort, station.port)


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


class Describe(Command[RadioInfo], frozen=True):
    def run(self, station: Station) -> RadioInfo:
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
        return _port(station).play_round(
            self.start, self.slack, self.bursts, self.channels, station.store
        )


class Drain(Command[Report | None], frozen=True):
    until: int

    def run(self, station: Station) -> Report | None:
        return _port(station).drain(self.until)


class Diagnose(Command[dict[str, Any]], frozen=True):
    """Fetch measurements for the report, after the shuffle."""

    def run(self, station: Station) -> dict[str, Any]:
        return _port(station).diagnostics()
