"""Unbroken transmit and receive streams, and the count of their samples.

The clock is the receive stream's count. Transmit sample i is heard at clock i + offset.

The transmit thread keeps the unit's queue full, with zeros when there is nothing to send, so the
unit paces it and its progress tells the time. The receive thread reads the blocks that this time
shows to be ready, and beyond them only what a caller waits for. A real unit thus streams on by
itself, while an emulated one on a virtual clock stands still until somebody waits.
"""

import threading
from collections import deque
from collections.abc import Callable
from itertools import islice

import numpy as np

from phy.arrays import Complex
from phy.radio.devices.mixer import Mixer
from phy.radio.interface import Capture
from phy.radio.pluto.converters import RawIq, from_adc, to_dac
from phy.radio.pluto.monitor import Monitor
from phy.radio.pluto.settings import FILTER_MARGIN_SAMPLES
from phy.radio.pluto.unit import Unit


class Streams:
    def __init__(self, unit: Unit, monitor: Monitor, origin: int) -> None:
        """Open both streams, and count each from `origin`."""
        self.unit, self._monitor = unit, monitor
        self.block_samples = unit.settings.block_samples
        self.offset = 0
        self.mixer = Mixer(origin, unit.settings.antennas)
        self._width = 2 * unit.settings.antennas  # numbers at each instant
        self._lock = threading.RLock()
        self._block_due = threading.Condition(self._lock)
        self._wait_over = threading.Condition(self._lock)
        self._failure: str | None = None
        self._read_to = self._wanted = self._pushed_to = self._watched_to = origin
        self._windows: list[range] = []
        self._blocks: deque[bytearray] = deque()  # received, and ending at `_read_to`
        self._silence = np.zeros(self._width * self.block_samples, "<i2")
        unit.open_buffers()
        self._threads = [
            threading.Thread(target=self._pump, args=(move,), daemon=True)
            for move in (self._transmit_block, self._receive_block)
        ]
        for thread in self._threads:
            thread.start()

    @property
    def clock(self) -> int:
        """The time by the transmit queue, at most a block behind the truth."""
        queued = (self.unit.settings.tx_blocks - 1) * self.block_samples
        return self._pushed_to - queued + self.offset

    def send(self, start: int, samples: Complex) -> bool:
        if on_time := self.mixer.add(start - self.offset, samples):
            self._monitor.note_send(start, samples.shape[-1])
        return on_time

    def capture(self, start: int, count: int) -> bool:
        """Queue a window. Its beginning may still be among the recent blocks."""
        with self._lock:
            if on_time := start >= self._kept_from:
                self._windows.append(range(start, start + count))
            return on_time

    def capture_next(self, count: int) -> int:
        """Queue a window from the first sample not yet read, and return its start."""
        with self._lock:
            self.capture(self._read_to, count)
            return self._read_to

    def collect(self, until: int) -> list[Capture]:
        """Wait for the samples before `until`. Raise OSError if a stream has failed."""
        with self._lock:
            self._wanted = max(self._wanted, until)
            self._block_due.notify()
            self._wait_over.wait_for(lambda: self._failure or self._read_to >= until)
            if self._failure:
                raise OSError(self._failure)
            fresh = range(max(self._watched_to, self._kept_from), self._read_to)
            spans = [fresh, *(window for window in self._windows if window.stop <= until)]
            fresh_rails, *ended = map(self._iq, spans)
            self._windows = [window for window in self._windows if window.stop > until]
        self._monitor.watch(fresh.start, fresh_rails)
        self._watched_to = fresh.stop
        return [
            Capture(window.start, from_adc(iq, self._monitor.offsets))
            for window, iq in zip(spans[1:], ended, strict=True)
        ]

    def watch(self, on: bool) -> None:
        """Pause the monitor, or let it start afresh."""
        self._monitor.reset(on)
        self._watched_to = self._read_to

    def stop(self) -> None:
        self._fail("the streams were stopped")
        self.unit.cancel_buffers()
        for thread in self._threads:
            thread.join()
        self.unit.close_buffers()

    def _fail(self, reason: str) -> None:
        with self._lock:
            self._failure = self._failure or reason
            self._block_due.notify()
            self._wait_over.notify()

    def _pump(self, move_block: Callable[[], None]) -> None:
        try:
            while not self._failure:
                move_block()
        except Exception as error:
            # Only the text is kept: a traceback would keep the buffer alive.
            self._fail(getattr(error, "strerror", None) or repr(error))

    def _transmit_block(self) -> None:
        block = self.mixer.next_block(self.block_samples)
        iq, clipped = (self._silence, 0) if block is None else to_dac(block)
        self._monitor.tx_clipped_samples += clipped
        self.unit.push_block(iq)
        with self._lock:
            self._pushed_to += self.block_samples
            self._block_due.notify()

    def _is_block_due(self) -> bool:
        ready_to = self.clock - FILTER_MARGIN_SAMPLES
        return self._read_to < self._wanted or self._read_to + self.block_samples <= ready_to

    def _receive_block(self) -> None:
        with self._lock:
            self._block_due.wait_for(lambda: self._failure or self._is_block_due())
            if self._failure:
                return
        block = self.unit.read_block()
        with self._lock:
            self._blocks.append(block)
            self._read_to += self.block_samples
            # The latest blocks stay, for windows that are asked for late.
            recent_from = self._read_to - self.unit.settings.rx_blocks * self.block_samples
            needed_from = min([recent_from, *(window.start for window in self._windows)])
            while self._kept_from + self.block_samples <= needed_from:
                self._blocks.popleft()
            if self._read_to >= self._wanted:
                self._wait_over.notify()

    @property
    def _kept_from(self) -> int:
        return self._read_to - len(self._blocks) * self.block_samples

    def _iq(self, span: range) -> RawIq:
        """Join the received samples of a span. It is done here, to keep each block's work small."""
        first, skipped = divmod(span.start - self._kept_from, self.block_samples)
        count = -(-(skipped + len(span)) // self.block_samples)
        joined = b"".join(islice(self._blocks, first, first + count))
        return np.frombuffer(joined, "<i2")[self._width * skipped :][: self._width * len(span)]
