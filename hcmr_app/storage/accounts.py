"""What a run has spent and suffered. Checkpoints keep it, so a resumed run reports its whole."""

from collections.abc import Mapping

from msgspec import Struct, field
from msgspec.structs import astuple

from hcmr_app.settings import PHASES
from mac.link import Airtime


class Event(Struct, frozen=True, omit_defaults=True):
    stage: int
    phase: str
    kind: str  # silent, straggler, function moved or mapped again
    node: int
    function: int | None = None
    chunk: int | None = None
    cause: str | None = None  # of a silence, where the node could tell


class StageAccount(Struct):
    intermediate_bytes: int = 0
    delivered_bytes: int = 0
    retransmitted_bytes: int = 0
    rescheduled_bytes: int = 0
    restored_bytes: int = 0
    plan_s: float = 0.0  # CPU time
    airtime_parts_s: Airtime = field(default_factory=Airtime)
    map_s: dict[int, float] = field(default_factory=dict)  # at the fastest node's speed, by node
    waited_s: dict[int, float] = field(default_factory=dict)  # besides, for slow or silent nodes
    reduce_s: dict[int, float] = field(default_factory=dict)

    def add_airtime(self, airtime: Airtime) -> None:
        self.airtime_parts_s = total_airtime(self.airtime_parts_s, airtime)

    def add_map_times(self, work_s: Mapping[int, float], waited_s: Mapping[int, float]) -> None:
        for totals_s, times_s in ((self.map_s, work_s), (self.waited_s, waited_s)):
            for node in sorted(times_s):
                totals_s[node] = totals_s.get(node, 0.0) + times_s[node]

    def add_reduce_time(self, node: int, duration_s: float) -> None:
        self.reduce_s[node] = self.reduce_s.get(node, 0.0) + duration_s


class Accounts(Struct):
    stages: list[StageAccount] = field(default_factory=list)
    events: list[Event] = field(default_factory=list)
    transmit_energy: float = 0.0
    coherent: bool = True
    wall_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))
    cpu_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(PHASES, 0.0))

    def stage(self, number: int) -> StageAccount:
        while len(self.stages) < number:
            self.stages.append(StageAccount())
        return self.stages[number - 1]


def total_airtime(*airtimes: Airtime) -> Airtime:
    return Airtime(*map(sum, zip(*map(astuple, airtimes), strict=True)))
