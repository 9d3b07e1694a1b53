"""The coordinator takes each stage through map, shuffle and reduce, whichever nodes fail.

It hands out input and collects output. Of intermediate values it knows only sizes and digests.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from msgspec.structs import astuple

from hcmr_app.inputs.datasets import Dataset
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.planning.placement import Placement
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.mapping import MapPhase
from hcmr_app.runtime.meter import Meter
from hcmr_app.runtime.nodes.network import Call, Network
from hcmr_app.runtime.nodes.worker import Silent, value_id
from hcmr_app.settings import Settings
from hcmr_app.storage.accounts import Accounts, Event, StageAccount
from hcmr_app.storage.checkpoint import Checkpoint
from mac.control import Control
from mac.link import Airtime
from mac.shuffle import Route, Shuffle
from phy.errors import RunFailed

type Progress = Callable[[int, str, int, int], None]  # stage, phase, work done, all the work

FAIL_AT_FRACTION = 1 / 3  # of the shuffle's bytes, for `--fail NODE@shuffle`


class Coordinator:
    def __init__(
        self,
        network: Network,
        placement: Placement,
        settings: Settings,
        checkpoint: Checkpoint,
        progress: Progress,
    ) -> None:
        self.network = network
        self.placement = placement
        self.settings = settings
        self.checkpoint = checkpoint
        self.progress = progress
        self.nodes = range(1, placement.nodes + 1)
        self.shares = placement.function_shares
        self.reducers = list(placement.reducers)
        self.control = Control(network, self.nodes)
        self.backend = Backend(settings)
        self.link = self.backend.open_link(self.control)
        self.meter = Meter(network)
        self.accounts: Accounts = checkpoint.accounts()
        self.stage_number = 0
        self._failures = settings.failures()
        self._gone: set[int] = set()
        self._radios_ready = False
        self._airtime_before = Airtime()
        self._earlier_energy = self.accounts.transmit_energy

    def run_stage(self, stage: AnyStage, dataset: Dataset) -> list[bytes]:
        """Give each reduce function's output."""
        self.stage_number += 1
        outputs = self.checkpoint.outputs(self.stage_number, len(self.shares))
        if len(outputs) < len(self.shares):
            _StageRun(self, stage, dataset, outputs).finish()
        return [outputs[function] for function in range(len(self.shares))]

    def ask_all(self, method: str, *arguments: object) -> dict[int, Any]:
        """Give every live node one command, free of airtime, and drop those that stay silent."""
        replies = self.network.ask(method, dict.fromkeys(self.control.alive, arguments))
        self.control.alive &= replies.keys()
        return replies

    def ask_radios(self, method: str, *arguments: object) -> dict[int, Any]:
        return self.ask_all("call_radio", method, *arguments)

    def doomed(self, phase: str) -> set[int]:
        """Give the nodes that `--fail` names for this phase, once."""
        nodes = {node for node, failing in self._failures.items() if failing == phase}
        self._failures = {n: p for n, p in self._failures.items() if n not in nodes}
        return nodes

    def note(self, phase: str, kind: str, node: int, **details: Any) -> None:
        self.accounts.events.append(Event(self.stage_number, phase, kind, node, **details))

    def take_roll(self, phase: str, stragglers: Iterable[int] = ()) -> None:
        """Check who is alive, and record and shut out those who no longer are."""
        self.ask_all("ping")
        for node in sorted(set(self.nodes) - self.control.alive - self._gone):
            self._gone.add(node)
            self.network.silence(node)
            kind = "straggler" if node in stragglers else "silent"
            self.note(phase, kind, node, cause=self.network.last_words.get(node))
        if not self.control.alive:
            raise RunFailed(
                f"All {len(self.nodes)} nodes went silent, the last during {phase}. "
                "Bring some back, and run again with --resume."
            )

    def bring_up_radios(self) -> None:
        if not self._radios_ready:
            self.backend.bring_up(self.ask_radios)
            self._radios_ready = True

    def count_energy(self) -> None:
        self.accounts.transmit_energy = self._earlier_energy + self.link.transmit_energy()
        if self.placement.scheme.beamforms:  # the others have no nulls to give up
            self.accounts.coherent &= self.link.coherent

    def new_airtime(self, shuffle: Shuffle) -> Airtime:
        """Give the airtime spent since the last call."""
        before, self._airtime_before = self._airtime_before, shuffle.link.airtime
        pairs = zip(astuple(self._airtime_before), astuple(before), strict=True)
        return Airtime(*(now - then for now, then in pairs))


class _StageRun:
    """One stage under way. It repeats the three phases until every function is reduced."""

    def __init__(
        self, coordinator: Coordinator, stage: AnyStage, dataset: Dataset, outputs: dict[int, bytes]
    ) -> None:
        self.coordinator = coordinator
        self.network = coordinator.network
        self.control = coordinator.control
        self.chunks = coordinator.placement.chunks
        self.stage = stage
        self.number = coordinator.stage_number
        self.outputs = outputs
        self.account: StageAccount = coordinator.accounts.stage(self.number)
        sizes = [float(chunk.size) for chunk in self.chunks]
        self.mapping = MapPhase(self.network, stage, dataset, sizes, coordinator.shares)
        scheme, settings = coordinator.placement.scheme, coordinator.settings.link
        self.shuffle = Shuffle(self.control, coordinator.link, scheme, settings, self._delivered)
        self.saved = coordinator.checkpoint.arrivals_path(self.number)
        self._counted = Counter[str]()  # what the account has of this shuffle's totals
        self._doomed: set[int] = set()
        self._first_round = True

    def finish(self) -> None:
        while len(self.outputs) < len(self.coordinator.shares):
            with self._phase("map"):
                while lost := self._unheld_chunks():
                    self._map(lost)
            checkpoint = self.coordinator.checkpoint
            if not checkpoint.confirm(self.number, self.stage, self.mapping.checksum):
                self.outputs.clear()
            with self._phase("shuffle"):
                alive = set(self.control.alive)
                self._shuffle()
            if self.control.alive == alive:
                with self._phase("reduce"):
                    self._reduce()
        self.account.intermediate_bytes = sum(
            mapped.size_bytes for _, mapped in self.mapping.receipts.values()
        )
        self.account.add_map_times(self._map_times_s(), self.mapping.waited_s)
        self.coordinator.checkpoint.save_accounts(self.coordinator.accounts)
        self.network.ask("forget", dict.fromkeys(self.control.alive, (self.saved,)))

    def _map_times_s(self) -> dict[int, float]:
        """Give each node's time at the fastest node's speed: as measured, or as declared."""
        settings, mapping = self.coordinator.settings, self.mapping
        if not settings.map_bytes_per_s:
            return mapping.duration_s
        whole_s = mapping.dataset.size_bytes / settings.map_bytes_per_s
        times_s = dict.fromkeys(mapping.duration_s, 0.0)
        for share, holders in zip(mapping.chunk_shares, mapping.holders, strict=True):
            for node in holders:
                times_s[node] += share * whole_s
        return times_s

    def _phase(self, phase: str) -> AbstractContextManager[None]:
        self.coordinator.progress(self.number, phase, 0, 1)
        accounts = self.coordinator.accounts
        return self.coordinator.meter.measure(phase, accounts.wall_s, accounts.cpu_s)

    def _unheld_chunks(self) -> list[int]:
        held = self.mapping.holders
        return [chunk for chunk, holders in enumerate(held) if not holders & self.control.alive]

    def _pending(self) -> list[int]:
        return [f for f in range(len(self.coordinator.shares)) if f not in self.outputs]

    def _map(self, lost: list[int]) -> None:
        """Map chunks on their planned nodes or, if those are gone, on the least busy ones."""
        coordinator, alive = self.coordinator, self.control.alive
        assigned, extra = {}, Counter[int]()
        for chunk in lost:
            planned = self.chunks[chunk].holders
            assigned[chunk] = alive & planned
            if not assigned[chunk]:
                assigned[chunk] = set(sorted(alive, key=lambda n: (extra[n], n))[: len(planned)])
                extra.update(assigned[chunk])
                for node in sorted(assigned[chunk]):
                    coordinator.note("map", "mapped again", node, chunk=chunk)
        doomed, grace_s = coordinator.doomed("map"), coordinator.settings.straggler_grace_s
        progress = partial(coordinator.progress, self.number, "map")
        silent, stragglers = self.mapping.run(assigned, doomed, grace_s, progress)
        self._silence(doomed - stragglers)
        alive -= silent | stragglers
        coordinator.take_roll("map", stragglers)

    def _move_functions(self) -> None:
        """Give the unfinished functions of silent nodes to the least loaded of the living."""
        reducers, shares = self.coordinator.reducers, self.coordinator.shares
        loads = dict.fromkeys(sorted(self.control.alive), 0.0)
        for function, node in enumerate(reducers):
            if node in loads:
                loads[node] += shares[function]
        for function in self._pending():
            if reducers[function] not in loads:
                node = reducers[function] = min(loads, key=lambda n: round(loads[n], 9))
                loads[node] += shares[function]
                self.coordinator.note("shuffle", "function moved", node, function=function)

    def _routes(self) -> dict[int, Route]:
        reducers, pending = self.coordinator.reducers, self._pending()
        routes = {}
        for chunk, mapped_by in enumerate(self.mapping.holders):
            holders = frozenset(mapped_by & self.control.alive)
            for function in pending:
                if reducers[function] not in holders:
                    value = value_id(chunk, function, len(reducers))
                    routes[value] = Route(chunk, reducers[function], holders)
        return routes

    def _shuffle(self) -> None:
        coordinator, shuffle = self.coordinator, self.shuffle
        self._doomed = coordinator.doomed("shuffle")
        self._move_functions()
        routes = self._routes()
        if routes:
            coordinator.bring_up_radios()
        shuffle.drop(shuffle.values.keys() - routes.keys())
        restored = self._restore(routes) if self._first_round else []
        self._first_round = False
        shuffle.add(routes, restored)
        if restored:
            self.account.restored_bytes += sum(
                shuffle.values[value].size for value in shuffle.arrived.intersection(restored)
            )
        shuffle.run()
        self._silence(self._doomed)
        self._count_shuffle()
        coordinator.take_roll("shuffle")
        coordinator.checkpoint.save_accounts(coordinator.accounts)

    def _restore(self, routes: dict[int, Route]) -> list[int]:
        if not self.coordinator.checkpoint.resumed:
            return []
        wanted: dict[int, list[int]] = {}
        for value, route in routes.items():
            wanted.setdefault(route.to, []).append(value)
        found = self.network.ask("restore", {n: (self.saved, ids) for n, ids in wanted.items()})
        return [value for values in found.values() for value in values]

    def _delivered(self, done_bytes: int, total_bytes: int) -> None:
        coordinator = self.coordinator
        coordinator.progress(self.number, "shuffle", done_bytes, total_bytes)
        if self._doomed and done_bytes >= FAIL_AT_FRACTION * total_bytes:
            self._silence(self._doomed)
        if coordinator.checkpoint.is_due():
            with coordinator.checkpoint.saving():
                self.network.ask("save", dict.fromkeys(self.control.alive, (self.saved,)))
                self._count_shuffle()
                coordinator.checkpoint.save_accounts(coordinator.accounts)

    def _count_shuffle(self) -> None:
        self.coordinator.count_energy()
        self.account.add_airtime(self.coordinator.new_airtime(self.shuffle))
        for name in ("delivered_bytes", "retransmitted_bytes", "rescheduled_bytes", "plan_s"):
            total = getattr(self.shuffle, name)
            setattr(self.account, name, getattr(self.account, name) + total - self._counted[name])
            self._counted[name] = total

    def _reduce(self) -> None:
        coordinator, pending = self.coordinator, self._pending()
        reducers, doomed = coordinator.reducers, coordinator.doomed("reduce")
        fail_at = {node: reducers.count(node) // 2 for node in doomed}
        calls: dict[int, Call] = {}
        started = Counter[int]()
        size_bytes = sum(mapped.size_bytes for _, mapped in self.mapping.receipts.values())

        def collect(function: int) -> None:
            call = calls.pop(function)
            try:
                self.outputs[function], duration_s, read_bytes = call.result()
            except Silent:
                self.control.alive.discard(call.node)
                return
            coordinator.checkpoint.save_output(self.number, function, self.outputs[function])
            if bytes_per_s := coordinator.settings.reduce_bytes_per_s:
                duration_s = read_bytes / bytes_per_s
            self.account.add_reduce_time(call.node, duration_s)
            coordinator.progress(self.number, "reduce", len(self.outputs), len(reducers))

        for function in self.network.paced(self.stage, pending, size_bytes):
            node = reducers[function]
            if started[node] == fail_at.get(node):
                self.network.start(node, "fail")
            started[node] += 1
            values = [value_id(chunk, function, len(reducers)) for chunk in range(len(self.chunks))]
            calls[function] = self.network.start(node, "reduce", self.stage, values)
            if calls[function].done():
                collect(function)
        for function in list(calls):
            collect(function)
        self._silence(doomed)
        coordinator.take_roll("reduce")

    def _silence(self, nodes: set[int]) -> None:
        """Make nodes fail. The coordinator finds out only when they do not answer."""
        self.network.ask("fail", dict.fromkeys(nodes, ()))
        nodes.clear()
