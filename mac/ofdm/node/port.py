"""A node's end of the OFDM link: it turns rounds into timed sends and capture windows."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mac.ofdm.layout import BEACON_SAMPLES, BEACON_WAVEFORM, Part, lay_out_round, waveform_of
from mac.ofdm.listener import Hearing, Listener
from mac.ofdm.messages import SPAN_SAMPLES, Lock, Probe, Report, Rules, sinr_byte
from mac.ofdm.protocol.channels import NOTHING, Cast, Precoder, burst_weights, rails_of, responses
from mac.ofdm.reporter import Reporter
from mac.ofdm.segment import Progress, Segment
from mac.ofdm.wire import Link, read_changes, write_losses
from mac.settings import LinkSettings
from mac.store import Store
from phy.arrays import Complex, Indices
from phy.ofdm.symbols import Alignment, synthesize
from phy.ofdm.training import repeated_training
from phy.ofdm.transmit import sender_grid
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import coefficients_of, fitter
from phy.radio.interface import Capture, Radio, SamplesLost
from phy.receiver.rehearsal import rehearse
from phy.sync.burst import SyncBurst
from phy.sync.clock import BEACON_SYMBOLS, Clock, FollowerClock

WINDOW_MARGIN_SAMPLES = 8  # a window is placed before the last beacon corrects its timing
SYNC_GUARD_SAMPLES = 128
CLOCK_SPREAD = 4e-4  # the most by which two nodes' clocks may differ
MAX_SKEW_SAMPLES = 2**18
QUIET_SYMBOLS = 16  # after the synchronisation burst, in which every node measures its noise
QUIET_SAMPLES = QUIET_SYMBOLS * BEACON_WAVEFORM.symbol_samples


def sync_doubt_samples(lead_samples: int) -> int:
    """How far apart nodes may expect the burst. Hosts may read clocks half a lead time apart."""
    skew = min(lead_samples // 2, MAX_SKEW_SAMPLES) + int(lead_samples * CLOCK_SPREAD)
    return skew + SYNC_GUARD_SAMPLES // 2


def sync_delay_samples(lead_samples: int) -> int:
    """Time from reading the clocks to the burst."""
    return lead_samples + sync_doubt_samples(lead_samples) + SYNC_GUARD_SAMPLES // 2


class Task(NamedTuple):
    """Work for when the radio's clock has passed `stop`, on the capture from `start` if any."""

    start: int
    stop: int
    run: Callable[[Capture | None], None]


class Received(NamedTuple):
    segment: Segment
    rails: Indices  # [sender, rail], the feedback on which it relied
    hearing: Hearing


class RadioPort:
    def __init__(self, node: int, radio: Radio, settings: LinkSettings) -> None:
        self.node, self.radio, self.settings = node, radio, settings
        self.listener = Listener(node, settings)
        self.precoder = Precoder.of(settings)
        self.clock = Clock(0)
        self._rules: Rules
        self._sync = SyncBurst(BEACON_WAVEFORM, radio.info)
        self._leads = False
        self._sync_stop = 0
        self._start_afresh()
        rehearse(BEACON_WAVEFORM)

    def _start_afresh(self) -> None:
        self.reporter = Reporter(self.settings.feedback_bits)
        self.channels: dict[Link, bytes] = {}  # as the coordinator passed them on
        self._tasks: deque[Task] = deque()
        self._beacons: dict[tuple[int, int], int] = {}  # time, by its window's start and stop
        self._captures: dict[tuple[int, int], Capture] = {}  # by start and stop
        self._progress: Progress | None = None
        self._received: list[Received] = []
        self._feedback: list[bytes] = []
        self._phase_bias_rad = 0.0
        self._first_miss: float | None = None  # the square of its last change, until it is reported

    def close(self) -> None:
        self.radio.close()

    def now(self) -> int:
        return self.clock.time_at(self.radio.now())

    def tune(self, rules: Rules) -> None:
        self._rules = rules

    def rehearse(self, fft_size: int, prefix_samples: int) -> None:
        """Build a waveform's tables now, while no send is waiting."""
        rehearse(waveform_of(fft_size, prefix_samples))
        fitter(fft_size)

    def queue_sync(self, lead: int, wait_samples: int) -> None:
        self._start_afresh()
        self.listener.log.synchronisation += 1
        self._leads = lead == self.node
        samples = self._sync.samples()
        lead_samples = self.radio.info.lead_samples
        origin = self.radio.now() + wait_samples + sync_delay_samples(lead_samples)
        # A node that fails to hear the lead still keeps pace by this guess.
        self.clock = Clock(origin)
        doubt = sync_doubt_samples(lead_samples)
        self._sync_stop = origin + len(samples) + doubt
        if self._leads:
            self._leads = self.radio.send(origin, samples)
        else:
            self.radio.capture(origin - doubt, self._sync_stop - origin + doubt)
        quiet = self._sync_stop + self.radio.info.turnaround_samples
        self._await(quiet, quiet + QUIET_SAMPLES, self._hear_quiet)

    def acquire(self) -> Lock | None:
        try:
            captures = self.radio.collect(self._sync_stop)
        except SamplesLost:
            return None
        for capture in captures:
            if capture.start + len(capture.samples) == self._sync_stop:
                self.clock = self._sync.acquire(capture) or self.clock
        return Lock(self._leads or isinstance(self.clock, FollowerClock), self.now())

    def play_round(
        self, start: int, bursts: bytes, survey: bytes, channels: tuple[bytes, ...], store: Store
    ) -> Report | None:
        """Collect, correct the clock, queue a round, and only then spend time on decoding."""
        changes = read_changes(*channels) if channels else {}
        self.channels |= changes | {
            link: rails_of([self.channels[link], changes[link]]).sum(axis=0).tobytes()
            for link in changes.keys() & self.channels.keys()
        }
        layout = lay_out_round(self._rules, survey, bursts, self._progress)
        if layout.segments:
            self._progress = layout.segments[-1].after
        parts = layout.parts_of.get(self.node, ())
        grids = [self._grid_to_send(part, store) for part in parts]
        if (until := self._collect(start - self._rules.slack)) is None:
            return Report(samples_lost=True)

        if layout.survey.forget:
            self._at(start, self._forget)
        on_time = self._queue_beacon(start + layout.beacon)
        asks = [ask for ask in layout.survey.asks if ask.listener == self.node]
        pairs = list(zip(parts, grids, strict=True))
        for part, grid in pairs:
            if isinstance(part.what, Probe):
                on_time &= self._queue(start, part, grid, store)
        for ask in asks:
            answer = partial(self.reporter.feedback, ask, start, layout.survey)
            self._at(start + layout.probes_end, lambda a=answer: self._feedback.append(a()))
        for part, grid in pairs:
            if isinstance(part.what, Segment):
                on_time &= self._queue(start, part, grid, store)
            elif grid is not None and layout.survey.forget:
                sent = start + part.start
                phase_rad = self.clock.alignment(sent).phase_rad + self._phase_bias_rad
                keep = partial(self._keep_phase, sent, phase_rad)
                self._at(start + layout.beacon + BEACON_SAMPLES, keep)
        return self._work(until, None if on_time else self.now())

    def drain(self, time: int) -> Report | None:
        until = self._collect(time)
        return Report(samples_lost=True) if until is None else self._work(until, None)

    def diagnostics(self) -> dict[str, Any]:
        notes: dict[str, Any] = self.listener.notes() | {"readings": []}
        if isinstance(self.clock, FollowerClock):
            notes["readings"] = [tuple(reading) for reading in self.clock.readings]
            notes["offset_hz"] = round(self.clock.offset_hz)
        return notes

    def _forget(self) -> None:
        self.reporter.forget()
        self._received = [
            one._replace(hearing=one.hearing._replace(senders=None)) for one in self._received
        ]

    def _keep_phase(self, time: int, phase_rad: float) -> None:
        """A sounding's probe went out with an error that a beacon has since shown.

        Listeners measured that error as part of the channel, so it must stay.
        """
        before_rad = self._phase_bias_rad
        self._phase_bias_rad = phase_rad - self.clock.alignment(time).phase_rad
        if not self._leads:
            self._first_miss = math.remainder(self._phase_bias_rad - before_rad, math.tau) ** 2

    def _collect(self, time: int) -> int | None:
        """Wait for a time; give it on the radio's clock, or None if samples were lost."""
        until = self.clock.sample_at(time) + 2 * WINDOW_MARGIN_SAMPLES
        try:
            captures = self.radio.collect(until)
        except SamplesLost:
            return None
        for capture in captures:
            span = capture.start, capture.start + len(capture.samples)
            beacon = self._beacons.pop(span, None)
            if beacon is None:
                self._captures[span] = capture
            elif isinstance(self.clock, FollowerClock):
                self.clock.hear_beacon(capture, beacon)
        return until

    def _work(self, until: int, late_at: int | None) -> Report | None:
        while self._tasks and self._tasks[0].stop <= until:
            start, stop, run = self._tasks.popleft()
            run(self._captures.pop((start, stop), None))
        received, self._received = self._received, []
        feedback, self._feedback = tuple(self._feedback), []
        if not (received or feedback):
            return None if late_at is None else Report(late_at=late_at)
        miss, wander, self._first_miss = self._first_miss, None, None
        if received:
            segment, rails, hearing = max(received, key=lambda one: one.segment.symbol_count)
            if hearing.senders:
                senders, gain = segment.cast.senders, self.precoder.known_gain(segment.cast)
                heard, waveform = hearing.senders, segment.waveform
                miss = self.reporter.hear_burst(senders, heard, waveform, gain, rails)
        if isinstance(self.clock, FollowerClock):
            wander = self.clock.phase.wander(SPAN_SAMPLES / self.radio.info.sample_rate_hz)
        sinrs = bytes(sinr_byte(one.hearing.sinr_db) for one in received)
        lost = write_losses([one.hearing.lost for one in received])
        return Report(
            self.reporter.findings(miss, wander).levels() + sinrs, lost, feedback, late_at
        )

    def _links(self, cast: Cast, listeners: list[int]) -> tuple[bytes, ...]:
        return tuple([self.channels[m, k] for k in listeners for m in cast.senders])

    def _weights(self, segment: Segment) -> Complex:
        cast = segment.cast
        links = self._links(cast, cast.listeners) if cast.precoded else ()
        return burst_weights(self.precoder, segment.shape, segment.waveform.fft_size, links)

    def _grid_to_send(self, part: Part, store: Store) -> Complex | None:
        what, waveform, _ = part
        senders = what.senders if isinstance(what, Probe) else what.cast.senders
        if self.node not in senders:
            return None
        position, count = senders.index(self.node), len(senders)
        if isinstance(what, Probe):
            grid = np.zeros((1, len(waveform.carriers)), np.complex64)
            grid[0, position::count] = waveform.training[position::count] * math.sqrt(count)
            return grid
        streams = what.cast.roles.sends[:, position].nonzero()[0].tolist()
        weights = self._weights(what)[streams, position]
        grid = sender_grid(waveform, position, count, what.cells(store, streams), weights)
        return grid * self.precoder.known_gain(what.cast) if self.precoder.total_power else grid

    def _queue(self, start: int, part: Part, grid: Complex | None, store: Store) -> bool:
        """Send this node's grid for a part of the round or, if it has none, listen to that."""
        what, waveform, runs = part
        if grid is not None:
            first = runs[0].symbol_count
            halves = zip(runs, (grid[:first], grid[first:]), strict=False)
            sent = [self._send(start + run.start, waveform, half) for run, half in halves]
            return all(sent)
        span = self._span(start + part.start, start + part.end)
        if isinstance(what, Probe):
            return self._await(*span, partial(self._hear_probe, start, part))
        if what.cast.precoded:
            rails = rails_of(self._links(what.cast, [self.node]))
        else:
            rails = np.array([self.reporter.fed.get(node, NOTHING) for node in what.cast.senders])
        hear = partial(self._hear_burst, start, part, self._weights(what), rails, store)
        return self._await(*span, hear)

    def _send(self, time: int, waveform: Waveform, grid: Complex) -> bool:
        at = self.clock.alignment(time)
        at = Alignment(at.start, at.stretch, at.phase_rad + self._phase_bias_rad, at.rad_per_sample)
        return self.radio.send(*synthesize(waveform, grid, at))

    def _span(self, start: int, end: int) -> tuple[int, int]:
        first, last = self.clock.sample_at(start), self.clock.sample_at(end)
        return first - WINDOW_MARGIN_SAMPLES, last + WINDOW_MARGIN_SAMPLES

    def _await(self, start: int, stop: int, run: Callable[[Capture | None], None]) -> bool:
        self._tasks.append(Task(start, stop, run))
        return self.radio.capture(start, stop - start)

    def _at(self, time: int, run: Callable[..., None]) -> None:
        sample = self.clock.sample_at(time)
        self._tasks.append(Task(sample, sample, lambda _: run()))

    def _queue_beacon(self, time: int) -> bool:
        if self._leads:
            grid = repeated_training(BEACON_WAVEFORM, BEACON_SYMBOLS)
            return self._send(time, BEACON_WAVEFORM, grid)
        start, stop = self._span(time, time + BEACON_SAMPLES)
        self._beacons[start, stop] = time
        return self.radio.capture(start, stop - start)

    def _hear_quiet(self, capture: Capture | None) -> None:
        if capture:
            clock = Clock(capture.start)
            self.reporter.hear_quiet(clock.grid(capture, BEACON_WAVEFORM, 0, QUIET_SYMBOLS))

    def _hear_probe(self, start: int, part: Part, capture: Capture | None) -> None:
        if capture and isinstance(part.what, Probe):
            symbol = self.clock.grid(capture, part.waveform, start + part.start, 1)[0]
            time = start + (part.start + part.end) / 2
            self.reporter.hear_probe(part.what, part.waveform, time, symbol)

    def _hear_burst(
        self,
        start: int,
        part: Part,
        weights: Complex,
        rails: Indices,
        store: Store,
        capture: Capture | None,
    ) -> None:
        segment, waveform, runs = part
        assert isinstance(segment, Segment)
        if capture is None:
            hearing = Hearing(np.ones(segment.shares[self.node].block_count, bool), -math.inf, None)
        else:
            grids = [self.clock.grid(capture, waveform, start + at, count) for at, count in runs]
            period, noise_power = waveform.symbol_samples, self.reporter.noise_power
            scale = math.sqrt(noise_power) * self.precoder.known_gain(segment.cast)
            times = [np.arange(count) + (0.5 + (start + at) / period) for at, count in runs]
            hearing = self.listener.hear_burst(
                segment,
                weights,
                store,
                np.concatenate(times),
                np.concatenate(grids) if runs[1:] else grids[0],
                noise_power,
                lambda: responses(coefficients_of(rails), waveform.fft_size) * scale,
                (start + part.start) / self.radio.info.sample_rate_hz,
            )
        self._received.append(Received(segment, rails, hearing))
