"""Nodes as actors on a Dask cluster. Dask carries their commands, never intermediate values."""

import asyncio
import os
import pickle
import socket
import threading
import time
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, ClassVar

from distributed.comm import get_address_host

from hcmr_app.mapreduce import user_code
from hcmr_app.mapreduce.stages import AnyStage, is_seeded
from hcmr_app.runtime.nodes.medium_server import MediumProxy, MediumServer
from hcmr_app.runtime.nodes.network import WORK, Network, Process
from hcmr_app.runtime.nodes.pool import Pool
from hcmr_app.runtime.nodes.scheduler import check_alive, connected
from hcmr_app.runtime.nodes.worker import Silent, Worker, compute_here
from hcmr_app.settings import Settings
from phy.errors import BadInput, RunFailed
from phy.plugins.files import importing_from, setting_aside
from phy.plugins.shipping import UNPICKLABLE, pickled

START_TIMEOUT_S = 120
CLOSE_TIMEOUT_S = 5
POLL_S = 0.1
PING_INTERVAL_S = 1.0


def _this_process() -> Process:
    return socket.gethostname(), os.getpid()


class _Host:
    """What one run's nodes share in a worker's process: the user's modules, imported afresh,
    and the process in which waves are mapped, so that the modem keeps this one to itself.
    """

    _by_run: ClassVar[dict[str, _Host]] = {}
    _lock = threading.Lock()

    def __init__(self, folders: list[Path], is_clients_process: bool) -> None:
        self._nodes = 0
        self._lifetime = ExitStack()
        self._lifetime.enter_context(setting_aside([] if is_clients_process else folders))
        self._lifetime.enter_context(importing_from(*folders))
        self.code = self._lifetime.enter_context(user_code.watching())
        self._pool: Pool | None = None
        self._taking_turns = threading.Lock()

    def compute_aside(self, stage: AnyStage, method: str, *arguments: Any) -> tuple[Any, float]:
        with self._taking_turns:
            if not self._pool:
                self._pool = self._lifetime.enter_context(closing(Pool()))
                self._pool.start(1)
            compute = self._pool.compute if self._pool.accept(stage) else compute_here
            return compute(stage, method, *arguments)

    @classmethod
    @contextmanager
    def joined(cls, run: str, folders: list[Path], client: Process) -> Iterator[_Host]:
        with cls._lock:
            host = cls._by_run.get(run) or cls(folders, client == _this_process())
            cls._by_run[run] = host
            host._nodes += 1
        try:
            yield host
        finally:
            with cls._lock:
                host._nodes -= 1
                if not host._nodes:
                    cls._by_run.pop(run)._lifetime.close()


class NodeActor:
    """A Worker with threads of its own, so that the actor answers pings while it works."""

    def __init__(self, node: int, settings: bytes, *run: Any) -> None:
        self._lifetime = ExitStack()
        host = self._lifetime.enter_context(_Host.joined(*run))
        self._code, loaded = host.code, pickle.loads(settings)
        compute = host.compute_aside if loaded.needs_speeds else compute_here
        self._worker = self._lifetime.enter_context(closing(Worker(node, loaded, compute)))
        self._threads = [ThreadPoolExecutor(1, f"node-{node}") for _ in ("radio", "work")]
        weakref.finalize(self, self._lifetime.close)  # Dask drops the actors of a killed client

    async def handle(self, request: bytes, is_work: bool) -> bytes:
        thread = self._threads[is_work]
        return await asyncio.get_running_loop().run_in_executor(thread, self._run, request)

    async def ping(self) -> None:
        """Answer, to show that the process is alive."""

    async def silence(self) -> None:
        """Keep the user's modules, which the process's other nodes may still need."""
        await asyncio.to_thread(self._worker.close)

    async def close(self) -> None:
        await asyncio.to_thread(self._lifetime.close)

    def _run(self, request: bytes) -> bytes:
        try:
            method, arguments = pickle.loads(request)
            reply = self._worker.handle(method, *arguments)
        except ImportError as error:
            reply = BadInput(f"A Dask worker lacks a module: {error}. Install it on every worker.")
        except Exception as error:
            reply = error
        return pickle.dumps((reply, _this_process(), time.process_time(), self._code.copy()))


class DaskNetwork(Network):
    def __init__(self, nodes: Sequence[int], settings: Settings) -> None:
        super().__init__(nodes)
        self._address = str(settings.dask)
        self._liveness_s = settings.liveness_s
        self._cpu_s: dict[Process, float] = {}
        self._silenced: set[int] = set()
        self._actors: dict[int, Any] = {}
        run = uuid.uuid4().hex, user_code.search_path(), _this_process()
        with ExitStack() as resources:
            self._client = resources.enter_context(connected(self._address, for_actors=True))
            self._futures = {
                node: self._client.submit(
                    NodeActor,
                    node,
                    pickled(settings),
                    *run,
                    actor=True,
                    pure=False,
                    workers=[worker],
                )
                for node, worker in zip(nodes, self._hosts(settings, len(nodes)), strict=True)
            }
            try:
                self._actors = {n: f.result(START_TIMEOUT_S) for n, f in self._futures.items()}
            except Exception as error:
                raise RunFailed(
                    f"The Dask workers could not start the nodes ({error!r}). Each needs the "
                    "same Python and the same release of hcmr as this host."
                ) from error
            self._resources = resources.pop_all()

    def serve(self, medium: Any) -> MediumProxy:
        """Serve a simulated medium from this host, where no worker's death can take it along."""
        stream: Any = self._client.scheduler_comm
        host = get_address_host(stream.comm.local_address)
        host = "127.0.0.1" if "/" in host else host  # Dask's in-process transport has no socket
        return self._resources.enter_context(closing(MediumServer(medium, host))).proxy()

    def paced(self, stage: AnyStage, batches: Sequence[int], size_bytes: int) -> Iterator[int]:
        if is_seeded(stage) and len(set(self._client.run(hash, "seed").values())) > 1:
            raise BadInput(
                "The job calls hash(), which differs between these Dask workers. Use "
                "zlib.crc32(text.encode()), or start the workers with one PYTHONHASHSEED."
            )
        return iter(batches)

    def remote_cpu_s(self) -> Mapping[Process, float]:
        return self._cpu_s.copy()

    def silence(self, node: int) -> None:
        if node not in self._silenced:
            self._silenced.add(node)
            with suppress(RuntimeError):  # its worker is gone
                self._actors[node].silence()

    def close(self) -> None:
        super().close()
        with self._resources:
            live, answers = self._actors.keys() - self._silenced, {}
            self._silenced |= live
            for node, actor in self._actors.items():
                with suppress(RuntimeError):
                    answers[node] = actor.close()
            deadline_s = time.monotonic() + CLOSE_TIMEOUT_S
            for node in live & answers.keys():
                with suppress(Exception):
                    answers[node].result(max(deadline_s - time.monotonic(), POLL_S))

    def _hosts(self, settings: Settings, count: int) -> list[str]:
        """Choose each node's worker: as named, or else in turn."""
        addresses = sorted(self._client.nthreads())
        if not settings.dask_workers:
            return [addresses[index % len(addresses)] for index in range(count)]
        names = self._client.run(lambda dask_worker: str(dask_worker.name))
        known = {name: address for address, name in names.items()} | {a: a for a in addresses}
        if len(settings.dask_workers) != count or not known.keys() >= set(settings.dask_workers):
            raise BadInput(
                f"dask_workers must name a worker for each of the {count} nodes. The cluster has "
                f"{', '.join(sorted(names.values()))}."
            )
        return [known[name] for name in settings.dask_workers]

    def _deliver(self, node: int, method: str, arguments: Sequence[Any]) -> Any:
        try:
            request = pickled((method, arguments))
        except UNPICKLABLE as error:
            raise BadInput(
                f"The job cannot be sent to Dask workers: {error}. Open files, locks and "
                "connections inside its functions, not beside them."
            ) from None
        try:
            answer = self._await(node, request, method in WORK)
        except OSError, RuntimeError, KeyError, CancelledError:  # Dask's ways to lose an actor
            answer = None
        if answer is None:
            if node not in self._silenced:
                check_alive(self._client, self._address, "add --resume")
            self.silence(node)
            raise Silent
        reply, process, self._cpu_s[process], code = pickle.loads(answer)
        user_code.note(code, process[0])
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _await(self, node: int, request: bytes, is_work: bool) -> bytes | None:
        """Wait for an answer as long as the node's worker exists and answers pings."""
        actor = self._actors[node]
        answer = ping = None
        pinged_s = time.monotonic()
        while node not in self._silenced and self._futures[node].status == "finished":
            answer = answer or actor.handle(request, is_work)
            try:
                return answer.result(POLL_S)
            except TimeoutError:
                waited_s = time.monotonic() - pinged_s
            if ping and not ping.done():
                if waited_s > self._liveness_s:
                    break
            elif waited_s > PING_INTERVAL_S:
                ping, pinged_s = actor.ping(), time.monotonic()
        return None
