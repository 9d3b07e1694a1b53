"""One node. It holds its own intermediate values and its own radio, and answers commands."""

import gc
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from msgspec import msgpack

from hcmr_app.inputs.datasets import Chunk
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.backend import Backend
from hcmr_app.settings import Settings
from hcmr_app.storage.files import read_checked, write_checked
from mac.control import Command
from mac.station import Station
from mac.store import Store
from phy.radio.interface import RadioGone

# Runs a stage's method, and gives its result and the CPU seconds that it took.
type Compute = Callable[..., tuple[Any, float]]

COLLECT_AFTER_OBJECTS = 1_000_000  # jobs keep most of what they make, so collecting finds little

# Nodes may share a process, and a job need not be thread-safe.
_ONE_JOB_AT_A_TIME = threading.Lock()


class Silent(Exception):
    """The node gave no answer."""


class Mapped(NamedTuple):
    """All that the coordinator learns of a chunk's values."""

    size_bytes: int
    checksum: int
    duration_s: float  # CPU time
    delay_s: float


def compute_here(stage: AnyStage, method: str, *arguments: Any) -> tuple[Any, float]:
    with _ONE_JOB_AT_A_TIME:
        start_s, thresholds = time.thread_time(), gc.get_threshold()
        gc.set_threshold(COLLECT_AFTER_OBJECTS)
        try:
            return getattr(stage, method)(*arguments), time.thread_time() - start_s
        finally:
            gc.set_threshold(*thresholds)


def value_id(chunk: int, function: int, functions: int) -> int:
    return chunk * functions + function


class Worker:
    def __init__(self, node: int, settings: Settings, compute: Compute = compute_here) -> None:
        self.node = node
        self.settings = settings
        self.compute = compute
        self.delay_s = settings.delays_s().get(node, 0.0)
        self.store = Store(node)
        self.station: Station | None = None
        self.radio: Any = None
        self.closed = threading.Event()

    def handle(self, method: str, *arguments: Any) -> Any:
        if self.closed.is_set():
            raise Silent
        try:
            return getattr(self, method)(*arguments)
        except RadioGone as error:
            if not self.station:  # a radio that was never there is a mistake, not a failure
                raise
            self.close()
            raise Silent(str(error)) from None

    def open(self, medium: Any, recordings: Path | None) -> None:
        port, self.radio = Backend(self.settings).open_port(self.node, medium, recordings)
        self.station = Station(self.store, port)
        if self.closed.is_set():
            port.close()

    def close(self) -> None:
        """Go silent, on the air and on the network."""
        self.closed.set()
        if self.station:
            self.station.port.close()

    def fail(self) -> None:
        """Go silent after the work that is queued already, as `--fail` asks."""
        self.close()

    def ping(self) -> None:
        """Answer, to show that this node is alive."""

    def execute(self, command: Command[Any]) -> Any:
        assert self.station
        return command.run(self.station)

    def call_radio(self, method: str, *arguments: Any) -> Any:
        return getattr(self.radio, method)(*arguments)

    def map(self, stage: AnyStage, index: int, chunk: Chunk, shares: Sequence[float]) -> Mapped:
        """Map a chunk and keep its values."""
        if self.closed.wait(self.delay_s):
            raise Silent
        values, cpu_s = self.compute(stage, "map_chunk", chunk, shares)
        checksum = 0
        for function, data in enumerate(values):
            self.store.hold(value_id(index, function, len(shares)), data)
            checksum = crc32(data, checksum)
        return Mapped(sum(map(len, values)), checksum, cpu_s, self.delay_s)

    def reduce(self, stage: AnyStage, values: Sequence[int]) -> tuple[bytes, float, int]:
        """Give a function's output, the CPU time that it took, and the bytes that it read."""
        held, arriving = self.store.held, self.store.arriving
        data = [held[value] if value in held else arriving[value] for value in values]
        return *self.compute(stage, "reduce_function", data), sum(map(len, data))

    def forget(self, saved: Path | None) -> None:
        """Drop a finished stage's values."""
        self.store.held.clear()
        self.store.arriving.clear()
        if saved:
            with suppress(OSError):
                self._own_file(saved).unlink()

    def save(self, saved: Path) -> None:
        """Write what has arrived so far to this node's own disk."""
        arrived = {value: data.data for value, data in self.store.arriving.items()}
        with suppress(OSError):  # on another host the path may be barred; then all is sent again
            write_checked(self._own_file(saved), msgpack.encode(arrived))

    def restore(self, saved: Path, wanted: Sequence[int]) -> list[int]:
        """Take back saved values, and list them. The shuffle checks each against its digest."""
        arrived = {}
        with suppress(OSError):
            if data := read_checked(self._own_file(saved)):
                arrived = msgpack.decode(data)
        found = [value for value in wanted if value in arrived]
        for value in found:
            self.store.arriving[value] = np.frombuffer(arrived[value], np.uint8).copy()
        return found

    def _own_file(self, saved: Path) -> Path:
        return saved.with_name(f"{saved.name}-node-{self.node}")
