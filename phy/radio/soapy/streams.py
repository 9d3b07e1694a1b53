"""Both streams of a device, and the one thread that may use them.

The thread reads a block, and writes what has become due. While a caller waits, its sends are in,
so blocks are written a whole lead time ahead. Otherwise half of that time is left to the caller.
"""

import math
import threading
from contextlib import suppress

from phy.arrays import Complex
from phy.errors import BadInput
from phy.radio.interface import Capture, SamplesLost
from phy.radio.soapy.library import Handle
from phy.radio.soapy.receiver import Receiver
from phy.radio.soapy.settings import SoapySettings
from phy.radio.soapy.transmitter import Transmitter

SHORTEST_BLOCK_S = 0.002
BLOCKS_IN_LEAD_TIME = 5  # at least, so that half of it still keeps the driver over a block ahead
LONGEST_OFFSET_SAMPLES = 1024  # by which a send may go out before its time
IDLE_READ_S = 0.01  # the time-out of a read for which nobody waits


class Streams:
    def __init__(self, handle: Handle, settings: SoapySettings) -> None:
        self._handle, self._settings = handle, settings
        self.rx = Receiver(handle, settings.antennas)
        shortest_block = round(SHORTEST_BLOCK_S * settings.sample_rate_hz)
        self.tx = Transmitter(handle, settings.antennas, shortest_block, self.rx.time_ns)
        self.losses = 0
        self._told_losses = self._told_late_bursts = 0
        self._wanted = 1
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        self._thread = threading.Thread(target=self._pump, daemon=True)

    def start(self) -> None:
        needed = BLOCKS_IN_LEAD_TIME * self.tx.block_samples + LONGEST_OFFSET_SAMPLES
        if self._settings.lead_samples < needed:
            needed_s = math.ceil(1e3 * needed / self._settings.sample_rate_hz) / 1e3
            raise BadInput(f"its buffers need a soapy.lead_time_s of {needed_s:g} at this rate")
        if code := self.rx.start() or self._handle.activateStream(self.tx.stream, 0, 0, 0):
            raise OSError(f"starting a stream gives error {code}")
        self._thread.start()
        with suppress(SamplesLost):  # the first samples follow on from nothing
            self.collect(1)
        self.losses = self._told_losses = 0

    def send(self, start: int, samples: Complex) -> bool:
        """A driver tells of a late burst only afterwards, so the next send is refused for it."""
        told, self._told_late_bursts = self._told_late_bursts, self.tx.late_bursts
        in_time = told == self._told_late_bursts and start >= self.rx.read_to
        return in_time and self.tx.mixer.add(start, samples)

    def capture(self, start: int, count: int) -> bool:
        with self._changed:
            if on_time := start >= self.rx.read_to:
                self.rx.windows.append(range(start, start + count))
            return on_time

    def collect(self, until: int) -> list[Capture]:
        with self._changed:
            self._wanted = until
            self._changed.wait_for(self._is_wait_over)
            self._wanted = min(until, self.rx.read_to)
            if self._failure:
                raise self._failure
            if self.losses > self._told_losses:
                self._told_losses, self.rx.windows = self.losses, []
                raise SamplesLost("receive overflow")
            return self.rx.take(until)

    def close(self) -> None:
        """End the burst, and let all that the device holds run out."""
        if self._thread.is_alive():
            self.tx.mixer.repeated = None
            self.tx.mixer.clear()
            with suppress(OSError, SamplesLost):
                self.collect(self.tx.mixer.mixed_to + 2 * self.tx.block_samples)
            self._failure = self._failure or OSError("the streams were closed")
            self._thread.join()
        for stream in (self.tx.stream, self.rx.stream):
            with suppress(OSError):
                self._handle.deactivateStream(stream, 0, 0)
            with suppress(OSError):
                self._handle.closeStream(stream)

    def _is_wait_over(self) -> bool:
        is_lost = self.losses > self._told_losses
        return bool(self._failure) or is_lost or self.rx.read_to >= self._wanted

    def _pump(self) -> None:
        try:
            while not self._failure:
                if self._receive():
                    self._transmit()
        except Exception as error:
            with self._changed:
                self._failure = error
                self._changed.notify()

    def _receive(self) -> bool:
        is_awaited = self._wanted > self.rx.read_to
        try:
            timeout_s = self._settings.timeout_s if is_awaited else IDLE_READ_S
            stamped = self.rx.read(self.tx.block_samples, timeout_s)
        except TimeoutError:
            if is_awaited:
                raise
            return False
        with self._changed:
            if stamped and not self.rx.keep(stamped):
                self.losses += 1
                self.tx.end_burst()
                resume = max(self.tx.mixer.mixed_to, self.rx.read_to) + self.tx.block_samples
                self.tx.mixer.clear(skip_to=resume)
            if self._is_wait_over():
                self._changed.notify()
        return bool(stamped)

    def _transmit(self) -> None:
        now, settings = self.rx.read_to, self._settings
        lead = settings.lead_samples - LONGEST_OFFSET_SAMPLES
        self.tx.write_until(min(max(self._wanted + lead, now + lead // 2), now + lead))
        self.tx.read_status()
        if now - self.tx.mixer.mixed_to > settings.timeout_s * settings.sample_rate_hz:
            raise OSError(f"it took no samples in {settings.timeout_s:g} s")
