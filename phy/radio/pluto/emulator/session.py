"""One connection to an emulated unit, in the text protocol of iiod 0.x."""

import asyncio
import errno
import time
from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from phy.radio.pluto.emulator.chip import refusal
from phy.radio.pluto.emulator.clock import Clock
from phy.radio.pluto.emulator.description import ADC, DAC, context_xml
from phy.radio.pluto.emulator.device import Device
from phy.radio.pluto.emulator.queues import Queue, ReceiveQueue, TransmitQueue

ANTENNAS = {"00000003": slice(0, 1), "0000000c": slice(1, 2), "0000000f": slice(0, 2)}  # by mask
SAMPLE_BYTES = 4  # of one antenna
CLOSING_S = 1.0  # iiod waits 50 ms, but a unit does not share its processor with its host
MAX_LINE_BYTES = 1024
MAX_VALUE_BYTES = 1 << 16


class Session(asyncio.Protocol):
    """Commands are served in turn. One may wait for its data, or for a block."""

    def __init__(self, device: Device, clock: Clock, sessions: set[Session]) -> None:
        self.device, self.clock, self._sessions = device, clock, sessions
        self._received = bytearray()
        self._opened: dict[str, int] = {}  # block sizes, by device
        self._is_context = False
        self._expected: tuple[int, Callable[[bytes], None]] | None = None
        self._waiting: tuple[str, Callable[[Any], bytes | None]] | None = None
        self._waiting_since_s = 0.0
        self._timeout_s = 2.5

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._sessions.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._sessions.discard(self)
        self.device.contexts -= self._is_context
        for name, block_samples in self._opened.items():
            self.device.close(name, block_samples)
        self.clock.poke()

    def data_received(self, data: bytes) -> None:
        self._received += data
        self.work()
        self.clock.poke()

    def work(self) -> None:
        """Serve all that can be served now."""
        while not self.device.is_stalled and not self.transport.is_closing():
            try:
                if not self._serve_next():
                    return
            except OSError as error:
                self._reply(-(error.errno or errno.EIO))

    def tend(self) -> None:
        """Call this often: it deals with a wait that drags on."""
        if self._waiting is None or self.device.is_stalled:
            return
        if not self.clock.realtime:
            # No virtual time is passing, so the host must not time out. libiio skips blank lines.
            self.transport.write(b"\n")
        elif 0 < self._timeout_s < time.monotonic() - self._waiting_since_s:
            self._queue(self._waiting[0]).host_waits, self._waiting = False, None
            self._reply(-errno.ETIMEDOUT)

    def _serve_next(self) -> bool:
        if self._waiting is not None:
            name, answer = self._waiting
            queue = self._queue(name)
            reply = answer(queue)
            queue.host_waits = reply is None
            if reply is None:
                return False
            self._waiting = None
            self.transport.write(reply)
        elif self._expected is not None:
            count, accept = self._expected
            if len(self._received) < count:
                return False
            self._expected = None
            accept(self._take(count))
        elif length := self._received.find(b"\n") + 1:
            try:
                self._run(self._take(length).decode("ascii").split())
            except ValueError:
                raise refusal() from None
        else:
            if len(self._received) > MAX_LINE_BYTES:
                self.transport.close()
            return False
        return True

    def _take(self, count: int) -> bytes:
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    def _reply(self, number: int) -> None:
        self.transport.write(b"%d\n" % number)

    def _reply_text(self, text: bytes) -> None:
        self.transport.write(b"%d\n%s\n" % (len(text), text))

    def _queue(self, name: str) -> Queue:
        """Look it up each time, since another client's coming or going replaces it."""
        if queue := self.device.tx if name == DAC else self.device.rx:
            return queue
        raise refusal()

    def _wait(self, name: str, answer: Callable[[Any], bytes | None]) -> None:
        self._waiting, self._waiting_since_s = (name, answer), time.monotonic()

    def _run(self, words: list[str]) -> None:
        device = self.device
        match words:
            case []:
                pass
            case ["PRINT"]:
                if not self._is_context:
                    if device.hardware.usb and device.contexts:
                        raise refusal(errno.EBUSY)
                    device.contexts, self._is_context = device.contexts + 1, True
                self._reply_text(context_xml(device.serial, device.chip.attributes))
            case ["VERSION"]:
                self.transport.write(b"0.24.emulate\n")
            case ["TIMEOUT", milliseconds]:
                self._timeout_s = int(milliseconds) / 1e3
                self._reply(0)
            case ["READ", *place, name]:
                self._reply_text(device.chip.read(" ".join(place), name).encode() + b"\0")
            case ["WRITE", *place, name, count] if 0 <= int(count) <= MAX_VALUE_BYTES:
                self._expected = int(count), partial(self._write, " ".join(place), name)
            case ["SET", name, "BUFFERS_COUNT", count]:
                self._set_block_count(name, int(count), time.monotonic() + CLOSING_S)
            case ["OPEN", name, samples, mask, *mode] if mask in ANTENNAS:
                if name in self._opened:
                    raise refusal(errno.EBUSY)
                device.open(name, int(samples), mode == ["CYCLIC"], ANTENNAS[mask])
                self._opened[name] = int(samples)
                self.clock.tune()
                self._reply(0)
            case ["READBUF" | "WRITEBUF" | "CLOSE", name, *_] if name not in self._opened:
                raise refusal(errno.ENXIO)
            case ["READBUF", name, count] if name == ADC:
                self._read_block(int(count))
            case ["WRITEBUF", name, count] if name == DAC:
                self._expect_block(int(count))
            case ["CLOSE", name]:
                device.close(name, self._opened.pop(name))
                self._reply(0)
            case ["EXIT"]:
                self.transport.close()
            case _:
                raise refusal()

    def _set_block_count(self, name: str, count: int, deadline_s: float) -> None:
        """iiod waits for a buffer that may be closing, and then answers 0 whatever came of it."""
        if self.device.set_block_count(name, count) or time.monotonic() > deadline_s:
            self._reply(0)
        else:
            asyncio.get_running_loop().call_later(
                0.002, self._set_block_count, name, count, deadline_s
            )

    def _write(self, place: str, name: str, value: bytes) -> None:
        self.device.chip.write(place, name, value.rstrip(b"\0").decode("ascii", "replace"))
        if name.endswith("frequency"):
            self.clock.tune()
        self._reply(len(value))

    def _read_block(self, count: int) -> None:
        """A client that shares the buffer with one of larger blocks gets the start of each."""
        queue = self._queue(ADC)
        if not 0 < count <= SAMPLE_BYTES * queue.antenna_count * queue.block_samples:
            raise refusal()
        (mask,) = (mask for mask, antennas in ANTENNAS.items() if antennas == queue.antennas)
        header = f"{count}\n{mask}\n".encode()

        def answer(queue: ReceiveQueue) -> bytes | None:
            return header + queue.blocks.popleft().tobytes()[:count] if queue.blocks else None

        self._wait(ADC, answer)

    def _expect_block(self, count: int) -> None:
        queue = cast(TransmitQueue, self._queue(DAC))
        width = SAMPLE_BYTES * queue.antenna_count
        if count % width or not 0 < count <= width * queue.block_samples:
            raise refusal()
        if queue.cyclic and queue.blocks:
            raise refusal(errno.EBUSY)

        def answer(queue: TransmitQueue) -> bytes | None:
            return b"%d\n" % count if queue.cyclic or not queue.is_full else None

        def accept(data: bytes) -> None:
            self._queue(DAC).blocks.append(
                np.frombuffer(data, "<i2").reshape(count // width, -1, 2)
            )
            self._wait(DAC, answer)

        self._expected = count, accept
        self._reply(0)
