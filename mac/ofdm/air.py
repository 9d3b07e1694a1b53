"""The coordinator's hold on the medium: who leads, what time it is, and where the time went."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence

from msgspec import msgpack
from msgspec.structs import replace

from mac.control import COMMAND_TAG_BYTES, Control
from mac.link import Airtime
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
        self.end = 0  # of the last round
        self.samples = dict.fromkeys(Airtime.__struct_fields__, 0.0)  # by part of the airtime
        self.energy_samples = 0.0
        self.counts: Counter[str] = Counter()
        self.origins_s: list[float] = []  # the airtime at each synchronisation's time 0
        self.late_starts: set[int] = set()  # of rounds that some node queued too late
        self._inbox: deque[tuple[int, int, Report]] = deque()  # usable from, node, report
        self._rules: Rules | None = None
        self._progress: Progress | None = None
        self._turns, self._start = Turns(0), 0  # of the last round
        self._collected = 0  # the time that the nodes have waited for
        self._earliest = 0  # for the next round, by the radios' lead time
        self._answered: int | None = None  # when the answers that the next round awaits were given
        self._paid_bytes = 0  # of control, whose time has passed
        self._spare = 0  # idle time that the next command may have used

    @property
    def airtime(self) -> Airtime:
        """Control's bytes are left out, since the shuffle adds them."""
        return Airtime(**{part: n / self.info.sample_rate_hz for part, n in self.samples.items()})

    @property
    def latency(self) -> int:
        """From when an answer is given until a round can rely on it."""
        return self.round_trip + self.slack

    @property
    def next_start(self) -> int:
        return self._start_after(self.control.byte_count - self._paid_bytes)

    def control_samples(self, byte_count: float) -> int:
        return math.ceil(self.settings.control_s(byte_count) * self.info.sample_rate_hz)

    def _start_after(self, unpaid_bytes: int) -> int:
        owed = self.control_samples(unpaid_bytes)
        if self._answered is None:
            return max(self.end + max(owed - self._spare, 0), self._earliest)
        return max(max(self.end, self._answered + self.latency) + owed, self._earliest)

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
            # Queued rounds may still be going out.
            wait_samples = self.round_trip + self.broken * max(self._turns.end, BEACON_SAMPLES)
            self.samples["idle"] += wait_samples + sync_delay_samples(self.info.lead_samples)
        self.control.broadcast(SendSync(lead, wait_samples))
        # What was said before can as well be said in the wait for the sounding.
        unpaid = self.control.byte_count - self._paid_bytes
        self._paid_bytes += max(unpaid - int(self.slack * 1000 / self.control_samples(1000)), 0)
        elapsed_s = sum(self.samples.values()) / self.info.sample_rate_hz
        self.origins_s.append(elapsed_s + self.settings.control_s(self._paid_bytes))
        locks = self.control.broadcast(Acquire())
        self.counts["synchronisations"] += 1
        period = BEACON_WAVEFORM.symbol_samples
        self.end, busy = burst.symbol_count * period, burst.busy_symbols * period
        self.samples["training"] += busy
        self.samples["idle"] += self.end - busy
        self.energy_samples += busy

        self.lead, self.waveform = lead, SOUNDING_WAVEFORM
        self.synchronised = {node for node, lock in locks.items() if lock and lock.hears_lead}
        self.broken = None in locks.values() or lead not in self.synchronised
        self._collected = max((lock.now for lock in locks.values() if lock), default=0)
        quiet = QUIET_SAMPLES + 2 * self.turnaround + WINDOW_MARGIN_SAMPLES
        self._earliest = self._collected + max(self.slack, quiet)
        self._turns, self._start, self._answered, self._progress = Turns(0), 0, None, None
        self._spare = 0
        self._inbox.clear()
        self.late_starts.clear()

    def use(self, waveform: Waveform) -> None:
        """Take a waveform for the coming rounds, and catch up with the radios."""
        if waveform != self.waveform:
            self.waveform = waveform
            command = Rehearse(waveform.fft_size, waveform.prefix_samples)
            self.control.broadcast(command, standing=True)  # `Tune` tells them the same
        self.catch_up()

    def catch_up(self) -> None:
        """Start no sooner than a lead time from now. Real radios run on while hosts compute."""
        for now in self.control.ask({self.lead: ReadClock()}).values():
            self._earliest = max(self._earliest, now + self.slack)

    def play(
        self, survey: Survey, bursts: Sequence[Burst] = (), channels: tuple[bytes, ...] = ()
    ) -> tuple[int, Layout]:
        """Command a round, and give its start."""
        count = self.node_count
        messages = write_bursts(bursts, count), write_survey(survey, count), channels
        command = Round(self.end, *messages)
        self._tune()
        byte_count = self.control.byte_count + COMMAND_TAG_BYTES + len(msgpack.encode(command))
        unpaid_bytes, self._paid_bytes = byte_count - self._paid_bytes, byte_count
        due, waited = self._start_after(unpaid_bytes), self._answered is not None
        self._answered, self._spare = None, self.slack * waited
        self._send_beacons_until(due)
        start, layout = self._occupy(command, due, standing=False)
        # The gaps were counted as idle, but control filled some of them.
        awaited = waited * (self.round_trip - self.round_trip // 2)
        self.samples["control"] += awaited
        self.samples["idle"] -= awaited + self.control_samples(unpaid_bytes)
        self.samples["training"] += min(self.samples["idle"], 0)  # beacons went on beside it
        self.samples["idle"] = max(self.samples["idle"], 0)
        return start, layout

    def poll(self, after: int) -> None:
        """Hear what the nodes have, as late as can serve the next round, if that is `after`."""
        until = self.next_start - self.latency - self.feedback_delay
        if until >= max(after, self._collected) and not self.broken:
            self._collected = until
            self._note(self.control.broadcast(Drain(until)))

    def drain(self) -> None:
        """Collect all that is in flight, and wait for the answers."""
        if not self.broken:
            self._collected = max(self.end, self._collected)
            self._note(self.control.broadcast(Drain(self._collected)))
            usable = max((usable for usable, *_ in self._inbox), default=0)
            self._answered = max(self._collected, usable - self.latency)
            returned = self._collected + self.round_trip // 2
            self.samples["control"] += returned - self.end
            self.end = returned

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
            self.control.broadcast(Tune(rules))
        return rules

    def _send_beacons_until(self, due: int) -> None:
        """Keep the clocks together through a long wait. The last beacon is just in time."""
        last = due - self.slack - BEACON_SAMPLES - 2 * self.turnaround
        longest = max(LONGEST_ROUND_SAMPLES, (last - self.end) // MOST_BEACONS_IN_A_WAIT)
        while not self.broken and last - max(self.end, self._earliest) > LONGEST_SILENCE_SAMPLES:
            start = max(min(self.end + min(self.end, longest), last), self._earliest)
            self._occupy(Round(start), start, standing=True)

    def _occupy(self, command: Round, due: int, standing: bool) -> tuple[int, Layout]:
        layout = lay_out_round(self._tune(), command.survey, command.bursts, self._progress)
        if layout.segments:
            self._progress = layout.segments[-1].after
        turned = self._start + layout.turns.earliest_after(self._turns)
        start = max(due, turned, self._earliest, self._collected + self.slack)
        probes = layout.parts[: len(layout.survey.probes)]
        self.samples["idle"] += start - self.end + layout.turns.end - layout.turns.busy
        self.samples["training"] += BEACON_SAMPLES + sum(p.end - p.start for p in probes)
        self.energy_samples += BEACON_SAMPLES
        for probe, part in zip(layout.survey.probes, probes, strict=True):
            self.energy_samples += len(probe.senders) * (part.end - part.start)
        self._turns, self._start, self.end = layout.turns, start, start + layout.turns.end
        self._collected = start - self.slack
        self._note(self.control.broadcast(replace(command, start=start), standing))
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
