"""Where probes, bursts and the beacon lie in a round. Every node works this out for itself."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cache
from typing import Any, NamedTuple

from mac.ofdm.protocol.messages import Rules, Sounding
from mac.ofdm.protocol.segment import Segment
from phy.ofdm.waveform import DEFAULT_WAVEFORM, FFT_SIZES, Waveform, senders_in_a_symbol
from phy.sync.clock import BEACON_SYMBOLS

BEACON_WAVEFORM = DEFAULT_WAVEFORM
BEACON_SAMPLES = BEACON_SYMBOLS * BEACON_WAVEFORM.symbol_samples
QUIET_SYMBOLS = 16  # after the synchronisation burst, in which every node measures its noise
QUIET_SAMPLES = QUIET_SYMBOLS * BEACON_WAVEFORM.symbol_samples
SHORTEST_PROBE_FFT = 256
TIMING_DOUBT_SAMPLES = 2
WINDOW_MARGIN_SAMPLES = 8  # a window is placed before the last beacon corrects its timing
SYNC_GUARD_SAMPLES = 64
MOST_SFO = 4e-4  # by which two nodes' sample clocks may differ
MOST_SKEW_SAMPLES = 2**18

waveform_of = cache(Waveform)


def sync_doubt_samples(lead_samples: int) -> int:
    """How far apart nodes may expect the burst. Hosts may read clocks half a lead time apart."""
    skew = min(lead_samples // 2, MOST_SKEW_SAMPLES) + int(lead_samples * MOST_SFO)
    return skew + SYNC_GUARD_SAMPLES


def sync_delay_samples(lead_samples: int) -> int:
    """Give the time from reading the clocks to the synchronisation burst."""
    return lead_samples + sync_doubt_samples(lead_samples) + SYNC_GUARD_SAMPLES


def probe_waveform(port_count: int, prefix_samples: int) -> Waveform:
    least = max(SHORTEST_PROBE_FFT, 2 * prefix_samples)
    sizes = (
        n for n in FFT_SIZES if n >= least and senders_in_a_symbol(prefix_samples, n) >= port_count
    )
    return waveform_of(next(sizes, FFT_SIZES[-1]), prefix_samples)


class Run(NamedTuple):
    """Symbols without a break."""

    start: int  # after the round's
    symbol_count: int


class Part(NamedTuple):
    """A probe or a burst. The beacon may part a burst into two runs."""

    what: Any  # a Probe or a Segment
    waveform: Waveform
    runs: list[Run]

    @property
    def start(self) -> int:
        return self.runs[0].start

    @property
    def end(self) -> int:
        return self.runs[-1].start + self.runs[-1].symbol_count * self.waveform.symbol_samples


def joined_runs(parts: Sequence[Part]) -> list[Run]:
    """Give the runs of some parts of one waveform, with those that touch made one."""
    runs: list[Run] = []
    end, period = None, parts[0].waveform.symbol_samples
    for part in parts:
        for run in part.runs:
            if run.start == end:
                runs[-1] = Run(runs[-1].start, runs[-1].symbol_count + run.symbol_count)
            else:
                runs.append(run)
            end = run.start + run.symbol_count * period
    return runs


class HalfDuplex:
    """When nodes may next send and listen. A radio takes time to turn round."""

    def __init__(self, turnaround_samples: int) -> None:
        self.turnaround = turnaround_samples
        self.may_send: dict[int, int] = {}
        self.may_listen: dict[int, int] = {}
        self.first_send: dict[int, int] = {}
        self.first_listen: dict[int, int] = {}
        self.end = 0
        self._last: Waveform | None = None

    def take(
        self, senders: Collection[int], listeners: Collection[int], waveform: Waveform, count: int
    ) -> Run:
        """Place so many symbols as early as their nodes are able."""
        start = self.end
        if self._last and self._last.prefix_samples > waveform.prefix_samples:
            start += self._last.prefix_samples - waveform.prefix_samples  # for its echoes
        self._last = waveform
        if self.turnaround:
            start = max(
                start,
                *(self.may_send.get(node, 0) for node in senders),
                *(self.may_listen.get(node, 0) for node in listeners),
            )
        self.end = start + count * waveform.symbol_samples
        if self.turnaround:
            turned = self.end + self.turnaround + TIMING_DOUBT_SAMPLES
            for node in senders:
                self.first_send.setdefault(node, start)
                self.may_listen[node] = turned + waveform.taper_samples
            for node in listeners:
                self.first_listen.setdefault(node, start)
                self.may_send[node] = turned
        return Run(start, count)

    def earliest_after(self, earlier: HalfDuplex) -> int:
        """Give the first start that suits the round before, counted from that round's start."""
        pairs = (earlier.may_send, self.first_send), (earlier.may_listen, self.first_listen)
        waits = (may.get(node, 0) - at for may, first in pairs for node, at in first.items())
        return max([earlier.end, *waits])


class RoundLayout:
    """Probes go first, when phases are freshest.

    The beacon goes at the last moment from which it can still correct a coming round. A burst
    that reaches it pauses, and needs no new training afterwards.
    """

    def __init__(
        self, rules: Rules, segments: Sequence[Segment] = (), sounding: Sounding | None = None
    ) -> None:
        self.segments, self.sounding = segments, sounding or Sounding()
        self.duplex = HalfDuplex(rules.turnaround_samples)
        self.parts: list[Part] = []
        self.sent_by: dict[int, list[Part]] = defaultdict(list)  # each node's bursts
        self.heard_by: dict[int, list[Part]] = defaultdict(list)
        self.beacon = -1
        followers = [node for node in range(1, len(rules.antennas) + 1) if node != rules.lead]
        length = sum(one.symbol_count * one.waveform.symbol_samples for one in segments)

        for probe in self.sounding.probes:
            port_count = sum(rules.antennas[sender - 1] for sender in probe.senders)
            waveform = probe_waveform(port_count, rules.waveform[1])
            self.parts.append(Part(probe, waveform, [self.duplex.take(*probe, waveform, 1)]))
        self.probes, self.probes_end = self.parts.copy(), self.duplex.end
        due = min(
            (length - rules.slack_samples) % (length + self.probes_end + BEACON_SAMPLES), length
        )
        for segment in segments:
            cast, waveform, count = segment.cast, segment.waveform, segment.symbol_count
            who, runs = (cast.senders, segment.shares), []
            before = due // waveform.symbol_samples
            due -= count * waveform.symbol_samples
            if self.beacon < 0 and before < count:
                runs += [self.duplex.take(*who, waveform, before)] if before else []
                self._add_beacon(rules.lead, followers)
                count -= before
            self.parts.append(
                Part(segment, waveform, [*runs, self.duplex.take(*who, waveform, count)])
            )
            for node in cast.senders:
                self.sent_by[node].append(self.parts[-1])
            for node in segment.shares:
                self.heard_by[node].append(self.parts[-1])
        if self.beacon < 0:
            self._add_beacon(rules.lead, followers)

    def _add_beacon(self, lead: int, followers: list[int]) -> None:
        self.beacon = self.duplex.take([lead], followers, BEACON_WAVEFORM, BEACON_SYMBOLS).start
