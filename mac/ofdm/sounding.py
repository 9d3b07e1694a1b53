"""What the coordinator knows of the channels, and which to measure next."""

import math
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from mac.ofdm.air import Air
from mac.ofdm.layout import probe_waveform
from mac.ofdm.messages import SPAN_SAMPLES, Ask, Probe, Survey, level, ratio_of
from mac.ofdm.protocol.channels import NOTHING, Cast
from mac.ofdm.room import Room
from mac.ofdm.wire import Link, write_changes
from phy.ofdm.waveform import senders_in_a_symbol
from phy.precoding.feedback import BAND, MODES, coefficients_of, modes_at, unpack
from phy.receiver.compare import decibels

WEAK_BEACON_DB = 12.0  # a beacon's phase is then a degree out
FAINT_BEACON_DB = 2.0  # counts instead if nulls are given up, or synchronising takes long
LEAD_ADVANTAGE_DB = 10.0
PLANNING_CARRIERS = 28

_PLANNING_MODES = modes_at(BAND * ((np.arange(PLANNING_CARRIERS) + 0.5) / PLANNING_CARRIERS - 0.5))


class Need(NamedTuple):
    """Links that will be used at about some time."""

    senders: Sequence[int]
    listeners: Sequence[int]
    fine: bool  # for nulls
    time: float


class Sounding:
    """The feedback since a synchronisation. Tables are [listener, sender], by node number."""

    def __init__(self, air: Air, room: Room) -> None:
        self.air, self.room = air, room
        square = (air.node_count + 1,) * 2
        self.rails = np.zeros((*square, 2 * MODES), np.int64)
        self.sketches = np.zeros((*square, PLANNING_CARRIERS), np.complex64)  # a few carriers
        self.powers = np.zeros(square)  # over the noise
        self.known = np.zeros(square, bool)
        self.errors = np.zeros(square)  # over the power, at the time that each was predicted for
        self.times = np.zeros(square)
        self.fine_error = 0.0  # of a link that has just been fed back for nulls
        self.void = True  # all must be measured afresh, whatever the clock says
        self._promised = np.zeros(square)  # these two count the asks that are not yet answered
        self._fine = np.zeros(square, bool)
        self._asks: dict[int, deque[tuple[int, Ask]]] = defaultdict(deque)  # with their rounds
        self._shared: dict[Link, np.ndarray] = {}  # the [rail] feedback that the nodes have
        self._unshared = np.ones(square, bool)
        self._forget = False
        self.renewal_samples = 0  # spent on probes and feedback, since the first
        self.answered = 0  # the start of the last round whose feedback has come

    @property
    def awaited(self) -> bool:
        return any(self._asks[node] for node in self.air.control.alive)

    def everything(self, fine: bool, time: float) -> list[Need]:
        nodes = sorted(self.air.synchronised & self.air.control.alive)
        return [Need([node], [k for k in nodes if k != node], fine, time) for node in nodes]

    def outdate(self) -> None:
        """Have the next survey renew all that it needs."""
        self._promised[:] = -np.inf

    def doubt(self, cast: Cast, time: float) -> None:
        """Have a slot's links fed back again, unless that was done in the later half of the run."""
        self._fine[cast.links] &= self._promised[cast.links] > time / 2

    def survey(self, start: int, needs: Iterable[Need] = (), later: Iterable[Need] = ()) -> Survey:
        """Plan probes and feedback for the `needs` that would be stale, and probes for `later`."""
        if self.void:
            needs, later = self.everything(True, start), ()
        wanted: dict[tuple[int, bool], dict[int, float]] = defaultdict(dict)
        probed: list[tuple[set[int], set[int]]] = []
        promised: set[Link] = set()
        for need, is_due in [*((need, True) for need in needs), *((need, False) for need in later)]:
            links = self._stale(need)
            for sender, listener in links if is_due else ():
                if (sender, listener) not in promised or (
                    need.fine and not self._fine[listener, sender]
                ):
                    promised.add((sender, listener))
                    wanted[listener, False].pop(sender, None)
                    wanted[listener, need.fine][sender] = need.time
                    self._fine[listener, sender] = need.fine
            self._add_probes(probed, links)
        asks = []
        for (listener, fine), times in sorted(wanted.items()):
            if times:
                ahead = max(round(sum(times.values()) / len(times)) - start, 0)
                asks.append(Ask(listener, tuple(sorted(times)), fine, ahead))
                self._promised[listener, list(times)] = start + ahead
        forget, self.void, self._forget = self.void or self._forget, False, False
        return Survey(
            tuple(Probe(tuple(sorted(senders)), tuple(sorted(to))) for senders, to in probed),
            tuple(asks),
            level(self.room.ageing * SPAN_SAMPLES**2),
            level(min(self.room.phase_variance / 2, 1e-3)),
            forget,
        )

    def _stale(self, need: Need) -> list[Link]:
        longest = self.room.lifetime(need.fine)
        return [
            (m, k)
            for m in need.senders
            for k in need.listeners
            if self.void
            or (
                self.known[k, m]
                and (
                    abs(need.time - self._promised[k, m]) > longest or need.fine > self._fine[k, m]
                )
            )
        ]

    def _add_probes(self, probed: list[tuple[set[int], set[int]]], links: list[Link]) -> None:
        """Join each sender to a probe whose listeners it is not among, or else start one."""
        most = senders_in_a_symbol(self.air.waveform.prefix_samples)
        by_sender: dict[int, set[int]] = defaultdict(set)
        for sender, listener in links:
            by_sender[sender].add(listener)
        for sender, left in by_sender.items():
            for senders, listeners in probed:
                if sender in senders:
                    listeners |= left - senders
                    left &= senders
            for senders, listeners in probed:
                if left and len(senders) < most and sender not in listeners and not left & senders:
                    senders.add(sender)
                    listeners |= left
                    left = set()
            if left:
                probed.append(({sender}, left))

    def expect(self, start: int, survey: Survey) -> None:
        """Note that a round has asked for feedback."""
        self.air.counts["soundings"] += bool(survey.asks)
        if self.answered:
            prefix = self.air.waveform.prefix_samples
            waveforms = (probe_waveform(len(probe.senders), prefix) for probe in survey.probes)
            self.renewal_samples += sum(waveform.symbol_samples for waveform in waveforms)
        for ask in survey.asks:
            self._asks[ask.listener].append((start, ask))
        # Listeners may have taken a late sender's silence for a channel.
        self._forget = start in self.air.late_starts
        self.void |= self._forget and bool(survey.probes)

    def learn(self, listener: int, message: bytes) -> None:
        start, ask = self._asks[listener].popleft()
        links = listener, list(ask.senders)
        self.rails[links] += unpack(message[1:], len(ask.senders))
        channels = coefficients_of(self.rails[links])
        self.sketches[links] = channels @ _PLANNING_MODES
        self.powers[links] = np.square(np.abs(channels)).sum(axis=1)
        self.errors[links], self.times[links] = ratio_of(message[0]), start + ask.ahead
        if self.known[links].any():  # fine feedback is passed on as well
            self.renewal_samples += self.air.control_samples(len(message) * (1 + ask.fine))
        self.answered = start
        self.known[links] = self._unshared[links] = True

    def share(self, casts: Iterable[Cast]) -> tuple[bytes, ...]:
        """Give the feedback that these slots' precoders need and the nodes still lack."""
        needed = np.zeros_like(self._unshared)
        for cast in casts:
            if cast.precoded:
                needed[cast.links] = True
        needed &= self._unshared
        self._unshared &= ~needed
        links = [(sender, listener) for listener, sender in np.argwhere(needed).tolist()]
        rails = self.rails[needed]
        changes = np.array([self._shared.get(link, NOTHING) for link in links]).reshape(rails.shape)
        self._shared.update(zip(links, rails, strict=True))
        return write_changes(links, rails - changes, self.air.node_count)

    def better_lead(self, lead: int) -> int | None:
        """Name a node whose beacons would serve the weakest follower far better."""
        senders = np.flatnonzero(self.known.any(axis=0)).tolist()
        worst_db = {m: decibels(self.powers[self.known[:, m], m].min()) for m in senders}
        best = max(worst_db, key=worst_db.__getitem__, default=lead)
        now_db = worst_db.get(lead, math.inf)
        is_cheap = self.air.slack < SPAN_SAMPLES and self.room.coherent
        weak_db = WEAK_BEACON_DB if is_cheap else FAINT_BEACON_DB
        worthwhile = now_db < weak_db and worst_db[best] > now_db + LEAD_ADVANTAGE_DB
        return best if worthwhile else None
