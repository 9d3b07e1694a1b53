"""What the coordinator and the nodes say to each other. Every byte is charged to airtime.

Times are in samples on the lead node's clock.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from mac.slots import Slot

type Link = tuple[int, int]  # sender, listener

SPAN_SAMPLES = 20_000  # over which changes are quoted
AHEAD_STEP_SAMPLES = 1024


class Rules(NamedTuple):
    """What a node needs in order to lay out a round."""

    lead: int
    antennas: tuple[int, ...]  # [node - 1]
    turnaround_samples: int
    slack_samples: int  # how long before a round's start its nodes queue it
    waveform: tuple[int, int, int]  # FFT size, prefix and pilot spacing


class Probe(NamedTuple):
    """One known symbol, in which the senders' ports take turns along the subcarriers."""

    senders: tuple[int, ...]
    listeners: tuple[int, ...]


class CsiRequest(NamedTuple):
    """A listener is to feed back some links in its next report."""

    listener: int
    senders: tuple[int, ...]
    fine: bool  # enough for nulls, and not only to choose rates
    ahead_steps: int  # the time to predict them for, after the round's start


class Sounding(NamedTuple):
    probes: tuple[Probe, ...] = ()
    requests: tuple[CsiRequest, ...] = ()
    statistics: bytes = b""  # as all nodes have measured them, for the listeners' predictors
    forget: bool = False  # all earlier readings


class Burst(NamedTuple):
    """The next stretch of a slot. `slot` comes with its first burst only."""

    data_symbols: int
    layer_counts: tuple[int, ...]  # [stream]
    mcs: tuple[int, ...]  # [layer], places in MCS_TABLE
    slot: Slot | None = None
    trained: bool = True  # or else the listeners rely on the training of earlier bursts


class Round(NamedTuple):
    """What goes on the air from one beacon's correction to the next."""

    bursts: tuple[Burst, ...] = ()
    sounding: Sounding | None = None


class Statistics(NamedTuple):
    """The impairments, each as a ratio of powers. None is unknown."""

    distortion: float | None = None  # over the received power
    fading: float | None = None  # a channel's change in SPAN_SAMPLES, over its power
    phase_walk: float | None = None  # of a follower's phase in SPAN_SAMPLES, in rad²
    phase_error: float | None = None  # with which a follower sends, in rad²

    def encode(self) -> bytes:
        return bytes(map(level_of, self))

    @classmethod
    def decode(cls, levels: bytes) -> Statistics:
        return cls(*(ratio_of(level) if level else None for level in levels))


class Report(Struct, frozen=True, array_like=True, omit_defaults=True):
    """A node's answer, once a superframe or on a fault. With nothing to say it sends nothing."""

    burst_count: int = 0  # that it acknowledges
    statistics: bytes = b""
    csi: Sequence[bytes] = ()  # for each request, the level of its error and then the changes
    lost: Sequence[int] = ()  # the lengths of the runs of good and lost blocks, in turn
    late_at: int | None = None  # its clock, if it could not queue a round in time
    samples_lost: bool = False
    misses_lead: bool = False


def level_of(ratio: float | None) -> int:
    """Put a ratio of powers in a byte: half decibels from -80 dB. 0 is unknown, and 1 is none."""
    if ratio is None or math.isnan(ratio):
        return 0
    return round(20 * math.log10(min(max(ratio, 1e-8), 1e4))) + 161


def ratio_of(level: int) -> float:
    return 10 ** ((level - 161) / 20) if level > 1 else 0.0


def runs_of(lost: Sequence[np.ndarray]) -> tuple[int, ...]:
    """Encode whether each [burst][block] was lost. The last run of good blocks is left out."""
    flags = np.concatenate([[False], *lost, [False]])
    return tuple(np.diff(np.flatnonzero(flags[1:] != flags[:-1]), prepend=0).tolist())


def losses_of(runs: Sequence[int], block_count: int) -> np.ndarray:
    """Give whether each [block] of a report's bursts was lost."""
    return np.repeat(np.arange(len(runs) + 1) % 2 == 1, [*runs, block_count - sum(runs)])
