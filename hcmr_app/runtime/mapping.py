"""The map phase: every holder maps its chunks, wave by wave, and stragglers are not waited for.

A wave has a part of each of the placement's C chunks. Part w·C + c is that of chunk c in wave w.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import repeat
from queue import Empty, SimpleQueue
from typing import Any
from zlib import crc32

from hcmr_app.inputs.datasets import Chunk
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.nodes.network import Call, Network
from hcmr_app.runtime.nodes.worker import Mapped, Silent
from hcmr_app.runtime.sources import Source
from hcmr_app.values.job_errors import JobError

STRAGGLER_FACTOR = 3  # times what the slowest node that has finished would take for the same share
POLL_S = 0.1


def not_deterministic(chunk: int, nodes: Sequence[int]) -> JobError:
    return JobError(
        f"The map is not deterministic: nodes {' and '.join(map(str, nodes))} got different values "
        f"from chunk {chunk}, and a coded shuffle needs identical copies. Seed random numbers from "
        "the record, keep no state between records, sort any list or Counter made from a set, and "
        "let a partition depend on the key alone."
    )


@dataclass
class Effort:
    """One node's work on one wave."""

    calls: list[Call] = field(default_factory=list)
    parts_left: set[int] = field(default_factory=set)
    share: float = 0.0  # of the input
    mapped_share: float = 0.0
    cpu_s: float = 0.0
    delay_s: float = 0.0  # by `--slow`
    lost_s: float = 0.0  # the wait for it until it was given up

    @property
    def busy_s(self) -> float:
        return sum(call.busy_s for call in self.calls)


type Wave = dict[int, Effort]  # by node


class MapPhase:
    """One stage's mapping. `start` is called again for parts that lose all their holders."""

    def __init__(
        self,
        network: Network,
        stage: AnyStage,
        source: Source,
        wave_shares: Sequence[Sequence[float]],
        function_shares: Sequence[float],
        on_progress: Callable[[int, int], None],
    ) -> None:
        self.network, self.stage, self.source = network, stage, source
        self.chunk_count, self.waves = len(wave_shares[0]), len(wave_shares)
        self.part_shares = [share for wave in wave_shares for share in wave]
        self.function_shares = function_shares
        self.on_progress = on_progress
        self.holders: list[set[int]] = [set() for _ in self.part_shares]
        self.receipts: dict[int, tuple[int, Mapped]] = {}  # each part's first, with its node
        self.pending: deque[Wave] = deque()  # started, and not yet waited for
        self.silent: set[int] = set()
        self._waiting: dict[Call, tuple[int, Effort]] = {}  # with each call's part
        self._answered: SimpleQueue[Any] = SimpleQueue()
        self._done = self._total = 0

    @property
    def size_bytes(self) -> int:
        """Of all the intermediate values so far."""
        return sum(mapped.size_bytes for _, mapped in self.receipts.values())

    @property
    def checksum(self) -> int:
        """Of all the stage's intermediate values."""
        return crc32(
            repr([mapped[:2] for _, (_, mapped) in sorted(self.receipts.items())]).encode()
        )

    def start(self, assigned: Mapping[int, set[int]], doomed: set[int]) -> None:
        """Have each part mapped by its assigned nodes, which may go on in the background.

        Nodes in `doomed` are silenced halfway through their first wave.
        """
        waves: dict[int, Wave] = {}
        for part, nodes in sorted(assigned.items()):
            for node in nodes:
                effort = waves.setdefault(part // self.chunk_count, {}).setdefault(node, Effort())
                effort.parts_left.add(part)
                effort.share += self.part_shares[part]
        self.pending += waves.values()
        self._total += sum(map(len, assigned.values()))
        first = next(iter(waves.values()))
        fail_at = {node: len(first[node].parts_left) // 2 for node in doomed & first.keys()}

        source, parts = self.source, range(len(self.part_shares))
        is_placed = all(nodes <= source.keepers[part] for part, nodes in assigned.items())
        chunks: Iterator[Chunk | None] = (
            repeat(None) if is_placed else source.dataset.split(self.part_shares)
        )
        for part in self.network.paced(self.stage, parts, source.dataset.size_bytes):
            chunk, nodes = next(chunks), assigned.get(part, set())
            new_nodes = source.place(part, self.part_shares[part], nodes)
            for node in sorted(nodes):
                effort = waves[part // self.chunk_count][node]
                if len(effort.calls) == fail_at.get(node):
                    self.network.start(node, "fail")
                given = chunk if node in new_nodes else None
                arguments = self.stage, part, given, self.function_shares, source.key, self.waves
                call = self.network.start(node, "map", *arguments)
                effort.calls.append(call)
                self._waiting[call] = part, effort
                call.add_done_callback(self._answered.put)
                self._collect(0)

    def wait(self, grace_s: float) -> tuple[Wave, set[int]]:
        """Wait for the next wave. Give the nodes' efforts, and the stragglers."""
        wave, stragglers = self.pending.popleft(), set[int]()
        while any(call in self._waiting for effort in wave.values() for call in effort.calls):
            self._collect(POLL_S)
            for node in self._stragglers(wave, self.silent | stragglers, grace_s):
                stragglers.add(node)
                for call in [call for call in self._waiting if call.node == node]:
                    self._waiting.pop(call)[1].lost_s += call.busy_s
                self.network.silence(node)
        return wave, stragglers

    def _collect(self, timeout_s: float) -> None:
        """Take the answers that have come, after waiting at most so long for the first."""
        with suppress(Empty):
            while True:
                call, timeout_s = self._answered.get(timeout=timeout_s), 0
                if call in self._waiting:
                    self._accept(call, *self._waiting.pop(call))
                    self._done += 1
                    self.on_progress(self._done, self._total)

    def _accept(self, call: Call, part: int, effort: Effort) -> None:
        try:
            mapped: Mapped = call.result()
        except Silent:
            self.silent.add(call.node)
            effort.lost_s += call.busy_s
            return
        first_node, first = self.receipts.setdefault(part, (call.node, mapped))
        if (first.size_bytes, first.checksum) != (mapped.size_bytes, mapped.checksum):
            raise not_deterministic(part % self.chunk_count, sorted((first_node, call.node)))
        self.holders[part].add(call.node)
        effort.parts_left.remove(part)
        effort.mapped_share += self.part_shares[part]
        effort.cpu_s += mapped.duration_s
        effort.delay_s += mapped.delay_s

    def _stragglers(self, wave: Wave, gone: set[int], grace_s: float) -> list[int]:
        """Find nodes far behind those that have finished, and not needed for any part."""
        finished = {node for node in wave.keys() - gone if not wave[node].parts_left}
        if not finished:
            return []
        longest_s = max(wave[node].busy_s for node in finished)
        pace_s = max(wave[node].busy_s / wave[node].share for node in finished)

        def patience_s(effort: Effort) -> float:
            return STRAGGLER_FACTOR * max(longest_s, pace_s * effort.share) + grace_s

        return [
            node
            for node in wave.keys() - gone - finished
            if wave[node].busy_s > patience_s(wave[node])
            and all(self.holders[part] & finished for part in wave[node].parts_left)
        ]
