"""A node's end of the OFDM link: it turns rounds into timed sends and capture windows."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from mac.ofdm.channels import ChannelTable, cast_of
from mac.ofdm.layout import RoundLayout, lay_out_round, lay_out_sounding
from mac.ofdm.listener import Listener
from mac.ofdm.messages import (
    STEPS_PER_DEGREE,
    Acknowledgement,
    Burst,
    Feedback,
    Lock,
    Report,
)
from mac.ofdm.reporter import Reporter
from mac.ofdm.segment import Segment
from mac.settings import LinkSettings
from mac.store import Store
from phy.arrays import Complex, Indices
from phy.ofdm.symbols import synthesize
from phy.ofdm.training import repeated_training
from phy.ofdm.transmit import sender_grid
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Capture, Radio, SamplesLost
from phy.receiver.rehearsal import rehearse
from phy.sync.burst import SyncBurst
from phy.sync.clock import BEACON_SYMBOLS, Clock, FollowerClock

WINDOW_MARGIN_SAMPLES = 8  # a window is placed before the last beacon corrects its timing
SYNC_GUARD_SAMPLES = 128


def sync_delay_samples(lead_samples: int) -> int:
    """Time from reading the clocks to the burst. Hosts may read half a lead time apart."""
    return 3 * lead_samples // 2 + SYNC_GUARD_SAMPLES


@dataclass
class Window:
    """Symbols that this node will listen to."""

    times: Indices  # [symbol]
    on_grid: Callable[[Complex], Acknowledgement | None]
    if_missed: Acknowledgement | None = None
    start: int = 0
    stop: int = 0


class RadioPort:
    def __init__(self, node: int, radio: Radio, settings: LinkSettings) -> None:
        self.node, self.radio, self.settings = node, radio, settings
        self.waveform = Waveform(settings.fft_size, settings.prefix_samples)
        rehearse(self.waveform)
        self.listener = Listener(node, settings)
        self.reporter = Reporter(self.waveform)
        self.channels = ChannelTable(self.waveform, settings)
        self.clock = Clock(self.waveform, 0)
        self._leads = False
        self._sync_stop = 0
        self._windows: deque[Window] = deque()
        self._beacons: dict[tuple[int, int], int] = {}  # symbol, by its window's start and stop
        self._captures: dict[tuple[int, int], Capture] = {}  # by start and stop
        self._segment: Segment | None = None
        self._sounded_at: tuple[int, float] | None = None  # symbol, and the phase sent then
        self._phase_bias_rad = 0.0

    def close(self) -> None:
        self.radio.close()

    def now(self) -> int:
        return self.clock.symbol_at(self.radio.now())

    def queue_sync(self, lead: int, wait_samples: int) -> None:
        self._windows.clear()
        self._beacons.clear()
        self._captures.clear()
        self.listener.log.synchronisation += 1
        self._leads = lead == self.node
        burst = SyncBurst(self.waveform, self.radio.info)
        samples = burst.samples()
        lead_samples = self.radio.info.lead_samples
        origin = self.radio.now() + wait_samples + sync_delay_samples(lead_samples)
        # A node that fails to hear the lead still keeps pace by this guess.
        self.clock = Clock(self.waveform, origin)
        doubt = lead_samples // 2 + SYNC_GUARD_SAMPLES // 2
        self._sync_stop = origin + burst.symbol_count * self.waveform.symbol_samples + doubt
        if self._leads:
            self._leads = self.radio.send(origin, samples)
        else:
            self.radio.capture(origin - doubt, self._sync_stop - origin + doubt)

    def acquire(self) -> Lock | None:
        try:
            captures = self.radio.collect(self._sync_stop)
        except SamplesLost:
            return None
        for capture in captures:
            if capture.start + len(capture.samples) == self._sync_stop:
                burst = SyncBurst(self.waveform, self.radio.info)
                self.clock = burst.acquire(capture) or self.clock
        return Lock(self._leads or isinstance(self.clock, FollowerClock), self.now())

    def sound(self, start: int, slack: int, senders: Sequence[int]) -> Report | None:
        layout = lay_out_sounding(start, len(senders))
        self._phase_bias_rad = 0.0
        sends, windows = [], []
        if self.node in senders:
            for sender, times in zip(senders, layout.bursts, strict=True):
                if sender == self.node:
                    sends.append((times, repeated_training(self.waveform, len(times))))
                else:
                    windows.append(Window(times, partial(self.reporter.hear_sounding, sender)))
        report = self._advance(start - slack, layout, sends, windows)
        for times, _ in sends:
            self._sounded_at = int(times[0]), self.clock.alignment(int(times[0])).phase_rad
        return report

    def feedback(self) -> Feedback:
        if self._sounded_at:
            # The sounding went out with an error that the beacon after it has since shown.
            # Listeners measured that error as part of the channel, so it must stay.
            symbol, phase_rad = self._sounded_at
            self._phase_bias_rad = phase_rad - self.clock.alignment(symbol).phase_rad
            self._sounded_at = None
        channels = self.reporter.feedback(self.settings.feedback_bits)
        if not isinstance(self.clock, FollowerClock):
            return Feedback(channels)
        error_deg = abs(math.degrees(self.clock.readings[-1].phase_error_rad))
        return Feedback(channels, round(self.clock.offset_hz), round(error_deg * STEPS_PER_DEGREE))

    def play_round(
        self,
        start: int,
        slack: int,
        bursts: Sequence[Burst],
        channels: Sequence[tuple[int, int, bytes]],
        store: Store,
    ) -> Report | None:
        for sender, listener, message in channels:
            self.channels.learn(sender, listener, message)
        segments = [self._follow(burst) for burst in bursts]
        lengths = [segment.symbol_count for segment in segments]
        layout = lay_out_round(start, slack, lengths)
        sends, windows = [], []
        for segment, times in zip(segments, layout.bursts, strict=True):
            if self.node in segment.cast.senders:
                sends.append((times, self._grid_to_send(segment, store)))
            elif self.node in segment.cast.listeners and (share := segment.shares().get(self.node)):
                weights = self.channels.weights(segment.slot.shape)
                decode = partial(self._hear, segment, weights, store, times)
                lost = np.packbits(np.ones(share.block_count, bool)).tobytes()
                windows.append(Window(times, decode, Acknowledgement(lost=lost)))
        return self._advance(start - slack, layout, sends, windows)

    def drain(self, until: int) -> Report | None:
        return self._advance(until, None, [], [])

    def diagnostics(self) -> dict[str, Any]:
        readings = self.clock.readings if isinstance(self.clock, FollowerClock) else ()
        return self.listener.notes() | {"readings": [tuple(reading) for reading in readings]}

    def _hear(
        self, segment: Segment, weights: Complex, store: Store, times: Indices, grid: Complex
    ) -> Acknowledgement:
        time_s = int(times[0]) * self.waveform.symbol_samples / self.radio.info.sample_rate_hz
        reporter = self.reporter
        hearing = self.listener.hear_burst(
            segment,
            weights,
            store,
            times.astype(float),
            grid,
            reporter.noise_power,
            reporter.sounded,
            time_s,
        )
        return reporter.acknowledge(segment.cast.senders, hearing)

    def _follow(self, burst: Burst) -> Segment:
        """Place a burst in its slot: a new one, or the one that the last burst belonged to."""
        if burst.slot:
            offsets = (0,) * len(burst.sizes)
            self._segment = Segment(
                burst.slot, cast_of(burst.slot.shape), offsets, burst, self.waveform
            )
        else:
            assert self._segment is not None
            self._segment = self._segment._replace(offsets=self._segment.next_offsets, burst=burst)
        return self._segment

    def _grid_to_send(self, segment: Segment, store: Store) -> Complex:
        position = segment.cast.senders.index(self.node)
        streams = np.flatnonzero(segment.cast.roles.sends[:, position]).tolist()
        return sender_grid(
            self.waveform,
            position,
            len(segment.cast.senders),
            segment.cells(self.waveform, store, streams),
            self.channels.weights(segment.slot.shape)[streams, position],
        )

    def _advance(
        self,
        until: int,
        layout: RoundLayout | None,
        sends: list[tuple[Indices, Complex]],
        windows: list[Window],
    ) -> Report | None:
        """Collect, correct the clock, queue a round, and only then spend time on decoding."""
        until_sample = self.clock.sample_at(until) + 2 * WINDOW_MARGIN_SAMPLES
        try:
            captures = self.radio.collect(until_sample)
        except SamplesLost:
            return Report(samples_lost=True)
        for capture in captures:
            span = capture.start, capture.start + len(capture.samples)
            symbol = self._beacons.pop(span, None)
            if symbol is None:
                self._captures[span] = capture
            elif isinstance(self.clock, FollowerClock):
                self.clock.hear_beacon(capture, symbol)

        on_time = [self._send(times, grid) for times, grid in sends]
        on_time += [self._listen(window) for window in windows]
        if layout:
            on_time.append(self._queue_beacon(layout.beacon))
        late_at = None if all(on_time) else self.now()

        acknowledgements = []
        while self._windows and self._windows[0].stop <= until_sample:
            if acknowledgement := self._process(self._windows.popleft()):
                acknowledgements.append(acknowledgement)
        if acknowledgements or late_at is not None:
            return Report(tuple(acknowledgements), late_at)
        return None

    def _send(self, times: Indices, grid: Complex) -> bool:
        first = int(times[0])
        if times[-1] - first >= len(times):  # stay silent for the beacon
            spread = np.zeros((times[-1] + 1 - first, grid.shape[1]), np.complex64)
            spread[times - first] = grid
            grid = spread
        alignment = self.clock.alignment(first)
        alignment = replace(alignment, phase_rad=alignment.phase_rad + self._phase_bias_rad)
        return self.radio.send(*synthesize(self.waveform, grid, alignment))

    def _span(self, first: int, last: int) -> tuple[int, int]:
        return (
            self.clock.sample_at(first) - WINDOW_MARGIN_SAMPLES,
            self.clock.sample_at(last + 1) + WINDOW_MARGIN_SAMPLES,
        )

    def _listen(self, window: Window) -> bool:
        window.start, window.stop = self._span(int(window.times[0]), int(window.times[-1]))
        self._windows.append(window)
        return self.radio.capture(window.start, window.stop - window.start)

    def _queue_beacon(self, symbol: int) -> bool:
        if self._leads:
            times = np.arange(symbol, symbol + BEACON_SYMBOLS)
            return self._send(times, repeated_training(self.waveform, BEACON_SYMBOLS))
        start, stop = self._span(symbol, symbol + BEACON_SYMBOLS - 1)
        self._beacons[start, stop] = symbol
        return self.radio.capture(start, stop - start)

    def _process(self, window: Window) -> Acknowledgement | None:
        capture = self._captures.pop((window.start, window.stop), None)
        if capture is None:
            return window.if_missed
        first = int(window.times[0])
        grid = self.clock.grid(capture, first, int(window.times[-1]) + 1 - first)
        return window.on_grid(
            grid if len(grid) == len(window.times) else grid[window.times - first]
        )
