"""Where points run: on a Dask cluster, given or started here, or in this process."""

import gc
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from hcmr_app.experiments.points import Outcome, Point, measure
from hcmr_app.runtime.nodes.local import usable_cores
from phy.errors import BadInput, RunFailed

if TYPE_CHECKING:
    from distributed import Client, Future

LOOPBACK = "127.0.0.1"
QUEUED_A_WORKER = 2
LOCAL_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.scheduler.allowed-failures": 0,
    "distributed.scheduler.worker-ttl": None,  # a long kernel is not a dead worker
    "distributed.worker.daemon": False,  # jobs may start processes
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
}


class Executor:
    """Keeps its workers until it is closed, so that no point pays for starting one."""

    def __init__(self, workers: int | None = None, address: str | None = None) -> None:
        if workers is not None and address:
            raise BadInput("--workers starts a local cluster, and --dask names one. Give only one.")
        self._workers = workers or usable_cores()
        self._address = address
        self._in_process = workers == 1
        self._resources = ExitStack()

    def start(self) -> None:
        """Fail now if the cluster is not there."""
        if not self._in_process:
            self._client.nthreads()

    def close(self) -> None:
        self._resources.close()

    def run(self, points: Sequence[Point], record: Callable[[Outcome], None]) -> None:
        """Measure the points, and record each as it ends."""
        if self._in_process:
            self._resources.callback(gc.unfreeze)
            for point in points:
                record(measure(point, self._scratch))
            return
        alone = [point for point in points if point.exclusive]
        together = [point for point in points if not point.exclusive]
        # A dying worker takes its queue along, so only a point that kills one alone is to blame.
        alone += self._on_dask(together, record, one_at_a_time=False)
        for point in self._on_dask(alone, record, one_at_a_time=True):
            cause = "The point killed its worker: it crashed, or ran out of memory."
            record(Outcome(point.key, point.seed, error=cause))

    def _on_dask(
        self, points: Sequence[Point], record: Callable[[Outcome], None], one_at_a_time: bool
    ) -> Iterator[Point]:
        """Yield the points whose workers died."""
        from distributed import KilledWorker, as_completed

        from hcmr_app.runtime.nodes.scheduler import check_alive

        if not points:
            return
        client, waiting = self._client, list(reversed(points))
        running: dict[Future, Point] = {}
        ended = as_completed(loop=client.loop)
        while waiting or running:
            try:
                room = 1 if one_at_a_time else QUEUED_A_WORKER * max(len(client.nthreads()), 1)
                while waiting and len(running) < room:
                    future = client.submit(_measure_on_worker, waiting[-1], pure=False)
                    running[future] = waiting.pop()
                    ended.add(future)
                future = next(ended)
                point = running.pop(future)
                outcome = future.result()
            except KilledWorker:
                yield point
            except Exception as error:
                check_alive(client, self._address, "give the same command to resume")
                raise RunFailed(
                    f"The Dask cluster failed ({error!r}). Its workers need the same Python and "
                    "hcmr as this host. Run the same command again to resume."
                ) from error
            else:
                record(outcome)

    @cached_property
    def _scratch(self) -> Path:
        return Path(self._resources.enter_context(TemporaryDirectory(prefix="hcmr-")))

    @cached_property
    def _client(self) -> Client:
        from hcmr_app.runtime.nodes.scheduler import connected

        self._address = self._address or self._start_cluster()
        return self._resources.enter_context(connected(self._address))

    def _start_cluster(self) -> str:
        import dask
        from distributed import LocalCluster

        self._resources.enter_context(dask.config.set(LOCAL_CONFIG))
        cluster = LocalCluster(
            n_workers=self._workers,
            threads_per_worker=1,
            host=LOOPBACK,
            # Dask opens an HTTP port even with no dashboard, by default on every interface.
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": f"{LOOPBACK}:0"},
            memory_limit=0,
            local_directory=str(self._scratch),
            silence_logs=logging.CRITICAL,
        )
        self._resources.callback(cluster.close)
        return cluster.scheduler_address


def _measure_on_worker(point: Point) -> Outcome:
    from distributed import get_worker

    return measure(point, Path(get_worker().local_directory))
