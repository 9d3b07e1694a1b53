"""The coordinator's hold on the medium: who leads, and when each round can start."""

import math
from collections import Counter, deque
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from mac.control import Control
from mac.link import Interval
from mac.ofdm.coordinator.airtime import Bookings, Use
from mac.ofdm.protocol import commands
from mac.ofdm.protocol.cast import Antennas
from mac.ofdm.protocol.layout import (
    BEACON_SAMPLES,
    BEACON_WAVEFORM,
    MOST_SFO,
    QUIET_SAMPLES,
    WINDOW_MARGIN_SAMPLES,
    HalfDuplex,
    RoundLayout,
    sync_delay_samples,
)
from mac.ofdm.protocol.messages import Link, Report, Round, Rules
from mac.ofdm.protocol.superframe import FIRST, decode, encode
from mac.settings import LinkSettings
from phy.errors import RunFailed
from phy.ofdm.waveform import Waveform
from phy.radio.interface import RadioInfo
from phy.sync.burst import SyncBurst

LEADS_TRIED = 8
LONGEST_EXTRA_SLACK_S = 2.0
LONGEST_ROUND_SAMPLES = 56_000
LONGEST_SILENCE_SAMPLES = 20_000
MOST_BEACONS_IN_A_DELAY = 200
SOUNDING_WAVEFORM = Waveform(256, 64)  # until the echoes have been measured


class Air:
    """Runs rounds. Times are in samples since the latest synchronisation burst.

    Control takes time in two ways. Its messages hold the medium, so they open a gap before the
    next round. And an answer can shape only a round that starts a round trip and the slack after
    it was given; until then it waits in the inbox, while other rounds go on.
    """

    def __init__(self, control: Control, settings: LinkSettings) -> None:
        self.control, self.settings, self.node_count = control, settings, max(control.alive)
        self.waveform = SOUNDING_WAVEFORM
        self.lead = 0
        self.synchronised: set[int] = set()
        self.broken = True  # there is no shared clock
        self.counts: Counter[str] = Counter()
        self.origins_s: list[float] = []  # each synchronisation's time 0, on the link's clock
        self._paid = 0  # the control that is in the log
        self._extra_slack = 0
        self._restart()

    def _restart(self) -> None:
        self.late_starts: set[int] = set()  # of rounds that some node queued too late
        self._inbox: deque[tuple[int, int, Report]] = deque()  # usable from, node, report
        self._superframe = FIRST
        self._duplex, self._start = HalfDuplex(0), 0  # of the last round
        self._collected = 0  # the time that the nodes have waited for
        self._earliest = 0  # for the next round
        self._drained = False  # so that the air is empty until the next command has arrived

    @cached_property
    def _infos(self) -> dict[int, RadioInfo]:
        """They are not asked for until the radios are needed."""
        asked = dict.fromkeys(sorted(self.control.alive), commands.Describe())
        if not (answers := self.control.network.call(asked)):
            raise RunFailed("no node answers, so there is no radio to shuffle with")
        return {node: RadioInfo(*info) for node, info in answers.items()}

    @cached_property
    def antennas(self) -> Antennas:
        infos, nodes = self._infos, range(1, self.node_count + 1)
        return tuple(infos[node].antennas if node in infos else 1 for node in nodes)

    @cached_property
    def info(self) -> RadioInfo:
        """Of the slowest radio."""
        infos = self._infos.values()
        slowest = max(infos, key=lambda info: info.lead_samples)
        return slowest._replace(turnaround_samples=max(info.turnaround_samples for info in infos))

    @cached_property
    def log(self) -> Bookings:
        return Bookings(self.info.sample_rate_hz)

    @cached_property
    def round_trip(self) -> int:
        return round(self.settings.control_round_trip_s * self.info.sample_rate_hz)

    @cached_property
    def feedback_delay(self) -> int:
        return round(self.settings.feedback_delay_s * self.info.sample_rate_hz)

    @property
    def slack(self) -> int:
        """How long before a round's start its nodes queue it."""
        least = math.ceil(self.info.lead_samples * (1 + MOST_SFO)) + 4 * WINDOW_MARGIN_SAMPLES
        return least + self._extra_slack

    @property
    def latency(self) -> int:
        """From when an answer is given until a round can rely on it."""
        return self.round_trip + self.slack

    @property
    def end(self) -> int:
        """Of all that has been booked."""
        return round(self.log.end)

    @property
    def now(self) -> int:
        """The end of the control messages that are not yet in the log."""
        sent = self.control_samples(self.control.byte_count, self.control.message_count)
        return self.end + sent - self._paid

    @property
    def owed(self) -> Interval:
        return Interval("control", self.log.seconds(self.end), self.log.seconds(self.now))

    @property
    def next_start(self) -> int:
        return max(self.now + self._drained * (self.latency - self.round_trip // 2), self._earliest)

    @property
    def rules(self) -> Rules:
        sizes = self.waveform.fft_size, self.waveform.prefix_samples, self.waveform.pilot_spacing
        return Rules(self.lead, self.antennas, self.info.turnaround_samples, self.slack, sizes)

    def control_samples(self, byte_count: float, message_count: float = 0) -> int:
        time_s = self.settings.control_s(byte_count, message_count)
        return math.ceil(time_s * self.info.sample_rate_hz)

    def pay(self) -> None:
        now = self.now
        self._paid += now - self.end
        self.log.book("control", now)

    def synchronise(self, favourite: int | None = None) -> None:
        """Find a lead that all can hear, or failing that the one that most can."""
        heard_by: dict[int, int] = {}
        hubs, first = set(self.control.alive), favourite or self.lead
        while (untried := self.control.alive - heard_by.keys()) and len(heard_by) < LEADS_TRIED:
            # A node that all can hear has itself heard every lead so far.
            self._follow(lead := min(untried, key=lambda k: (k != first, k not in hubs, k)))
            if self.broken or self.synchronised >= self.control.alive:
                return
            heard_by[lead] = len(self.synchronised)
            hubs &= self.synchronised
        best = max(heard_by, key=heard_by.__getitem__, default=self.lead)
        if heard_by and heard_by[best] > heard_by[self.lead]:
            self._follow(best)

    def _follow(self, lead: int) -> None:
        wait_samples = 0
        if self.counts["synchronisations"]:
            self.pay()
            wait_samples = max(self.end - self._collected, 0) + self.round_trip
            delay = wait_samples + sync_delay_samples(self.info.lead_samples)
            self.log.book("idle", self._collected + delay)
        self.counts["synchronisations"] += 1
        self.lead, self.waveform = lead, SOUNDING_WAVEFORM
        self.control.broadcast(commands.SendSync(self.rules, wait_samples))
        self._restart()
        self.log.book_sync(SyncBurst(BEACON_WAVEFORM, self.info))
        self.origins_s.append(self.log.seconds(0))

        faults = self.control.broadcast(commands.Acquire(), standing=True)
        self.synchronised = {node for node, fault in faults.items() if not fault}
        lost = any(fault.samples_lost for fault in faults.values() if fault)
        self.broken = lost or lead not in self.synchronised
        self._collected = self.end if self.broken else self._read_clock()
        quiet = QUIET_SAMPLES + 2 * self.info.turnaround_samples + WINDOW_MARGIN_SAMPLES
        self._earliest = self._collected + max(self.slack, quiet)

    def use(self, waveform: Waveform) -> None:
        """Take a waveform for a pass. The nodes learn it from the next command, too."""
        if waveform != self.waveform:
            self.waveform = waveform
            command = commands.WarmUp(waveform.fft_size, waveform.prefix_samples)
            self.control.broadcast(command, standing=True)

    def catch_up(self) -> int:
        """Give the time by which real radios have run on while their hosts computed."""
        now = self._read_clock()
        self._earliest = max(self._earliest, now + self.slack)
        if (passed := now - self.now) > self.slack:
            self._collected, self.log.released_until = max(self._collected, now), now
            self.wait(now, None)
        return passed

    def _read_clock(self) -> int:
        """The coordinator could as well read a clock of its own, so this takes no message."""
        return self.control.network.call({self.lead: commands.ReadClock()}).get(self.lead, 0)

    def wait(self, until: int, beacon_interval: int | None) -> None:
        """Let time pass. The last beacon is just in time, and with no interval there is none."""
        self.pay()
        if beacon_interval:
            self._send_beacons(until - BEACON_SAMPLES, beacon_interval, self.slack)
        elif until > self._collected:
            self._listen(until)
        if until > self.end:
            self.log.book("idle", until)
            self._drained = True

    def play(
        self, rounds: Sequence[Round], csi: Mapping[Link, bytes], uses: Sequence[Sequence[Use]]
    ) -> list[tuple[int, RoundLayout]]:
        """Command a superframe, and give its rounds' starts. It ends early if samples are lost."""
        message = encode(self._superframe, self.rules, rounds, csi)
        self._superframe = decode(self._superframe, *message)
        self.control.charge([commands.PlayRound(self.end, 0, message)])
        due = self.next_start
        self.pay()
        if self._drained:
            self.log.trip_end = self.end + self.round_trip - self.round_trip // 2
        self._drained = False
        last = due - self.slack - BEACON_SAMPLES - 2 * self.info.turnaround_samples
        interval = max(LONGEST_ROUND_SAMPLES, (last - self.end) // MOST_BEACONS_IN_A_DELAY)
        self._send_beacons(last, interval, LONGEST_SILENCE_SAMPLES)
        played = []
        for layout, use in zip(self._superframe.rounds, uses, strict=True):
            if not self.broken:
                played.append((self._occupy(layout, due, use, message), layout))
            message = ()
        return played

    def poll(self, after: int) -> None:
        """Have the nodes answer as late as can serve the next superframe, but `after` a time."""
        until = max(self.end - self.latency - self.feedback_delay, after)
        if not self.broken:
            self._listen(min(until, self.end - self.slack))

    def drain(self) -> None:
        """Collect all that is in flight, and wait for the answers."""
        if not self.broken:
            self._listen(self.end)
            usable = max((usable for usable, *_ in self._inbox), default=0)
            answered = max(self._collected, usable - self.latency)
            self.log.trip_end = self._collected + self.round_trip // 2
            self.log.book("idle", answered + self.round_trip // 2)
            self._drained = True

    def reports(self) -> Iterator[tuple[int, Report]]:
        """Take the answers that can shape the next round out of the inbox."""
        start = self.next_start
        while self._inbox and (self._inbox[0][0] <= start or self.broken):
            yield self._inbox.popleft()[1:]

    def _listen(self, until: int) -> None:
        self._collected = max(self._collected, until)
        self._note(self.control.broadcast(commands.Answer(self._collected), standing=True))

    def _send_beacons(self, last: int, interval: int, least_silence: int) -> None:
        """Keep the clocks together. No gap is longer than the time for which they have run."""
        while not self.broken and last - max(self.end, self._earliest) > least_silence:
            self._occupy(RoundLayout(self.rules), min(self.end + min(self.end, interval), last))

    def _occupy(
        self, layout: RoundLayout, due: int, uses: Sequence[Use] = (), message: tuple = ()
    ) -> int:
        turned = self._start + layout.duplex.earliest_after(self._duplex)
        start = max(due, turned, self.end, self._earliest, self._collected + self.slack)
        self.log.book_round(start, layout, uses)
        self._duplex, self._start, self._collected = layout.duplex, start, start - self.slack
        command = commands.PlayRound(start, self.slack, message)
        self._note(self.control.broadcast(command, standing=True))
        return start

    def _note(self, reports: Mapping[int, Report | None]) -> None:
        spoken = {node: report for node, report in reports.items() if report}
        for node, report in spoken.items():
            usable = self._collected + self.latency + self.feedback_delay * bool(report.csi)
            self._inbox.append((usable, node, report))
            self.broken |= report.samples_lost
        if late := [report.late_at for report in spoken.values() if report.late_at is not None]:
            self.counts["late_rounds"] += 1
            self.late_starts.add(self._start)
            self._extra_slack += self.slack // 4 + 1
            self._earliest = max(self._earliest, max(late) + 2 * self.slack)
            if self._extra_slack / self.info.sample_rate_hz > LONGEST_EXTRA_SLACK_S:
                raise RunFailed(
                    "the hosts keep queueing their sends too late; lower the sample rate, "
                    "or give the radios less busy hosts"
                )
