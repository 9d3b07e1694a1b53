"""One node. It holds its own intermediate values and its own radio, and answers commands."""

import gc
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from msgspec import msgpack

from hcmr_app.inputs.datasets import Chunk
from hcmr_app.mapreduce.shared import NOTHING_SHARED, Shared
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


def value_id(part: int, function: int, functions: int) -> int:
    return part * functions + function


class Worker:
    def __init__(
        self,
        node: int,
        settings: Settings,
        compute: Compute = compute_here,
        cores: Executor | None = None,
    ) -> None:
        self.node, self.cores = node, cores
        self.settings = settings
        self.compute = compute
        self.delay_s = settings.delays_s().get(node, 0.0)
        self.store = Store(node)
        self.kept = defaultdict[int, dict[int, Chunk]](dict)  # by source, and then by part
        self.shared = NOTHING_SHARED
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
        self.station = Station(self.store, port, self.cores)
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

    def begin(self, command: Command[Any]) -> Callable[[], Any]:
        assert self.station
        return command.begin(self.station)

    def call_radio(self, method: str, *arguments: Any) -> Any:
        return getattr(self.radio, method)(*arguments)

    def map(
        self,
        stage: AnyStage,
        part: int,
        chunk: Chunk | None,
        shares: Sequence[float],
        source: int | None,
        waves: int,
    ) -> Mapped:
        """Map a part and keep its values. A `source`'s chunks stay, and are given only once."""
        delay_s = self.delay_s / waves
        if self.closed.wait(delay_s):
            raise Silent
        if source is not None:
            chunk = self.kept[source][part] = chunk or self.kept[source][part]
        values, cpu_s = self.compute(stage, "map_chunk", chunk, shares, self.shared)
        checksum = 0
        for function, data in enumerate(values):
            self.store.hold(value_id(part, function, len(shares)), data)
            checksum = crc32(data, checksum)
        return Mapped(sum(map(len, values)), checksum, cpu_s, delay_s)

    def reduce(
        self, stage: AnyStage, values: Sequence[int], output_id: int
    ) -> tuple[bytes, float, int]:
        """Give a function's output, the CPU time that it took, and the bytes that it read."""
        data = list(map(self.store.bytes_of, values))
        output, cpu_s = self.compute(stage, "reduce_function", data, self.shared)
        if stage.share:
            self.hold(output_id, output)
        return output, cpu_s, sum(map(len, data))

    def hold(self, value: int, data: bytes) -> None:
        self.store.hold(value, data)

    def adopt(self, outputs: Sequence[int]) -> None:
        """Take these values, one from each reduce function, as the latest shared output."""
        self.shared = Shared(map(self.store.bytes_of, outputs))

    def forget(self, saved: Path | None, sources: set[int]) -> None:
        """Drop a finished stage's values, and the chunks of all but these sources."""
        self.store.held.clear()
        self.store.arriving.clear()
        for source in self.kept.keys() - sources:
            del self.kept[source]
        if saved:
            with suppress(OSError):
                self._own_file(saved).unlink()

    def save(self, saved: Path) -> None:
        """Write what has arrived so far to this node's own disk."""
        with suppress(OSError):  # on another host the path may be barred; then all is sent again
            write_checked(self._own_file(saved), msgpack.encode(self.store.arriving))

    def restore(self, saved: Path, wanted: Sequence[int]) -> list[int]:
        """Take back saved values, and list them. The shuffle checks each against its digest."""
        arrived = {}
        with suppress(OSError):
            if data := read_checked(self._own_file(saved)):
                arrived = msgpack.decode(data)
        found = [value for value in wanted if value in arrived]
        for value in found:
            self.store.arriving[value] = bytearray(arrived[value])
        return found

    def _own_file(self, saved: Path) -> Path:
        return saved.with_name(f"{saved.name}-node-{self.node}")
