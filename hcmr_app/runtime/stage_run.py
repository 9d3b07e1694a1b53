"""One stage, through map, shuffle, reduce and sharing, whichever nodes fail."""

from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from functools import partial
from math import inf

from hcmr_app.inputs.datasets import Dataset
from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.coordinator import Coordinator
from hcmr_app.runtime.mapping import Effort, MapPhase
from hcmr_app.runtime.nodes.network import Call
from hcmr_app.runtime.nodes.worker import Silent, value_id
from hcmr_app.runtime.timeline import (
    NOMINAL_MAP_BYTES_PER_S,
    NOMINAL_REDUCE_BYTES_PER_S,
    Time,
    latest,
)
from mac.sharing import Sharing
from mac.shuffle import Route, Shuffle
from mac.slots import Value

FAIL_AT_FRACTION = 1 / 3  # of the shuffle's bytes, for `--fail NODE@shuffle`
LEAST_MAP_TO_OBSERVE_S = 5e-3  # a second sounding would outlast a shorter one


def run_stage(
    coordinator: Coordinator, stage: AnyStage, dataset: Dataset, stays: bool = False
) -> list[bytes]:
    """Give each reduce function's output. A dataset that `stays` is handed out only once."""
    coordinator.stage_number = coordinator.timeline.stage = coordinator.stage_number + 1
    functions = len(coordinator.shares)
    outputs = coordinator.checkpoint.outputs(coordinator.stage_number, functions)
    if len(outputs) < functions:
        StageRun(coordinator, stage, dataset, stays, outputs).finish()
    elif stage.share:
        coordinator.unshared = outputs
    return [outputs[function] for function in range(functions)]


class StageRun:
    def __init__(
        self,
        coordinator: Coordinator,
        stage: AnyStage,
        dataset: Dataset,
        stays: bool,
        outputs: dict[int, bytes],
    ) -> None:
        self.coordinator, self.stage, self.outputs = coordinator, stage, outputs
        self.air, self.timeline = coordinator.air, coordinator.timeline
        self.network, self.control = coordinator.network, coordinator.control
        self.settings, self.checkpoint = coordinator.settings, coordinator.checkpoint
        self.number = coordinator.stage_number
        self.account = coordinator.accounts.stage(self.number)
        self.functions = len(coordinator.shares)
        self.saved = self.checkpoint.arrivals_path(self.number)

        is_input = dataset is coordinator.job_input  # on which alone `auto` has chosen its waves
        # On other hosts the input stays in any case, lest a later stage have it sent again.
        stays |= is_input and bool(self.settings.dask)
        self.source = coordinator.sources.source(dataset, stays)
        self.mapping = MapPhase(
            self.network,
            stage,
            self.source,
            coordinator.wave_shares(coordinator.waves if is_input else self.settings.waves or 1),
            coordinator.shares,
            partial(coordinator.progress, self.number, "map"),
        )
        self.shuffle = Shuffle(self.control, coordinator.planning, self._delivered)
        self._ordered = self._mapped = self.timeline.now  # the latest map, and its latest wave
        self._mapped_parts = self._routed_parts = 0
        self._routed_among = set(self.control.alive)
        self._reduced_here: set[int] = set()  # functions whose reducers hold their output
        self._shared: set[int] = set()  # functions whose output all nodes have
        self._counted = Counter[str]()  # what the account has of this shuffle's totals
        self._doomed: set[int] = set()  # by `--fail`, in the map
        self._victims: set[int] = set()  # and in the shuffle

    def finish(self) -> None:
        coordinator, account, mapping = self.coordinator, self.account, self.mapping
        start_s, spent_s = self.timeline.now.job_s, account.spent_s
        if coordinator.unshared:
            self._share_restored(coordinator.unshared)
        self._begin()
        while len(self.outputs) < self.functions:
            with self._phase("map"):
                self._map()
            with self._phase("shuffle"):
                alive = set(self.control.alive)
                self._shuffle()
            if self.control.alive == alive and not mapping.pending:
                with self._phase("reduce"):
                    self._reduce()
            if self.stage.share and len(self.outputs) == self.functions:
                with self._phase("shuffle"):
                    for function in self._share(self.outputs):
                        del self.outputs[function]  # it died with its reducer

        account.combined = not self.stage.hooks().keys().isdisjoint(("combine", "map_batch"))
        account.intermediate_bytes = mapping.size_bytes
        account.output_bytes = sum(map(len, self.outputs.values()))
        account.shared_bytes += account.output_bytes * self.stage.share
        if self.source.dataset is not coordinator.job_input:
            account.placed_bytes += round(self.source.placed_share * self.source.dataset.size_bytes)
        account.mapping_s += self.timeline.take_busy_s("map")
        account.reducing_s += self.timeline.take_busy_s("reduce")
        account.close(start_s, self.timeline.now.job_s, spent_s)
        self.air.end_stage()
        self.shuffle.on_progress = None  # a cycle, which would keep the dataset alive
        self.checkpoint.save_accounts(coordinator.accounts, self.number)
        self.network.ask(
            "forget", dict.fromkeys(self.control.alive, (self.saved, coordinator.sources.keys()))
        )

    def _phase(self, phase: str) -> AbstractContextManager[None]:
        self.coordinator.progress(self.number, phase, 0, 1)
        accounts = self.coordinator.accounts
        return self.coordinator.meter.measure(phase, accounts.wall_s, accounts.cpu_s)

    def _unfinished(self) -> list[int]:
        return [function for function in range(self.functions) if function not in self.outputs]

    def _begin(self) -> None:
        """Start the map, and sound and plan while it runs."""
        coordinator, has_traffic = self.coordinator, self.coordinator.placement.load > 0
        if has_traffic:
            next(self.network.paced(self.stage, [0], 0))  # starts any processes, before the clock
            self.air.bring_up()
        with self._phase("map"):
            self._start_map(range(len(self.mapping.holders)))
        coordinator.planning.is_later_stage = coordinator.planning.has_begun
        if has_traffic and not coordinator.planning.has_begun:
            with self._phase("shuffle"):
                scheme, link = coordinator.placement.scheme, self.air.link
                plans_ahead = bool(scheme.plugin.get("plan_ahead"))
                map_s, start_s = self._next_wave().room_s - self.timeline.now.room_s, link.now_s
                needs_doppler = plans_ahead and (scheme.beamforms or scheme.codes)
                self.air.sound(for_a_plan=needs_doppler and map_s > LEAST_MAP_TO_OBSERVE_S)
                values = self._even_values() if plans_ahead else {}
                coordinator.planning.expect(values, max(map_s - (link.now_s - start_s), 0))

    def _even_values(self) -> dict[int, Value]:
        """Guess a wave's values: as many bytes as its input, spread as the shares are."""
        coordinator = self.coordinator
        wave_bytes = self.source.dataset.size_bytes / self.mapping.waves
        return {
            value_id(index, function, self.functions): Value(
                index, to, chunk.holders, int(wave_bytes * chunk.size * share) + 1
            )
            for index, chunk in enumerate(coordinator.placement.chunks)
            for function, (to, share) in enumerate(
                zip(coordinator.reducers, coordinator.shares, strict=True)
            )
            if to in self.control.alive - chunk.holders
        }

    def _start_map(self, parts: Iterable[int]) -> None:
        self._ordered, self._doomed = self.timeline.now, self.coordinator.doomed("map")
        self.mapping.start(self.coordinator.mappers(list(parts)), self._doomed)

    def _map(self) -> None:
        """Wait for the next wave. After the last, map again whatever has lost all its holders."""
        mapping, all_waves = self.mapping, self.coordinator.is_restoring  # to check what was saved
        if mapping.pending:
            self._await_wave()
        while all_waves or not mapping.pending:
            while mapping.pending:
                self._await_wave()
            held = enumerate(mapping.holders)
            if not (lost := [part for part, nodes in held if not nodes & self.control.alive]):
                found = self.source.dataset, mapping.checksum, bool(self.outputs)
                if not self.checkpoint.confirm(self.number, self.stage, *found):
                    self.outputs.clear()
                return
            self.timeline.reach(self._mapped)
            self._start_map(lost)
            self._routed_parts, all_waves = 0, True

    def _await_wave(self) -> None:
        coordinator, mapping = self.coordinator, self.mapping
        wave, stragglers = mapping.wait(self.settings.straggler_grace_s)
        coordinator.kill(self._doomed - stragglers)
        self._doomed = set()
        for node, effort in sorted(wave.items()):
            nominal_s = self._nominal_map_s(effort.mapped_share)
            work_s = nominal_s if self.settings.map_bytes_per_s else effort.cpu_s
            self.account.add_map_time(node, work_s, effort.delay_s + effort.lost_s)
            speed = float(coordinator.cluster.reduce_speeds[node - 1])
            duration = Time(work_s / speed + effort.lost_s, nominal_s / speed)
            duration = duration.plus(Time(effort.delay_s, effort.delay_s))
            end = self.timeline.work(node, "map", self._ordered, duration, effort.calls)
            self._mapped = latest(self._mapped, end)
        self._mapped_parts = min(self._mapped_parts + mapping.chunk_count, len(mapping.holders))
        self.control.alive -= mapping.silent | stragglers
        coordinator.take_roll("map", stragglers)

    def _nominal_map_s(self, share: float) -> float:
        """At the fastest node's speed."""
        bytes_per_s = self.settings.map_bytes_per_s or NOMINAL_MAP_BYTES_PER_S
        return share * self.source.dataset.size_bytes / bytes_per_s

    def _next_wave(self) -> Time:
        """Predict when the next wave will have been mapped, by the room's clock."""

        def end_s(node: int, effort: Effort) -> float:
            speed = float(self.coordinator.cluster.reduce_speeds[node - 1])
            start = latest(self._ordered, self.timeline.free(node))
            return start.room_s + self._nominal_map_s(effort.share) / speed

        return Time(room_s=max(end_s(*item) for item in self.mapping.pending[0].items()))

    def _routes(self) -> dict[int, Route]:
        """Route the values of the parts that are new, or all of them if nodes have gone."""
        mapping, reducers, alive = self.mapping, self.coordinator.reducers, self.control.alive
        first = self._routed_parts if alive == self._routed_among else 0
        self._routed_parts, self._routed_among = self._mapped_parts, set(alive)
        routes, unfinished = {}, self._unfinished()
        for part in range(first, self._mapped_parts):
            holders = frozenset(mapping.holders[part] & alive)
            for function in unfinished:
                if reducers[function] not in holders:
                    route = Route(part % mapping.chunk_count, reducers[function], holders)
                    routes[value_id(part, function, self.functions)] = route
        if not first:
            self.shuffle.drop(self.shuffle.values.keys() - routes.keys())
        return routes

    def _shuffle(self) -> None:
        coordinator, shuffle, air = self.coordinator, self.shuffle, self.air
        self._victims |= coordinator.doomed("shuffle")
        coordinator.move_functions(self._unfinished())
        routes = self._routes()
        restored = self._restore(routes) if coordinator.is_restoring else []
        coordinator.is_restoring = False
        if routes or shuffle.values:
            air.sound(for_a_plan=False)
            with air.holding("shuffle", self._mapped) as mapped_s:
                shuffle.add(routes, restored, mapped_s)
                self.account.restored_bytes += sum(
                    shuffle.values[value].size for value in shuffle.arrived.intersection(restored)
                )
                shuffle.run(air.link_s(self._next_wave()) if self.mapping.pending else inf)
            self._count_bytes()
        if not self.mapping.pending:
            coordinator.kill(self._victims)
            self.timeline.reach(self._mapped)
            self.checkpoint.save_accounts(coordinator.accounts, self.number)
        coordinator.take_roll("shuffle")

    def _restore(self, routes: dict[int, Route]) -> list[int]:
        wanted: dict[int, list[int]] = {}
        for value, route in routes.items():
            wanted.setdefault(route.to, []).append(value)
        found = self.network.ask("restore", {n: (self.saved, ids) for n, ids in wanted.items()})
        return [value for values in found.values() for value in values]

    def _delivered(self, done_bytes: int, routed_bytes: int) -> None:
        coordinator = self.coordinator
        total_bytes = routed_bytes * len(self.mapping.holders) // self._routed_parts
        coordinator.progress(self.number, "shuffle", done_bytes, total_bytes)
        if self._victims and done_bytes >= FAIL_AT_FRACTION * total_bytes:
            coordinator.kill(self._victims)
        if self.checkpoint.is_due():
            with self.checkpoint.saving():
                self.network.ask("save", dict.fromkeys(self.control.alive, (self.saved,)))
                self._count_bytes()
                self.air.count("shuffle")
                self.checkpoint.save_accounts(coordinator.accounts, self.number)

    def _count_bytes(self) -> None:
        for name in (
            "delivered_bytes",
            "retransmitted_bytes",
            "rescheduled_bytes",
            "relayed_bytes",
        ):
            total = getattr(self.shuffle, name)
            setattr(self.account, name, getattr(self.account, name) + total - self._counted[name])
            self._counted[name] = total

    def _reduce(self) -> None:
        coordinator, reducers = self.coordinator, self.coordinator.reducers
        doomed, parts = coordinator.doomed("reduce"), len(self.mapping.holders)
        fail_at = {node: reducers.count(node) // 2 for node in doomed}
        calls: dict[int, Call] = {}
        started: dict[int, list[Call]] = {}
        durations: dict[int, Time] = {}

        def collect(function: int) -> None:
            call = calls.pop(function)
            try:
                self.outputs[function], cpu_s, read_bytes = call.result()
            except Silent:
                self.control.alive.discard(call.node)
                return
            self._reduced_here.add(function)
            self.checkpoint.save_output(self.number, function, self.outputs[function])
            duration = self._reduce_time(call.node, cpu_s, read_bytes)
            durations[call.node] = durations.get(call.node, Time()).plus(duration)
            coordinator.progress(self.number, "reduce", len(self.outputs), len(reducers))

        unfinished = self._unfinished()
        for function in self.network.paced(self.stage, unfinished, self.mapping.size_bytes):
            earlier = started.setdefault(node := reducers[function], [])
            if len(earlier) == fail_at.get(node):
                self.network.start(node, "fail")
            values = [value_id(part, function, self.functions) for part in range(parts)]
            output = self._output_id(function)
            calls[function] = self.network.start(node, "reduce", self.stage, values, output)
            earlier.append(calls[function])
            if calls[function].done():
                collect(function)
        for function in list(calls):
            collect(function)
        work = partial(self.timeline.work, kind="reduce", ordered=self.timeline.now)
        self.timeline.reach(
            *[
                work(node, duration=durations[node], calls=started[node])
                for node in sorted(durations)
            ]
        )
        coordinator.kill(doomed)
        coordinator.take_roll("reduce")

    def _reduce_time(self, node: int, cpu_s: float, read_bytes: int) -> Time:
        bytes_per_s = self.settings.reduce_bytes_per_s
        work_s = read_bytes / (bytes_per_s or NOMINAL_REDUCE_BYTES_PER_S)
        self.account.add_reduce_time(node, work_s if bytes_per_s else cpu_s)
        nominal_s = work_s / self.coordinator.cluster.reduce_speeds[node - 1]
        return Time(nominal_s if bytes_per_s else cpu_s, nominal_s)

    def _output_id(self, function: int) -> int:
        return value_id(len(self.mapping.holders), function, self.functions)

    def _share(self, outputs: Mapping[int, bytes]) -> set[int]:
        """Send functions' outputs to all nodes, and give the functions whose output was lost."""
        coordinator, reducers = self.coordinator, self.coordinator.reducers
        unshared = sorted(outputs.keys() - self._shared)
        restored = [function for function in unshared if function not in self._reduced_here]
        coordinator.move_functions(restored)
        for function in restored:
            arguments = self._output_id(function), outputs[function]
            self.network.ask("hold", {reducers[function]: arguments})
        lost = {function for function in unshared if reducers[function] not in self.control.alive}
        origins = {self._output_id(f): reducers[f] for f in unshared if f not in lost}
        if origins and len(self.control.alive) > 1:
            self.air.sound(for_a_plan=False)
            with self.air.holding("share", self.timeline.now) as ready_s:
                sharing = Sharing(self.control, coordinator.planning, origins)
                stranded = sharing.run(ready_s)
            self.account.relayed_bytes += sharing.relayed_bytes
            lost |= {value % self.functions for value in stranded}
        self._shared = outputs.keys() - lost
        if not lost:
            self.air.ask_all("adopt", list(map(self._output_id, range(self.functions))))
        coordinator.take_roll("shuffle")
        return lost

    def _share_restored(self, outputs: Mapping[int, bytes]) -> None:
        """Share again what an earlier attempt's nodes had been sent."""
        with self._phase("shuffle"):
            while self._share(outputs):
                pass
        self.account.shared_bytes += sum(map(len, outputs.values()))
        self.air.ask_all("forget", None, self.coordinator.sources.keys())
        self.coordinator.unshared, self._shared = {}, set()
