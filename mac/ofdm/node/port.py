"""A node's end of the OFDM link: it turns rounds into timed sends and capture windows."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mac.ofdm.diagnostics.burst_log import NodeNotes
from mac.ofdm.node.feedback import Feedback
from mac.ofdm.node.receiver import Arrival, Receiver
from mac.ofdm.node.transmitter import Transmitter
from mac.ofdm.protocol.layout import (
    BEACON_SAMPLES,
    BEACON_WAVEFORM,
    QUIET_SAMPLES,
    QUIET_SYMBOLS,
    WINDOW_MARGIN_SAMPLES,
    Part,
    RoundLayout,
    Run,
    joined_runs,
    sync_delay_samples,
    sync_doubt_samples,
    waveform_of,
)
from mac.ofdm.protocol.messages import SPAN_SAMPLES, Probe, Report, Rules, runs_of
from mac.ofdm.protocol.superframe import FIRST, Superframe, decode
from mac.settings import LinkSettings
from mac.station import Station
from phy.modem.warm_up import warm_up
from phy.precoding.feedback import fitter
from phy.radio.interface import Capture, Radio, RadioInfo, SamplesLost
from phy.sync.burst import Sighting, SyncBurst
from phy.sync.clock import Clock, FollowerClock

type Window = tuple[int, int]  # start and stop, on the radio's clock


class Listening(NamedTuple):
    """A probe, or a round's bursts, that this node awaits."""

    parts: list[Part]
    runs: list[Run]
    windows: list[Window]  # [run]
    round_start: int
    superframe: Superframe
    station: Station


class RadioPort:
    """Its public methods are the commands of mac.ofdm.protocol.commands."""

    def __init__(self, node: int, radio: Radio, settings: LinkSettings) -> None:
        self.node, self.radio, self.settings = node, radio, settings
        self.receiver = Receiver(node, settings)
        self.clock = Clock(0)
        self._sync = SyncBurst(BEACON_WAVEFORM, radio.info)
        self._sync_capture: Capture | None = None
        warm_up(BEACON_WAVEFORM)

    def close(self) -> None:
        self.radio.close()

    def describe(self) -> RadioInfo:
        return self.radio.info

    def now(self) -> int:
        return self.clock.time_at(self.radio.now())

    def warm_up(self, fft_size: int, prefix_samples: int) -> None:
        """Build a waveform's tables now, while no send is waiting."""
        warm_up(waveform_of(fft_size, prefix_samples))
        fitter(fft_size)

    def queue_sync(self, rules: Rules, wait_samples: int) -> None:
        """Start afresh. The lead queues its synchronisation burst, and the others a window."""
        self.transmitter = Transmitter(self.node, rules.antennas, self.radio, self.settings)
        self.feedback = Feedback(self.node, rules.antennas, self.settings.feedback_bits)
        self.receiver.restart(len(rules.antennas))
        self._rules, self._superframe, self._sync_capture = rules, FIRST, None
        self._rounds: deque[RoundLayout] = deque()  # of the superframe, not yet queued
        self._listening: deque[Listening] = deque()
        self._beacons: dict[Window, int] = {}  # their times
        self._captures: dict[Window, Capture] = {}

        samples, info = self._sync.samples(), self.radio.info
        origin = self.radio.now() + wait_samples + sync_delay_samples(info.lead_samples)
        self.clock = Clock(origin)  # a node that misses the lead still keeps pace by this guess
        doubt = sync_doubt_samples(info.lead_samples)
        self._sync_stop = origin + len(samples) + doubt
        self._leads = rules.lead == self.node and self.transmitter.send_samples(
            origin, samples[None]
        )
        if rules.lead != self.node:
            self.radio.capture(origin - doubt, self._sync_stop - origin + doubt)
        quiet = self._sync_stop + info.turnaround_samples
        self._quiet = quiet, quiet + QUIET_SAMPLES
        self.radio.capture(quiet, QUIET_SAMPLES)

    def acquire(self) -> Report | None:
        """Take time, CFO and SFO from the synchronisation burst. Success needs no answer."""
        try:
            captures = self._captures_until(self._sync_stop)
        except SamplesLost:
            return Report(samples_lost=True)
        for capture in captures:
            if capture.start + capture.samples.shape[1] == self._sync_stop:
                self._sync_capture = capture
                self.clock = self._sync.acquire(capture) or self.clock
        is_locked = self._leads or isinstance(self.clock, FollowerClock)
        return None if is_locked else Report(misses_lead=True)

    def play_round(
        self, start: int, slack_samples: int, message: tuple[bytes, ...], station: Station
    ) -> Report | None:
        """Collect, correct the clock, queue a round, and only then spend time on decoding.

        Beyond its superframe's last, a round is a beacon alone.
        """
        if message:
            self._superframe = decode(self._superframe, *message)
            self._rounds = deque(self._superframe.rounds)
        self.layout = layout = self._rounds.popleft() if self._rounds else RoundLayout(self._rules)
        probes = self.transmitter.probes(layout)
        bursts = self.transmitter.bursts(layout, self._superframe.csi, station.store)
        if (until := self._collect(start - slack_samples)) is None:
            return Report(samples_lost=True)

        on_time = self._queue_beacon(start + layout.beacon)
        on_time &= self.transmitter.send(self.clock, start, probes + bursts)
        if layout.sounding.forget and probes:
            self.transmitter.hold_phase(self.clock, start + probes[-1].start)
        heard = [[part] for part in layout.probes if self.node in part.what.listeners]
        for parts in filter(None, [*heard, layout.heard_by.get(self.node)]):
            on_time &= self._listen(start, parts, station)
        late_at = None if on_time else self.now()
        self._receive(until)
        self.receiver.finish(self.feedback, keep=1)
        self.feedback.expect(start, layout.sounding, start + layout.probes_end)
        return None if on_time else Report(late_at=late_at)

    def answer(self, time: int) -> Callable[[], Report | None]:
        """Collect until then, and begin to decode. The function that it gives makes the report."""
        if (until := self._collect(time)) is None:
            return partial(Report, samples_lost=True)
        self._receive(until)
        return partial(self._report, time)

    def _report(self, time: int) -> Report | None:
        """Acknowledge the bursts, and feed back what was requested."""
        self.receiver.finish(self.feedback)
        (bursts, lost), csi = self.receiver.take_losses(), self.feedback.take_csi(time)
        if not (bursts or csi):
            return None
        statistics = self.feedback.take_statistics()
        if isinstance(self.clock, FollowerClock):
            rate_hz, phase = self.radio.info.sample_rate_hz, self.clock.phase
            horizon = self._rules.slack_samples + SPAN_SAMPLES / 2
            statistics = statistics._replace(
                phase_walk=phase.walk_variance(SPAN_SAMPLES / rate_hz),
                phase_error=phase.error_variance(horizon / rate_hz),
            )
        return Report(bursts, statistics.encode(), csi, runs_of(lost))

    def diagnostics(self) -> NodeNotes:
        return self.receiver.log.notes(self.clock)

    def examine_sync(self) -> Sighting | None:
        """Say how the last synchronisation burst arrived, even if it could not be read."""
        capture = self._sync_capture
        return capture and self._sync.examine(capture.samples)

    def _window(self, start: int, end: int) -> Window:
        first, last = self.clock.sample_at(start), self.clock.sample_at(end)
        return first - WINDOW_MARGIN_SAMPLES, last + WINDOW_MARGIN_SAMPLES

    def _listen(self, start: int, parts: list[Part], station: Station) -> bool:
        runs, period = joined_runs(parts), parts[0].waveform.symbol_samples
        windows = [self._window(start + at, start + at + count * period) for at, count in runs]
        self._listening.append(Listening(parts, runs, windows, start, self._superframe, station))
        queued = [self.radio.capture(first, stop - first) for first, stop in windows]
        return all(queued)

    def _queue_beacon(self, time: int) -> bool:
        if self._leads:
            return self.transmitter.send_beacon(self.clock, time)
        start, stop = self._window(time, time + BEACON_SAMPLES)
        self._beacons[start, stop] = time
        return self.radio.capture(start, stop - start)

    def _captures_until(self, sample: int) -> list[Capture]:
        """Give their samples as [antenna, sample], even from one antenna."""
        return [Capture(at, np.atleast_2d(samples)) for at, samples in self.radio.collect(sample)]

    def _collect(self, time: int) -> int | None:
        """Wait for a time; give it on the radio's clock, or None if samples were lost."""
        until = self.clock.sample_at(time) + 2 * WINDOW_MARGIN_SAMPLES
        try:
            captures = self._captures_until(until)
        except SamplesLost:
            return None
        for capture in captures:
            window = capture.start, capture.start + capture.samples.shape[1]
            if window == self._quiet:
                quiet = Clock(capture.start).grid(capture, BEACON_WAVEFORM, 0, QUIET_SYMBOLS)
                self.feedback.hear_quiet(quiet)
            elif (beacon := self._beacons.pop(window, None)) is None:
                self._captures[window] = capture
            elif isinstance(self.clock, FollowerClock):
                self.clock.hear_beacon(capture, beacon)
                self.transmitter.correct_phase(self.clock, beacon)
        return until

    def _receive(self, until: int) -> None:
        """Read the probes that have ended, and the rounds whose last burst has."""
        while self._listening and self._listening[0].windows[-1][1] <= until:
            parts, runs, windows, start, superframe, station = self._listening.popleft()
            what, waveform, _ = parts[0]
            captures = [self._captures.pop(window, None) for window in windows]
            grids = [
                self.clock.grid(capture, waveform, start + at, count)
                for capture, (at, count) in zip(captures, runs, strict=True)
                if capture
            ]
            if not isinstance(what, Probe):
                arrival = Arrival(parts, start, runs, grids, superframe.csi, station.store)
                self.receiver.begin(arrival, self.feedback.noise_powers, station.cores)
            elif grids:
                middle = start + math.floor((parts[0].start + parts[0].end) / 2)
                self.feedback.hear_probe(what, waveform, middle, grids[0][:, 0])
