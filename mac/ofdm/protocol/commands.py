"""What the coordinator asks of a node's port. Times are in samples on the lead's clock."""

from collections.abc import Callable
from typing import Any, ClassVar

from msgspec.structs import astuple

from mac.control import Command
from mac.ofdm.protocol.messages import Report, Rules
from mac.station import Station
from phy.radio.interface import RadioInfo


class _PortCommand[Reply](Command[Reply], frozen=True):
    """Calls a method of `RadioPort` with its fields."""

    method: ClassVar[str]

    def run(self, station: Station) -> Reply:
        return getattr(station.port, self.method)(*astuple(self))


class Describe(_PortCommand[RadioInfo], frozen=True):
    method = "describe"


class ReadClock(_PortCommand[int], frozen=True):
    method = "now"


class SendSync(_PortCommand[None], frozen=True):
    method = "queue_sync"
    rules: Rules
    wait_samples: int


class Acquire(_PortCommand[Report | None], frozen=True):
    method = "acquire"


class WarmUp(_PortCommand[None], frozen=True):
    method = "warm_up"
    fft_size: int
    prefix_samples: int


class PlayRound(Command[Report | None], frozen=True, omit_defaults=True):
    """Only a superframe's first round is a message. Nodes can tell when the others start."""

    start: int
    slack_samples: int
    superframe: tuple[bytes, ...] = ()

    def run(self, station: Station) -> Report | None:
        port: Any = station.port
        return port.play_round(*astuple(self), station)


class Answer(Command[Report | None], frozen=True):
    time: int

    def run(self, station: Station) -> Report | None:
        return self.begin(station)()

    def begin(self, station: Station) -> Callable[[], Report | None]:
        port: Any = station.port
        return port.answer(self.time)


class Diagnose(_PortCommand[Any], frozen=True):
    method = "diagnostics"


class ExamineSync(_PortCommand[Any], frozen=True):
    method = "examine_sync"
