"""The map phase: every holder maps its chunks, and stragglers are not waited for."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any
from zlib import crc32

from hcmr_app.inputs.datasets import Chunk, Dataset
from hcmr_app.mapreduce.job_errors import JobError
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.nodes.network import Call, Network
from hcmr_app.runtime.nodes.worker import Mapped, Silent

STRAGGLER_FACTOR = 3  # times what the slowest node that has finished would take for the same share
POLL_S = 0.1


def not_deterministic(chunk: int, nodes: Sequence[int]) -> JobError:
    return JobError(
        f"The map is not deterministic: nodes {' and '.join(map(str, nodes))} got different values "
        f"from chunk {chunk}, and a coded shuffle needs identical copies. Seed random numbers from "
        "the record, keep no state between records, sort any list made from a set, and let a "
        "partition depend on the key alone."
    )


@dataclass
class _Effort:
    calls: list[Call]
    chunks_left: set[int]
    share: float = 0.0  # of the input

    @property
    def busy_s(self) -> float:
        return sum(call.busy_s for call in self.calls)


class MapPhase:
    """One stage's mapping. `run` is called again for chunks that lose all their holders."""

    def __init__(
        self,
        network: Network,
        stage: AnyStage,
        dataset: Dataset,
        chunk_shares: Sequence[float],
        function_shares: Sequence[float],
    ) -> None:
        self.network = network
        self.stage = stage
        self.dataset = dataset
        self.chunk_shares = chunk_shares
        self.function_shares = function_shares
        self.holders: list[set[int]] = [set() for _ in chunk_shares]
        self.receipts: dict[int, tuple[int, Mapped]] = {}  # each chunk's first, with its node
        self.duration_s: dict[int, float] = {}  # by node
        self.waited_s: dict[int, float] = {}  # its delays, and the time until it was given up

    @property
    def checksum(self) -> int:
        """Of all the stage's intermediate values."""
        return crc32(
            repr([mapped[:2] for _, (_, mapped) in sorted(self.receipts.items())]).encode()
        )

    def run(
        self,
        assigned: Mapping[int, set[int]],
        doomed: set[int],
        grace_s: float,
        on_progress: Callable[[int, int], None],
    ) -> tuple[set[int], set[int]]:
        """Map each chunk on its assigned nodes. Give the silent nodes and the stragglers.

        Nodes in `doomed` are silenced halfway through their chunks.
        """
        efforts = {node: _Effort([], set()) for node in set().union(*assigned.values())}
        for chunk, nodes in assigned.items():
            for node in nodes:
                efforts[node].chunks_left.add(chunk)
                efforts[node].share += self.chunk_shares[chunk]
        fail_at = {node: len(efforts[node].chunks_left) // 2 for node in doomed & efforts.keys()}
        total = sum(map(len, assigned.values()))
        waiting: dict[Call, int] = {}  # with each call's chunk
        answered: SimpleQueue[Any] = SimpleQueue()
        silent: set[int] = set()
        done = 0

        def collect(duration_s: float) -> None:
            nonlocal done
            until_s = time.monotonic() + duration_s
            with suppress(Empty):
                while waiting:
                    call = answered.get(timeout=max(until_s - time.monotonic(), 0))
                    if (chunk := waiting.pop(call, None)) is not None:
                        try:
                            self._accept(call.node, chunk, call.result())
                            efforts[call.node].chunks_left.remove(chunk)
                        except Silent:
                            silent.add(call.node)
                            self._add_wait(call.node, call.busy_s)
                        done += 1
                        on_progress(done, total)

        chunks: Iterator[Chunk] = self.dataset.split(self.chunk_shares)
        indices = range(len(self.chunk_shares))
        for index in self.network.paced(self.stage, indices, self.dataset.size_bytes):
            arguments = self.stage, index, next(chunks), self.function_shares
            for node in sorted(assigned.get(index, ())):
                if len(efforts[node].calls) == fail_at.get(node):
                    self.network.start(node, "fail")
                call = self.network.start(node, "map", *arguments)
                efforts[node].calls.append(call)
                waiting[call] = index
                call.add_done_callback(answered.put)
                collect(0)

        stragglers: set[int] = set()
        while waiting:
            collect(POLL_S)
            for node in self._stragglers(efforts, silent | stragglers, grace_s):
                stragglers.add(node)
                for call in efforts[node].calls:
                    if waiting.pop(call, None) is not None:
                        self._add_wait(node, call.busy_s)
                self.network.silence(node)
        return silent, stragglers

    def _accept(self, node: int, chunk: int, mapped: Mapped) -> None:
        first_node, first = self.receipts.setdefault(chunk, (node, mapped))
        if (first.size_bytes, first.checksum) != (mapped.size_bytes, mapped.checksum):
            raise not_deterministic(chunk, sorted((first_node, node)))
        self.holders[chunk].add(node)
        self.duration_s[node] = self.duration_s.get(node, 0.0) + mapped.duration_s
        self._add_wait(node, mapped.delay_s)

    def _add_wait(self, node: int, duration_s: float) -> None:
        if duration_s:
            self.waited_s[node] = self.waited_s.get(node, 0.0) + duration_s

    def _stragglers(self, efforts: dict[int, _Effort], gone: set[int], grace_s: float) -> list[int]:
        """Find nodes far behind those that have finished, and not needed for any chunk."""
        finished = {node for node in efforts.keys() - gone if not efforts[node].chunks_left}
        if not finished:
            return []
        longest_s = max(efforts[node].busy_s for node in finished)
        pace_s = max(efforts[node].busy_s / efforts[node].share for node in finished)

        def patience_s(effort: _Effort) -> float:
            return STRAGGLER_FACTOR * max(longest_s, pace_s * effort.share) + grace_s

        return [
            node
            for node in efforts.keys() - gone - finished
            if efforts[node].busy_s > patience_s(efforts[node])
            and all(self.holders[chunk] & finished for chunk in efforts[node].chunks_left)
        ]
