"""What the coordinator and the nodes say to each other. Every byte is charged to airtime.

Times are in samples on the lead node's clock.
"""

import math
from typing import NamedTuple

from msgspec import Struct

from mac.slots import Slot

SPAN_SAMPLES = 20_000  # over which changes are quoted
SINR_RANGE_DB = (-10.0, 53.75)


class Message(Struct, frozen=True, array_like=True, omit_defaults=True):
    pass


class Rules(Message, frozen=True):
    """What holds for every round, until it is changed."""

    fft_size: int
    prefix_samples: int
    pilot_spacing: int
    turnaround_samples: int
    slack: int  # how long before a round's start its nodes queue it
    lead: int
    node_count: int


class Probe(NamedTuple):
    """One known symbol, in which the senders take turns along the carriers."""

    senders: tuple[int, ...]
    listeners: tuple[int, ...]


class Ask(NamedTuple):
    """A listener is to feed back some links, once it has heard the round's probes."""

    listener: int
    senders: tuple[int, ...]
    fine: bool  # enough for nulls, and not only to choose rates
    ahead: int  # the time to predict them for, after the round's start


class Survey(NamedTuple):
    probes: tuple[Probe, ...] = ()
    asks: tuple[Ask, ...] = ()
    ageing: int = 0  # these two are levels, for the listeners' predictors
    phase_variance: int = 0
    forget: bool = False  # all earlier readings


class Burst(NamedTuple):
    """The next stretch of a slot. `slot` comes with its first burst only."""

    data_symbols: int
    mcs: tuple[int, ...]  # [stream], places in MCS_TABLE
    slot: Slot | None = None


class Findings(NamedTuple):
    """What a listener measured in the longest burst that it acknowledges. None is unknown."""

    distortion: float | None = None  # over the received power
    miss: float | None = None  # of the channels that were fed back, over their power
    ageing: float | None = None  # the channels' change in SPAN_SAMPLES, over their power
    wander: float | None = None  # of its phase in SPAN_SAMPLES, in rad²

    def levels(self) -> bytes:
        return bytes(map(level, self))


class Report(Message, frozen=True):
    """What a node has to say after collecting. One with nothing to say sends nothing."""

    heard: bytes = b""  # `Findings`, and then each burst's mean SINR
    lost: bytes = b""  # which blocks of those bursts
    feedback: tuple[bytes, ...] = ()  # for each ask, the level of its error and then the changes
    late_at: int | None = None  # its clock, if it could not queue this round in time
    samples_lost: bool = False


class Lock(Message, frozen=True):
    hears_lead: bool
    now: int


def level(ratio: float | None) -> int:
    """Put a ratio of powers in a byte: half decibels from -80 dB. 0 is unknown, and 1 is none."""
    if ratio is None or math.isnan(ratio):
        return 0
    return round(20 * math.log10(min(max(ratio, 1e-8), 1e4))) + 161


def ratio_of(level: int) -> float:
    return 10 ** ((level - 161) / 20) if level > 1 else 0.0


def findings_of(levels: bytes) -> Findings:
    return Findings(*(ratio_of(one) if one else None for one in levels[: len(Findings._fields)]))


def sinr_byte(sinr_db: float) -> int:
    low, high = SINR_RANGE_DB
    return round(4 * (min(sinr_db, high) - low)) if sinr_db > low else 0


def sinrs_db_of(heard: bytes) -> list[float]:
    return [SINR_RANGE_DB[0] + byte / 4 for byte in heard[len(Findings._fields) :]]
