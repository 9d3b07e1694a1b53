"""What the coordinator asks of a node's radio port. Times are in samples on the lead's clock."""

from typing import Any, cast

from mac.control import Command
from mac.ofdm.messages import Lock, Report, Rules
from mac.ofdm.node.port import RadioPort
from mac.station import Station
from phy.radio.interface import RadioInfo


def _port(station: Station) -> RadioPort:
    return cast(RadioPort, station.port)


class Describe(Command[RadioInfo], frozen=True):
    def run(self, station: Station) -> RadioInfo:
        return _port(station).radio.info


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


class Rehearse(Command[None], frozen=True):
    fft_size: int
    prefix_samples: int

    def run(self, station: Station) -> None:
        _port(station).rehearse(self.fft_size, self.prefix_samples)


class Tune(Command[None], frozen=True):
    rules: Rules

    def run(self, station: Station) -> None:
        _port(station).tune(self.rules)


class ReadClock(Command[int], frozen=True):
    def run(self, station: Station) -> int:
        return _port(station).now()


class Round(Command[Report | None], frozen=True, omit_defaults=True):
    """Collect up to the slack before `start`, and then queue probes, bursts and a beacon."""

    start: int
    bursts: bytes = b""  # these three as `wire` writes them
    survey: bytes = b""
    channels: tuple[bytes, ...] = ()

    def run(self, station: Station) -> Report | None:
        port = _port(station)
        return port.play_round(self.start, self.bursts, self.survey, self.channels, station.store)


class Drain(Command[Report | None], frozen=True):
    until: int

    def run(self, station: Station) -> Report | None:
        return _port(station).drain(self.until)


class Diagnose(Command[dict[str, Any]], frozen=True):
    """Fetch measurements for the report, after the shuffle."""

    def run(self, station: Station) -> dict[str, Any]:
        return _port(station).diagnostics()
