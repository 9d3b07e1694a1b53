"""The receive stream, which runs without a break and is the radio's clock."""

from collections import deque
from ctypes import c_int, c_longlong

import numpy as np

from phy.errors import BadInput
from phy.radio.interface import Capture
from phy.radio.soapy.library import HAS_TIME, RX, STREAM_ERROR, TIMEOUT, Handle, buffers, load

MOST_FAILED_READS = 8  # in a row
START_DELAY_NS = 100_000_000


class Receiver:
    """Counts come from the samples' own timestamps, which `getHardwareTime` need not match."""

    def __init__(self, handle: Handle, antennas: int) -> None:
        self._handle, self._rate_hz = handle, handle.getSampleRate(RX, 0)
        self.stream, self._antennas = handle.open_stream(RX, antennas), antennas
        self.read_to = 0
        self.windows: list[range] = []
        self._blocks: deque[Capture] = deque()  # that a window needs, ending at `read_to`
        self._origin: tuple[int, int] | None = None  # a count, and its time in nanoseconds
        self._failed_reads = 0

    def start(self) -> int:
        """Start at once, since a stated time may be missed. Give the driver's code."""
        try:
            return self._handle.activateStream(self.stream, 0, 0, 0)
        except OSError:  # a USRP aligns two channels only from a stated time
            time_ns = self._handle.getHardwareTime("") + START_DELAY_NS
            return self._handle.activateStream(self.stream, HAS_TIME, time_ns, 0)

    def time_ns(self, count: int) -> int:
        assert self._origin
        return self._origin[1] + load().SoapySDR_ticksToTimeNs(
            count - self._origin[0], self._rate_hz
        )

    def read(self, count: int, timeout_s: float) -> Capture | None:
        """Give up to [antenna, count] samples, with their time in nanoseconds. Raise TimeoutError.

        A reported overflow gives None. Drivers differ in that, but all show a jump in time.
        """
        samples = np.empty((self._antennas, count), np.complex64)
        flags, time_ns = c_int(), c_longlong()
        buffer, timeout_us = buffers(samples), round(1e6 * timeout_s)
        result = self._handle.readStream(self.stream, buffer, count, flags, time_ns, timeout_us)
        if result > 0:
            if not flags.value & HAS_TIME:
                raise BadInput("its samples come without timestamps")
            self._failed_reads = 0
            return Capture(time_ns.value, samples[:, :result])
        if result in (0, TIMEOUT):
            raise TimeoutError(f"no samples in {timeout_s:g} s")
        self._failed_reads += 1
        if self._failed_reads > MOST_FAILED_READS:
            raise OSError(f"reading gives error {result}")
        if result == STREAM_ERROR:
            self._handle.deactivateStream(self.stream, 0, 0)
            self.start()
        return None

    def keep(self, stamped: Capture) -> bool:
        """Count what `read` gave. False if it does not follow on, and then windows are void."""
        time_ns, samples = stamped
        ahead_ns = time_ns - (self.time_ns(self.read_to) if self._origin else 0)
        jump = load().SoapySDR_timeNsToTicks(ahead_ns, self._rate_hz)
        if is_break := bool(jump) or not self._origin:  # the count never runs backwards
            self.read_to += max(jump, 0)
            self._origin, self.windows = (self.read_to, time_ns), []
        self._blocks.append(Capture(self.read_to, samples))
        self.read_to += samples.shape[1]
        needed_from = min((window.start for window in self.windows), default=self.read_to)
        while (
            self._blocks and self._blocks[0].start + self._blocks[0].samples.shape[1] <= needed_from
        ):
            self._blocks.popleft()
        return not is_break

    def take(self, until: int) -> list[Capture]:
        """Cut out the windows that have ended."""
        ended = [window for window in self.windows if window.stop <= until]
        self.windows = [window for window in self.windows if window.stop > until]
        first = self._blocks[0].start if self._blocks else 0
        nothing = np.zeros((self._antennas, 0), np.complex64)
        kept = np.hstack([nothing, *(block.samples for block in self._blocks)])
        kept = kept if self._antennas > 1 else kept[0]
        return [Capture(w.start, kept[..., w.start - first : w.stop - first].copy()) for w in ended]
