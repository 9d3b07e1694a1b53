"""The coordinator: what it keeps from stage to stage, and how it notices and replaces the dead.

It hands out input and collects output. Of intermediate values it knows only sizes and digests.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any

from hcmr_app.inputs.datasets import Dataset
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import Placement
from hcmr_app.resuming.accounts import Event
from hcmr_app.resuming.checkpoint import Checkpoint
from hcmr_app.runtime.air import Air
from hcmr_app.runtime.meter import Meter
from hcmr_app.runtime.sources import Sources
from hcmr_app.settings import Settings
from mac.planning import Planning
from phy.errors import RunFailed

type Progress = Callable[[int, str, int, int], None]  # stage, phase, work done, all the work


class Coordinator:
    def __init__(
        self,
        air: Air,
        job_input: Dataset,
        cluster: Cluster,
        placement: Placement,
        waves: int,
        settings: Settings,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self.air, self.network, self.control = air, air.network, air.control
        self.accounts, self.timeline = air.accounts, air.timeline
        self.job_input, self.cluster, self.placement = job_input, cluster, placement
        self.waves, self.settings = waves, settings
        self.checkpoint, self.progress = checkpoint, progress
        self.planning = air.planning = Planning(placement.scheme, air.link, settings.link)
        self.wave_shares = cache(placement.wave_shares)
        gathers = waves > 1 and settings.functions is None  # since each wave repeats the slots
        self.shares = placement.gathered_shares if gathers else placement.function_shares
        self.reducers = list(placement.reducers)
        self.meter = Meter(air.network)
        self.sources = Sources()
        self.stage_number = 0
        self.is_restoring = checkpoint.resumed  # until a stage has run
        self.unshared: Mapping[int, bytes] = {}  # the latest shared output, if from a checkpoint
        self.metrics = defaultdict[str, list[float | None]](list)
        self.metrics_s = defaultdict[str, list[float]](list)  # when each value was known
        self._failures = settings.failures()
        self._gone: set[int] = set()

    def record(self, numbers: Mapping[str, float | None]) -> None:
        time_s = self.accounts.stage(self.stage_number).stop_s if self.stage_number else 0.0
        for name, number in numbers.items():
            self.metrics[name].append(number)
            self.metrics_s[name].append(time_s)

    def doomed(self, phase: str) -> set[int]:
        """Give the nodes that `--fail` names for this phase, once."""
        nodes = {node for node, failing in self._failures.items() if failing == phase}
        self._failures = {n: p for n, p in self._failures.items() if n not in nodes}
        return nodes

    def kill(self, nodes: set[int]) -> None:
        """Make nodes fail. The coordinator finds out only when they do not answer."""
        self.network.ask("close", dict.fromkeys(nodes, ()))
        nodes.clear()

    def note(self, phase: str, kind: str, node: int, **details: Any) -> None:
        self.accounts.events.append(Event(self.stage_number, phase, kind, node, **details))

    def take_roll(self, phase: str, stragglers: Iterable[int] = ()) -> None:
        """Check who is alive, and record and shut out those who no longer are."""
        self.air.ask_all("ping")
        for node in sorted(set(range(1, self.cluster.nodes + 1)) - self.control.alive - self._gone):
            self._gone.add(node)
            self.network.silence(node)
            kind = "straggler" if node in stragglers else "silent"
            self.note(phase, kind, node, cause=self.network.last_words.get(node))
        if not self.control.alive:
            raise RunFailed(
                f"All {self.cluster.nodes} nodes went silent, the last during {phase}. "
                "Bring some back, and run again with --resume."
            )

    def mappers(self, parts: Sequence[int]) -> dict[int, set[int]]:
        """Give each part its chunk's planned nodes or, if those are gone, the least busy ones."""
        chunks, alive = self.placement.chunks, self.control.alive
        by_chunk: dict[int, set[int]] = {}
        extra = Counter[int]()
        for chunk in sorted({part % len(chunks) for part in parts}):
            planned = chunks[chunk].holders
            by_chunk[chunk] = alive & planned
            if not by_chunk[chunk]:
                by_chunk[chunk] = set(sorted(alive, key=lambda n: (extra[n], n))[: len(planned)])
                extra.update(by_chunk[chunk])
                for node in sorted(by_chunk[chunk]):
                    self.note("map", "mapped again", node, chunk=chunk)
        return {part: by_chunk[part % len(chunks)] for part in parts}

    def move_functions(self, unfinished: Iterable[int]) -> None:
        """Give those functions whose nodes are silent to the least loaded of the living."""
        loads = dict.fromkeys(sorted(self.control.alive), 0.0)
        for node, share in zip(self.reducers, self.shares, strict=True):
            if node in loads:
                loads[node] += share
        for function in unfinished:
            if self.reducers[function] not in loads:
                node = self.reducers[function] = min(loads, key=lambda n: round(loads[n], 9))
                loads[node] += self.shares[function]
                self.note("shuffle", "function moved", node, function=function)
