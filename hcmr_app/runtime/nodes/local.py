"""Nodes in the coordinator's own process."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.nodes.network import WORK, Network
from hcmr_app.runtime.nodes.pool import Pool
from hcmr_app.runtime.nodes.worker import Worker, compute_here
from hcmr_app.settings import Settings
from mac.control import Command

# Starting processes pays for more input than this, or for more work than this.
POOL_INPUT_BYTES = 24_000_000
POOL_WORK_S = 1.5


def usable_cores() -> int:
    return os.process_cpu_count() or 1


class LocalNetwork(Network):
    def __init__(self, nodes: Sequence[int], settings: Settings) -> None:
        super().__init__(nodes)
        self._radios_block = Backend(settings).blocks
        self._cores = min(settings.processes or usable_cores(), len(nodes))
        # Nodes that do not block take turns at the medium, and only their decoding overlaps.
        takes_turns = self._cores > 1 and not self._radios_block
        self._threads = (
            ThreadPoolExecutor(min(self._cores, usable_cores()), "decoder") if takes_turns else None
        )
        self.workers = {
            node: Worker(node, settings, self._compute, self._threads) for node in nodes
        }
        # Real radios need this process while later waves are mapped.
        self._overlaps = self._radios_block and settings.needs_speeds
        self._pool: Pool | None = None

    def call[Reply](self, commands: Mapping[int, Command[Reply]]) -> dict[int, Reply]:
        if not self._threads:
            return super().call(commands)
        begun = self.ask("begin", {node: (command,) for node, command in commands.items()})
        return {node: finish() for node, finish in begun.items()}

    def _deliver(self, node: int, method: str, arguments: Sequence[Any]) -> Any:
        return self.workers[node].handle(method, *arguments)

    def _takes_turns(self, node: int, method: str) -> bool:
        if method in WORK:
            return not self._pool and not self.workers[node].delay_s
        return not self._radios_block

    def _compute(self, stage: AnyStage, method: str, *arguments: Any) -> tuple[Any, float]:
        return (self._pool.compute if self._pool else compute_here)(stage, method, *arguments)

    def paced(self, stage: AnyStage, batches: Sequence[int], size_bytes: int) -> Iterator[int]:
        if self._pool and not self._pool.accept(stage):
            self._close_pool()
        start_s, may_start = time.monotonic(), self._cores > 1 or self._overlaps
        for done, batch in enumerate(batches):
            spent_s = time.monotonic() - start_s
            lasts_long = spent_s * (len(batches) - done) > POOL_WORK_S * max(done, 1)
            pays = self._overlaps or size_bytes > POOL_INPUT_BYTES or lasts_long
            if may_start and pays and not self._pool:
                may_start = False
                if (pool := Pool()).accept(stage):
                    self._pool = pool
                    pool.start(self._cores)
            yield batch

    def silence(self, node: int) -> None:
        self.workers[node].close()

    def close(self) -> None:
        super().close()
        if self._threads:
            self._threads.shutdown(cancel_futures=True)
        with ExitStack() as everything:  # one failure must not leave other radios open
            everything.callback(self._close_pool)
            for worker in self.workers.values():
                everything.callback(worker.close)

    def _close_pool(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None
