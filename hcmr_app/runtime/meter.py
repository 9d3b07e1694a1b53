"""Wall and CPU time of a run's phases, with child processes and Dask workers included."""

import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from hcmr_app.runtime.nodes.network import Network, Process

SEARCH_INTERVAL_S = 0.2  # a search for new children reads every process on the machine


class Meter:
    def __init__(self, network: Network) -> None:
        self._network = network
        self._host = socket.gethostname()
        self._self = psutil.Process()
        self._children: list[psutil.Process] = []
        self._searched_s = -SEARCH_INTERVAL_S
        self._cpu_s: dict[Process, float] = {}  # a process that has ended keeps its last reading

    @contextmanager
    def measure(
        self, phase: str, wall_s: dict[str, float], cpu_s: dict[str, float]
    ) -> Iterator[None]:
        """Add the time spent inside to the phase's totals."""
        start_cpu_s, start_s = self._read_cpu_s(), time.perf_counter()
        yield
        wall_s[phase] += time.perf_counter() - start_s
        cpu_s[phase] += self._read_cpu_s() - start_cpu_s

    def _read_cpu_s(self) -> float:
        if time.monotonic() > self._searched_s + SEARCH_INTERVAL_S:
            self._children = self._self.children(recursive=True)
            self._searched_s = time.monotonic()
        readings = [*self._network.remote_cpu_s().items()]
        readings.append(((self._host, self._self.pid), time.process_time()))
        for child in self._children:
            with suppress(psutil.Error):
                readings.append(((self._host, child.pid), sum(child.cpu_times()[:2])))
        for process, reading_s in readings:
            self._cpu_s[process] = max(reading_s, self._cpu_s.get(process, 0.0))
        return sum(self._cpu_s.values())
