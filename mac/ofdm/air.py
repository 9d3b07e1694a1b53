"""The coordinator's hold on the medium: who leads, what time it is, and where the time went."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence

from msgspec.structs import replace

from mac.control import Control
from mac.link import Interval
from mac.ofdm.airtime import Bookings, Uses
from mac.ofdm.commands import Acquire, Describe, Drain, ReadClock, Rehearse, Round, SendSync, Tune
from mac.ofdm.layout import BEACON_SAMPLES, BEACON_WAVEFORM, Layout, Turns, lay_out_round
from mac.ofdm.messages import Burst, Report, Rules, Survey
from mac.ofdm.node.port import (
    CLOCK_SPREAD,
    QUIET_SAMPLES,
    WINDOW_MARGIN_SAMPLES,
    sync_delay_samples,
)
from mac.ofdm.segment import Progress
from mac.ofdm.wire import write_bursts, write_survey
from mac.settings import LinkSettings
from phy.errors import RunFailed
from phy.ofdm.waveform import Waveform
from phy.radio.interface import RadioInfo
from phy.sync.burst import SyncBurst

LEADS_TRIED = 8
LONGEST_EXTRA_SLACK_S = 2.0
LONGEST_ROUND_SAMPLES = 56_000
LONGEST_SILENCE_SAMPLES = 20_000
MOST_BEACONS_IN_A_WAIT = 200
SOUNDING_WAVEFORM = Waveform(256, 64)  # until the echoes have been measured


class Air:
    """Runs rounds. Times are in samples since the latest synchronisation burst.

    Control takes time in two ways. Its bytes hold the medium, so they open a gap before the next
    round. And an answer can shape only a round that starts a round trip and the slack after it was
    given; until then it waits in the inbox, while other rounds go on.
    """

    def __init__(self, control: Control, node_count: int, settings: LinkSettings) -> None:
        self.control, self.node_count, self.settings = control, node_count, settings
        described = control.network.call(dict.fromkeys(sorted(control.alive), Describe()))
        if not described:
            raise RunFailed("no node answers, so there is no radio to shuffle with")
        infos = [RadioInfo(*info) for info in described.values()]
        self.info = max(infos, key=lambda info: info.lead_samples)
        self.turnaround = max(info.turnaround_samples for info in infos)
        self.slack = math.ceil(
            self.info.lead_samples * (1 + CLOCK_SPREAD) + 4 * WINDOW_MARGIN_SAMPLES
        )
        self.round_trip = round(settings.control_round_trip_s * self.info.sample_rate_hz)
        self.feedback_delay = round(settings.feedback_delay_s * self.info.sample_rate_hz)

        self.waveform = SOUNDING_WAVEFORM
        self.lead = 0
        self.synchronised: set[int] = set()
        self.broken = True  # there is no shared clock
        self.log = Bookings(self.info.sample_rate_hz)
        self.energy_samples = 0.0
        self.counts: Counter[str] = Counter()
        self.origins_s: list[float] = []  # each synchronisation's time 0, on the link's clock
        self.late_starts: set[int] = set()  # of rounds that some node queued too late
        self._inbox: deque[tuple[int, int, Report]] = deque()  # usable from, node, report
        self._rules: Rules | None = None
        self._progress: Progress | None = None
        self._turns, self._start = Turns(0), 0  # of the last round
        self._collected = 0  # the time that the nodes have waited for
        self._earliest = 0  # for the next round, by the radios' lead time
        self._drained = False  # so that the air is empty until the next command has arrived
        self._paid = 0  # the control that is in the log

    @property
    def end(self) -> int:
        """Of all that has been booked."""
        return round(self.log.end)

    @property
    def unpaid(self) -> int:
        """The time of the control messages that are not yet in the log."""
        paid_s = self.control.airtime_s(self.settings)
        return math.ceil(paid_s * self.info.sample_rate_hz) - self._paid

    @property
    def owed(self) -> Interval:
        return Interval("control", *map(self.log.seconds, (self.end, self.end + self.unpaid)))

    @property
    def latency(self) -> int:
        """From when an answer is given until a round can rely on it."""
        return self.round_trip + self.slack

    @property
    def next_start(self) -> int:
        waited = self._drained * (self.latency - self.round_trip // 2)
        return max(self.end + self.unpaid + waited, self._earliest)

    def control_samples(self, byte_count: float) -> int:
        return math.ceil(self.settings.control_s(byte_count) * self.info.sample_rate_hz)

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
        burst, wait_samples = SyncBurst(BEACON_WAVEFORM, self.info), 0
        if self.counts["synchronisations"]:
            self.pay()
            wait_samples = max(self.end - self._collected, 0) + self.round_trip
            delay = sync_delay_samples(self.info.lead_samples)
            self.log.book("idle", self._collected + wait_samples + delay)
        self.control.broadcast(SendSync(lead, wait_samples))
        self.log.restart()
        self.origins_s.append(self.log.seconds(0))
        locks = self.control.broadcast(Acquire(), standing=True)
        self.counts["synchronisations"] += 1
        period = BEACON_WAVEFORM.symbol_samples
        for first, count in burst.runs:
            self.log.book("idle", first * period)
            self.log.book("training", (first + count) * period)
        busy = sum(count for _, count in burst.runs) * period
        self.energy_samples += busy

        self.lead, self.waveform = lead, SOUNDING_WAVEFORM
        self.synchronised = {node for node, lock in locks.items() if lock and lock.hears_lead}
        self.broken = None in locks.values() or lead not in self.synchronised
        self._collected = max((lock.now for lock in locks.values() if lock), default=0)
        quiet = QUIET_SAMPLES + 2 * self.turnaround + WINDOW_MARGIN_SAMPLES
        self._earliest = self._collected + max(self.slack, quiet)
        self._turns, self._start, self._drained, self._progress = Turns(0), 0, False, None
        self._inbox.clear()
        self.late_starts.clear()

    def use(self, waveform: Waveform) -> None:
        """Take a waveform for the coming rounds."""
        if waveform != self.waveform:
            self.waveform = waveform
            command = Rehearse(waveform.fft_size, waveform.prefix_samples)
            self.control.broadcast(command, standing=True)  # `Tune` tells them the same

    def catch_up(self) -> int:
        """Give the time by which real radios have run on while their hosts computed.

        The coordinator could as well read a clock of its own, so this takes no message.
        """
        now = self.control.network.call({self.lead: ReadClock()}).get(self.lead, 0)
        self._earliest = max(self._earliest, now + self.slack)
        passed = now - self.end - self.unpaid
        if passed > self.slack:
            self._collected = max(self._collected, now)
            self.release(now)
            self.wait(now, None)
        return max(passed, 0)

    def release(self, until: int) -> None:
        """Let others have the medium until then, whenever nothing is being sent."""
        self.log.released_until = until

    def wait(self, until: int, beacon_interval: int | None) -> None:
        """Let time pass. The last beacon is just in time, and with no interval there is none."""
        self.pay()
        if beacon_interval:
            self._send_beacons(until - BEACON_SAMPLES, beacon_interval, self.slack)
        elif until > self._collected:
            self._collected = until
            self._note(self.control.broadcast(Drain(until), standing=True))
        if until > self.end:
            self.log.book("idle", until)
            self._drained = True

    def play(
        self,
        survey: Survey,
        bursts: Sequence[Burst] = (),
        channels: tuple[bytes, ...] = (),
        uses: Sequence[Uses] = (),
    ) -> tuple[int, Layout]:
        """Command a round, and give its start. `uses` says what each burst's time counts as."""
        count = self.node_count
        messages = write_bursts(bursts, count), write_survey(survey, count), channels
        command = Round(self.end, *messages)
        before = self._rules
        self.control.charge([command, None if self._tune() == before else self._rules])
        due = self.next_start
        self.pay()
        if self._drained:
            self.log.await_trip(self.end + self.round_trip - self.round_trip // 2)
        self._drained = False
        last = due - self.slack - BEACON_SAMPLES - 2 * self.turnaround
        interval = max(LONGEST_ROUND_SAMPLES, (last - self.end) // MOST_BEACONS_IN_A_WAIT)
        self._send_beacons(last, interval, LONGEST_SILENCE_SAMPLES)
        return self._occupy(command, due, uses)

    def poll(self, after: int) -> None:
        """Hear what the nodes have, as late as can serve the next round, if that is `after`."""
        until = self.next_start - self.latency - self.feedback_delay
        if until >= max(after, self._collected) and not self.broken:
            self._collected = until
            self._note(self.control.broadcast(Drain(until), standing=True))

    def drain(self) -> None:
        """Collect all that is in flight, and wait for the answers."""
        if not self.broken:
            self._collected = max(self.end, self._collected)
            self._note(self.control.broadcast(Drain(self._collected), standing=True))
            usable = max((usable for usable, *_ in self._inbox), default=0)
            returned = self._collected + self.round_trip // 2
            self.log.await_trip(returned)
            self.log.book("idle", max(returned, usable - self.latency + self.round_trip // 2))
            self._drained = True

    def reports(self) -> Iterator[tuple[int, Report]]:
        """Take the answers that can shape the next round out of the inbox."""
        start = self.next_start
        while self._inbox and (self._inbox[0][0] <= start or self.broken):
            yield self._inbox.popleft()[1:]

    def _tune(self) -> Rules:
        sizes = self.waveform.fft_size, self.waveform.prefix_samples, self.waveform.pilot_spacing
        rules = Rules(*sizes, self.turnaround, self.slack, self.lead, self.node_count)
        if rules != self._rules:
            self._rules = rules
            self.control.broadcast(Tune(rules), standing=True)  # `play` pays for it
        return rules

    def pay(self) -> None:
        unpaid = self.unpaid
        self._paid += unpaid
        self.log.book("control", self.end + unpaid)

    def _send_beacons(self, last: int, interval: int, least_silence: int) -> None:
        """Keep the clocks together. No gap is longer than the time for which they have run."""
        while not self.broken and last - max(self.end, self._earliest) > least_silence:
            start = min(self.end + min(self.end, interval), last)
            self._occupy(Round(start), start, ())

    def _occupy(self, command: Round, due: int, uses: Sequence[Uses]) -> tuple[int, Layout]:
        layout = lay_out_round(self._tune(), command.survey, command.bursts, self._progress)
        if layout.segments:
            self._progress = layout.segments[-1].after
        turned = self._start + layout.turns.earliest_after(self._turns)
        start = max(due, turned, self._earliest, self._collected + self.slack)
        probes = layout.parts[: len(layout.survey.probes)]
        self.log.book_round(start, layout, uses)
        self.energy_samples += BEACON_SAMPLES
        for probe, part in zip(layout.survey.probes, probes, strict=True):
            self.energy_samples += len(probe.senders) * (part.end - part.start)
        self._turns, self._start = layout.turns, start
        self._collected = start - self.slack
        self._note(self.control.broadcast(replace(command, start=start), standing=True))
        return start, layout

    def _note(self, reports: Mapping[int, Report | None]) -> None:
        spoken = {node: report for node, report in reports.items() if report}
        for node, report in spoken.items():
            usable = self._collected + self.latency + self.feedback_delay * bool(report.feedback)
            self._inbox.append((usable, node, report))
            self.broken |= report.samples_lost
        if late := [report.late_at for report in spoken.values() if report.late_at is not None]:
            self.counts["late_rounds"] += 1
            self.late_starts.add(self._start)
            self.slack += self.slack // 4 + 1
            self._earliest = max(self._earliest, max(late) + 2 * self.slack)
            extra_s = (self.slack - self.info.lead_samples) / self.info.sample_rate_hz
            if extra_s > LONGEST_EXTRA_SLACK_S:
                raise RunFailed(
                    "the hosts keep queueing their sends too late; lower the sample rate, "
                    "or give the radios less busy hosts"
                )
