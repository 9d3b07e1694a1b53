"""What a run has spent and suffered. Checkpoints keep it, so a resumed run reports its whole."""

from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from hcmr_app.settings import PHASES
from mac.link import Airtime

MAX_LISTED = 2000  # chunks, slots, intervals, stages or events in a report


class Interval(Struct, frozen=True):
    """A stretch of the job's clock. Node 0 stands for the coordinator and the air."""

    node: int
    kind: str  # map, plan, sounding, shuffle, share or reduce
    stage: int
    start_s: float
    stop_s: float


class Event(Struct, frozen=True, omit_defaults=True):
    stage: int
    phase: str
    kind: str  # silent, straggler, function moved or mapped again
    node: int
    function: int | None = None
    chunk: int | None = None
    cause: str | None = None  # of a silence, where the node could tell


class StageAccount(Struct):
    combined: bool = False
    intermediate_bytes: int = 0
    output_bytes: int = 0
    shared_bytes: int = 0
    placed_bytes: int = 0
    delivered_bytes: int = 0
    retransmitted_bytes: int = 0
    rescheduled_bytes: int = 0
    relayed_bytes: int = 0
    restored_bytes: int = 0
    start_s: float = 0.0
    stop_s: float = 0.0
    mapping_s: float = 0.0  # in which any node mapped
    reducing_s: float = 0.0
    plan_s: float = 0.0
    overlap_s: float = 0.0
    airtime_parts_s: Airtime = field(default_factory=Airtime)
    map_s: dict[int, float] = field(default_factory=dict)  # at the fastest node's speed, by node
    waited_s: dict[int, float] = field(default_factory=dict)  # besides, for slow or silent nodes
    reduce_s: dict[int, float] = field(default_factory=dict)

    @property
    def spent_s(self) -> float:
        busy_s = self.mapping_s + self.plan_s + sum(astuple(self.airtime_parts_s)) + self.reducing_s
        return busy_s - self.overlap_s

    def close(self, start_s: float, stop_s: float, spent_before_s: float) -> None:
        """Square the terms with the clock. On real radios, `plan_s` takes the hosts' other time."""
        excess_s = self.spent_s - spent_before_s - (stop_s - start_s)
        self.overlap_s += max(excess_s, 0)
        self.plan_s += max(-excess_s, 0)
        self.start_s, self.stop_s = max(start_s - spent_before_s, 0), stop_s

    def add_map_time(self, node: int, work_s: float, waited_s: float) -> None:
        self.map_s[node] = self.map_s.get(node, 0.0) + work_s
        if waited_s:
            self.waited_s[node] = self.waited_s.get(node, 0.0) + waited_s

    def add_reduce_time(self, node: int, duration_s: float) -> None:
        self.reduce_s[node] = self.reduce_s.get(node, 0.0) + duration_s


class Accounts(Struct):
    stages: list[StageAccount] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    intervals: list[Interval] = field(default_factory=list)
    measured_speeds: dict[str, Any] = field(default_factory=dict)  # both by the settings' names
    chosen_settings: dict[str, Any] = field(default_factory=dict)  # by `auto`
    transmit_energy: float = 0.0
    coherent: bool = True
    wall_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    cpu_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))

    def total_s(self) -> float:
        return sum(stage.spent_s for stage in self.stages)

    def stage(self, number: int) -> StageAccount:
        while len(self.stages) < number:
            self.stages.append(StageAccount())
        return self.stages[number - 1]


def total_airtime(*airtimes: Airtime) -> Airtime:
    return Airtime(*map(sum, zip(*map(astuple, airtimes), strict=True)))
