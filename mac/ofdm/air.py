"""The coordinator's hold on the medium: who leads, what time it is, and where the time went."""

import math
from collections import Counter
from collections.abc import Mapping

from mac.control import Control
from mac.link import Airtime
from mac.ofdm.commands import (
    Acquire,
    Describe,
    Drain,
    GiveFeedback,
    ReadClock,
    Round,
    SendSync,
    Sound,
)
from mac.ofdm.layout import SOUNDING_SYMBOLS, RoundLayout, lay_out_round, lay_out_sounding
from mac.ofdm.messages import Feedback, Report
from mac.ofdm.port import WINDOW_MARGIN_SAMPLES, sync_delay_samples
from mac.ofdm.rates import BLOCK_CELLS
from mac.settings import LinkSettings
from phy.errors import RunFailed
from phy.ofdm.waveform import Waveform
from phy.radio.interface import RadioInfo
from phy.sync.burst import SyncBurst
from phy.sync.clock import BEACON_SYMBOLS

Reports = Mapping[int, Report | None]

LEADS_TRIED = 8
CLOCK_SPREAD = 4e-4  # the most by which two nodes' clocks may differ
LONGEST_EXTRA_SLACK_S = 2.0


class Air:
    """Runs rounds. Times are in symbols since the latest synchronisation burst."""

    def __init__(
        self, control: Control, node_count: int, waveform: Waveform, settings: LinkSettings
    ) -> None:
        self.node_count = node_count
        self.control, self.waveform, self.settings = control, waveform, settings
        described = control.network.call(dict.fromkeys(sorted(control.alive), Describe()))
        if not described:
            raise RunFailed("no node answers, so there is no radio to shuffle with")
        self.info = RadioInfo(*max(described.values(), key=lambda info: info[2]))
        self.symbol_s = waveform.symbol_samples / self.info.sample_rate_hz
        needed_samples = self.info.lead_samples * (1 + CLOCK_SPREAD) + 4 * WINDOW_MARGIN_SAMPLES
        self.slack = math.ceil(needed_samples / waveform.symbol_samples)

        # Any slot's training and one block at any rate must fit.
        block_symbols = math.ceil(BLOCK_CELLS.max() / len(waveform.data_columns))
        self._shortest_round = node_count + 2 * (block_symbols + BEACON_SYMBOLS)

        self.lead = 0
        self.synchronised: set[int] = set()
        self.broken = True  # there is no shared clock
        self.end = 0  # of the last round
        self._earliest = 0  # for the next one
        self.symbols = dict.fromkeys(Airtime.__struct_fields__, 0.0)  # by part of the airtime
        self.energy_symbols = 0.0
        self.counts: Counter[str] = Counter()
        self.origins_s: list[float] = []  # the airtime at each synchronisation's symbol 0

    @property
    def origin_s(self) -> float:
        return self.origins_s[-1]

    @property
    def elapsed_s(self) -> float:
        return sum(self.symbols.values()) * self.symbol_s

    @property
    def airtime(self) -> Airtime:
        return Airtime(**{part: count * self.symbol_s for part, count in self.symbols.items()})

    @property
    def next_start(self) -> int:
        return max(self.end, self._earliest)

    @property
    def round_room(self) -> int:
        """Symbols for bursts. Rounds start short, while the frequency estimates are young."""
        longest = min(self.settings.round_samples // self.waveform.symbol_samples, self.next_start)
        return max(longest, self._shortest_round) - BEACON_SYMBOLS

    def synchronise(self, favourite: int | None = None) -> None:
        """Find a lead that all can hear, or failing that the one that most can."""
        heard_by = {}
        favourite = favourite or self.lead
        candidates = sorted(self.control.alive, key=lambda node: (node != favourite, node))
        for lead in candidates[:LEADS_TRIED]:
            self._follow(lead)
            if self.broken or self.synchronised >= self.control.alive:
                return
            heard_by[lead] = len(self.synchronised)
        best = max(heard_by, key=heard_by.__getitem__, default=self.lead)
        if heard_by and heard_by[best] > heard_by[self.lead]:
            self._follow(best)

    def _follow(self, lead: int) -> None:
        burst = SyncBurst(self.waveform, self.info)
        wait_samples = 0
        if self.counts["synchronisations"]:
            if self.broken:  # queued rounds may still be going out
                wait_samples = (self.round_room + BEACON_SYMBOLS) * self.waveform.symbol_samples
            delay_samples = wait_samples + sync_delay_samples(self.info.lead_samples)
            self.symbols["idle"] += delay_samples // self.waveform.symbol_samples
        self.control.broadcast(SendSync(lead, wait_samples))
        locks = self.control.broadcast(Acquire())
        self.counts["synchronisations"] += 1
        self.origins_s.append(self.elapsed_s)
        self.symbols["training"] += burst.busy_symbols
        self.symbols["idle"] += burst.symbol_count - burst.busy_symbols
        self.energy_symbols += burst.busy_symbols

        self.lead = lead
        self.synchronised = {node for node, lock in locks.items() if lock and lock.hears_lead}
        self.broken = None in locks.values() or lead not in self.synchronised
        self.end = burst.symbol_count
        self._earliest = max((lock.now for lock in locks.values() if lock), default=0) + self.slack

    def sound(self) -> dict[int, Feedback] | None:
        """Have every node train in turn, and return the feedback; None if that went wrong."""
        senders = tuple(sorted(self.synchronised & self.control.alive))
        self.catch_up()
        start = self.next_start
        late_rounds = self.counts["late_rounds"]
        self._occupy(lay_out_sounding(start, len(senders)), start)
        self.symbols["training"] += SOUNDING_SYMBOLS * len(senders)
        self.energy_symbols += SOUNDING_SYMBOLS * len(senders)
        self._note(self.control.broadcast(Sound(start, self.slack, senders)))
        self.drain()
        if self.broken or self.counts["late_rounds"] > late_rounds:
            return None
        self.counts["soundings"] += 1
        feedback = self.control.broadcast(GiveFeedback())
        self._wait(round(self.settings.feedback_delay_s / self.symbol_s))
        return feedback

    def _wait(self, symbol_count: int) -> None:
        """Send only beacons for a while."""
        until = self.end + symbol_count
        while self.next_start < until and not self.broken:
            self.play(Round(self.next_start, self.slack, ()), [])
            self._earliest = max(self._earliest, min(until, self.end + self.round_room))

    def catch_up(self) -> None:
        """Start no sooner than a lead time from now. Real radios run on while hosts compute."""
        for now in self.control.ask({self.lead: ReadClock()}).values():
            self._earliest = max(self._earliest, now + self.slack)

    def play(self, command: Round, burst_lengths: list[int]) -> Reports:
        self._occupy(lay_out_round(command.start, command.slack, burst_lengths), command.start)
        return self._note(self.control.broadcast(command))

    def drain(self) -> Reports:
        """Collect all that is in flight."""
        if self.broken:
            return {}
        self._earliest = max(self._earliest, self.end + self.slack)
        return self._note(self.control.broadcast(Drain(self.end)))

    def _occupy(self, layout: RoundLayout, start: int) -> None:
        self.symbols["idle"] += start - self.end
        self.symbols["training"] += BEACON_SYMBOLS
        self.energy_symbols += BEACON_SYMBOLS
        self.end = layout.end

    def _note(self, reports: Reports) -> Reports:
        spoken = [report for report in reports.values() if report]
        self.broken |= any(report.samples_lost for report in spoken)
        if late := [report.late_at for report in spoken if report.late_at is not None]:
            self.counts["late_rounds"] += 1
            self.slack += self.slack // 4 + 1
            self._earliest = max(self._earliest, max(late) + 2 * self.slack)
            lead_time_s = self.info.lead_samples / self.info.sample_rate_hz
            if self.slack * self.symbol_s > lead_time_s + LONGEST_EXTRA_SLACK_S:
                raise RunFailed(
                    "the hosts keep queueing their sends too late; lower the sample rate, "
                    "or give the radios less busy hosts"
                )
        return reports
