"""What `phy` and `mac` may ask of a radio.

Times are sample counts on the radio's own clock, which serves sending and capturing alike.
Samples are [sample] with one antenna, and [antenna, sample] with more. A mean power of 1, summed
over the antennas, is the node's full working power, and any one antenna may carry all of it.
Captures have any fixed scale.
"""

from typing import NamedTuple, Protocol

from phy.arrays import Complex
from phy.errors import RunFailed


class Capture(NamedTuple):
    start: int
    samples: Complex  # [sample], or [antenna, sample]


class RadioInfo(NamedTuple):
    sample_rate_hz: float
    carrier_hz: float
    lead_samples: int  # how long before its start a send must be queued
    turnaround_samples: int = 0  # how long after its own send the radio is still deaf
    antennas: int = 1  # which share one clock and one carrier

    def shape(self, count: int) -> tuple[int, ...]:
        """Of an array of so many samples."""
        return (self.antennas, count) if self.antennas > 1 else (count,)


class SamplesLost(Exception):
    """The sample count broke. Queued work is void, and the radio runs again on a new count."""


class RadioGone(RunFailed):
    """The device no longer answers. Its node has failed, and the job goes on without it."""


class Radio(Protocol):
    @property
    def info(self) -> RadioInfo: ...

    def now(self) -> int:
        """Read the clock, without advancing it."""

    def send(self, start: int, samples: Complex) -> bool:
        """Queue samples; overlapping sends add. A late send is dropped and gives False."""

    def capture(self, start: int, count: int) -> bool:
        """Queue a window, which may overlap others. One that has begun already gives False."""

    def collect(self, until: int) -> list[Capture]:
        """Wait until the clock reads `until`; return the windows that ended by then, as queued.

        Only this call advances simulated time. Raises SamplesLost or RadioGone.
        """

    def close(self) -> None:
        """Go silent and release the device. Safe to call twice."""
