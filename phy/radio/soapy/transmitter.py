"""The transmit stream: timed bursts, each a run of whole blocks and a short tail.

A driver may pad a burst to the end of its packet or buffer. A block holds that much beside the
tail, so the padding never reaches the next burst.
"""

from collections import deque
from collections.abc import Callable
from ctypes import c_int, c_longlong, c_size_t
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex
from phy.radio.devices.levels import FULL_SCALE, TX_SCALE, count_clipped
from phy.radio.devices.mixer import Mixer
from phy.radio.soapy.library import (
    END_BURST,
    HAS_TIME,
    TIME_ERROR,
    TIMEOUT,
    TX,
    UNDERFLOW,
    Handle,
    buffers,
)

TAIL_SAMPLES = 64  # zeros that flush the filters, and carry the end of the burst
WRITE_TIMEOUT_US = 2000  # a bladeRF takes anything under a millisecond to mean for ever


class Write(NamedTuple):
    samples: Complex  # [antenna, sample]
    flags: int = 0
    time_ns: int = 0


class Transmitter:
    def __init__(
        self, handle: Handle, antennas: int, shortest_block: int, time_ns: Callable[[int], int]
    ) -> None:
        self._handle, self._time_ns = handle, time_ns
        self.stream = handle.open_stream(TX, antennas)
        self._tail = np.zeros((antennas, TAIL_SAMPLES), np.complex64)
        self._mtu = handle.getStreamMTU(self.stream)
        self.block_samples = max(shortest_block, self._mtu + TAIL_SAMPLES)
        self.mixer = Mixer(0, antennas)
        self.clipped_samples = self.late_bursts = self.underflows = 0
        self._writes: deque[Write] = deque()
        self._in_burst = False

    def write_until(self, horizon: int) -> None:
        """Hand over the blocks that end by then, as far as the driver has room."""
        while self._flush() and (start := self.mixer.mixed_to) + self.block_samples <= horizon:
            if (block := self.mixer.next_block(self.block_samples)) is None:
                self.end_burst()
                continue
            block *= TX_SCALE
            self.clipped_samples += count_clipped(block)
            iq = block.view(np.float32)
            iq.clip(-FULL_SCALE, FULL_SCALE, out=iq)  # a bladeRF would wrap
            for at in range(0, self.block_samples, self._mtu):
                timing = () if self._in_burst else (HAS_TIME, self._time_ns(start))
                self._writes.append(Write(block[:, at : at + self._mtu], *timing))
                self._in_burst = True

    def end_burst(self) -> None:
        if self._in_burst:
            self._writes.append(Write(self._tail, END_BURST))
            self._in_burst = False

    def read_status(self) -> None:
        """A late burst is dropped, and one that ran dry goes on late. So time the rest anew."""
        answer = c_size_t(), c_int(), c_longlong()
        while (code := self._handle.readStreamStatus(self.stream, *answer, 0)) in (
            0,
            TIME_ERROR,
            UNDERFLOW,
        ):
            self.late_bursts += code == TIME_ERROR
            self.underflows += code == UNDERFLOW and self._in_burst
            if code and self._in_burst:
                self.end_burst()
                self.mixer.next_block(self.block_samples)  # whose place the tail takes

    def _flush(self) -> bool:
        while self._writes:
            samples, flags, time_ns = self._writes[0]
            taken = self._handle.writeStream(
                self.stream,
                buffers(samples),
                samples.shape[1],
                c_int(flags),
                time_ns,
                WRITE_TIMEOUT_US,
            )
            if taken in (0, TIMEOUT):
                return False
            if taken == TIME_ERROR:  # no burst began, so the rest would go out at once
                self._writes.clear()
                self._in_burst = False
                self.late_bursts += 1
            elif taken < 0:
                raise OSError(f"writing gives error {taken}")
            elif taken < samples.shape[1]:
                self._writes[0] = Write(samples[:, taken:], flags & ~HAS_TIME)
            else:
                self._writes.popleft()
        return True
