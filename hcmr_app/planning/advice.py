"""The times that a real run will take, and the scheme, t and reduce shares that make them least.

Each candidate gets a rough time from its load. The most promising is rehearsed, which corrects
the rough times of its scheme, and so on until the most promising has been rehearsed already.
"""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import Any, NamedTuple

import numpy as np

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import Placement, place
from hcmr_app.planning.planner import Times, Way
from hcmr_app.planning.rehearsal import Outcome, rehearse, survey
from hcmr_app.planning.sampling import JobSample, Mapped
from hcmr_app.settings import Settings
from mac.schemes import Setup
from phy.errors import BadInput, RunFailed

MAX_REHEARSALS = 20
MAX_REHEARSED_PIECES = 20_000  # a longer schedule is given its rough time, and not recommended
HOPE = 0.8  # the share of its time at the mean rate that an unrehearsed scheme is expected to take
BAD_LUCK = 0.15  # the share of a rehearsal that lost blocks may take, and another may be spared


class _Lesson(NamedTuple):
    """What a scheme's last rehearsal showed, for one stage."""

    slowness: float = HOPE
    start_s: float = 0.0
    plan_s: float = 0.0


class _Candidate(NamedTuple):
    way: Way  # with no time yet for planning and the shuffle
    mapped: Mapped  # for a mean stage
    ideal_s: float  # a stage's load at the mean rate
    overhead_s: float  # of a stage's slots, roughly


class Adviser:
    def __init__(self, settings: Settings, nodes: int, sample: JobSample) -> None:
        self.settings, self.sample = settings, sample
        self.link = survey(settings, nodes)
        self._reduce_byte_s = sample.reduce_s / (sample.intermediate_bytes or 1)
        self._lessons: dict[str, _Lesson] = {}
        self._rehearsed: dict[tuple[str, Setup], Way] = {}

    def predict(self, scheme: Any, cluster: Cluster) -> Way:
        candidate = self._candidate(cluster, self._place(scheme, cluster))
        if candidate.way.placement.outline.piece_count <= MAX_REHEARSED_PIECES:
            self._rehearse(candidate)
        return self._way(candidate)

    def search(self, schemes: Sequence[Any], clusters: Sequence[Cluster]) -> list[Way]:
        """Give the rehearsed ways, quickest first."""
        waiting = sorted(clusters, key=self._least_s, reverse=True)
        pool: list[_Candidate] = []
        while True:
            best = min(pool, key=self._hoped_s, default=None)
            if waiting and (not best or self._least_s(waiting[-1]) < self._hoped_s(best)):
                cluster = waiting.pop()
                for scheme in schemes:
                    with suppress(BadInput):  # not every scheme serves every cluster
                        placement = self._place(scheme, cluster)
                        if placement.outline.piece_count <= MAX_REHEARSED_PIECES:
                            pool.append(self._candidate(cluster, placement))
            elif not best or len(self._rehearsed) == MAX_REHEARSALS or not self._rehearse(best):
                return sorted(self._rehearsed.values(), key=lambda way: way.times.total_s)

    def _place(self, scheme: Any, cluster: Cluster) -> Placement:
        return place(scheme, cluster, self.settings.functions, self.settings.max_listeners)

    def _least_s(self, cluster: Cluster) -> float:
        """Bound the total time from below, by the map's with one large chunk."""
        return float(self._mapped([1.0]).map_s[0] * cluster.redundancy / sum(cluster.speeds))

    def _hoped_s(self, candidate: _Candidate) -> float:
        """Give the total time, less the bad luck that it may owe to another's rehearsal."""
        scheme, times = candidate.way.placement.scheme, self._way(candidate).times
        if scheme.name in self._lessons and (scheme.name, scheme.setup) not in self._rehearsed:
            return times.total_s - BAD_LUCK * (times.plan_s + times.shuffle_s)
        return times.total_s

    def _mapped(self, fractions: Sequence[float]) -> Mapped:
        mapped, rate = self.sample.mapped(fractions), self.settings.map_bytes_per_s
        if rate:
            return mapped._replace(map_s=np.array(fractions) * self.sample.input_bytes / rate)
        return mapped

    def _candidate(self, cluster: Cluster, placement: Placement) -> _Candidate:
        """Time the map and the reduce as a run's `total_time_s` does."""
        mapped = self._mapped([float(chunk.size) for chunk in placement.chunks])
        busy_s: dict[int, float] = defaultdict(float)
        for chunk, time_s in zip(placement.chunks, mapped.map_s.tolist(), strict=True):
            for node in chunk.holders:
                busy_s[node] += time_s
        speeds = cluster.speeds
        map_s = max(s / speeds[n - 1] if speeds[n - 1] else inf for n, s in busy_s.items())

        size_bytes, shares = float(mapped.intermediate_bytes.sum()), placement.reduce_shares
        if rate := self.settings.reduce_bytes_per_s:
            share = max(w / speed for w, speed in zip(shares, cluster.reduce_speeds, strict=True))
            reduce_s = share * size_bytes / rate
        else:
            reduce_s = max(shares) * size_bytes * self._reduce_byte_s

        stages = max(len(self.sample.stages), 1)
        slots = placement.outline.piece_count / max(len(c.holders) for c in placement.chunks)
        return _Candidate(
            Way(cluster, placement, Times(map_s, 0.0, 0.0, reduce_s)),
            mapped._replace(intermediate_bytes=mapped.intermediate_bytes / stages),
            placement.load * size_bytes / stages / max(self.link.bytes_per_s, 1),
            slots * self.link.slot_overhead_s,
        )

    def _way(self, candidate: _Candidate) -> Way:
        scheme = candidate.way.placement.scheme
        if rehearsed := self._rehearsed.get((scheme.name, scheme.setup)):
            return rehearsed
        if not candidate.ideal_s:
            return candidate.way
        slowness, start_s, plan_s = self._lessons.get(scheme.name, _Lesson())
        sending_s = slowness * candidate.ideal_s
        return self._timed(candidate.way, Outcome(start_s, candidate.overhead_s, sending_s, plan_s))

    def _timed(self, way: Way, outcome: Outcome) -> Way:
        stages = len(self.sample.stages)
        shuffle_s = outcome.start_s + stages * (outcome.overhead_s + outcome.sending_s)
        times = way.times._replace(plan_s=stages * outcome.plan_s, shuffle_s=shuffle_s)
        return way._replace(times=times)

    def _rehearse(self, candidate: _Candidate) -> bool:
        """Say whether the candidate was new."""
        way, mapped = candidate.way, candidate.mapped
        scheme = way.placement.scheme
        if (scheme.name, scheme.setup) in self._rehearsed:
            return False
        try:
            found = rehearse(self.settings, way.placement, mapped.intermediate_bytes, mapped.spread)
        except RunFailed:
            found = Outcome(0.0, 0.0, inf, 0.0)
        self._rehearsed[scheme.name, scheme.setup] = self._timed(way, found)
        if candidate.ideal_s and found.sending_s < inf:
            slowness = found.sending_s / candidate.ideal_s
            self._lessons[scheme.name] = _Lesson(slowness, found.start_s, found.plan_s)
        return True
