"""Total times in the paper's terms, and the shares that make them least."""

from contextlib import suppress
from fractions import Fraction
from functools import cache
from math import ceil, floor, inf
from typing import Any, NamedTuple

from msgspec.structs import replace

from hcmr_app.planning.cluster import Cluster, as_weights
from hcmr_app.planning.placement import Placement, outline
from hcmr_app.settings import AUTO, Settings
from phy.errors import BadInput

YARDSTICKS = {
    "mr": "mr (Eq. 1)",
    "uncoded": "uncoded",
    "zf": "zf",
    "cmr": "cmr (Eq. 2)",
    "hcmr": "hcmr (Eq. 4)",
    "packed": "packed",
}
CORNERS_AT_ONCE = 40


class Costs(NamedTuple):
    map_s: float  # T_map(f): the fastest node mapping the whole input
    shuffle_s: float  # T_shuf: all intermediate values over one link
    reduce_s: float  # Q/K·T_red: one node's reduce functions


class Times(NamedTuple):
    """As in a report's `total_time_s`. They are infinite where a run cannot finish."""

    map_s: float
    plan_s: float
    shuffle_s: float
    reduce_s: float
    overlap_s: float = 0.0

    @property
    def total_s(self) -> float:
        return self.map_s + self.plan_s + self.shuffle_s + self.reduce_s - self.overlap_s


class Way(NamedTuple):
    """A way to run the job."""

    cluster: Cluster
    placement: Placement
    times: Times
    waves: int = 1

    def written_into(self, settings: Settings) -> Settings:
        """Give the settings that run this way, with what they gave already left as it is."""
        chosen: dict[str, Any] = {"waves": self.waves}
        if settings.scheme == AUTO:
            chosen["scheme"] = self.placement.scheme.name
        if settings.reduce_shares is None:
            even = self.placement.scheme.setup.even
            chosen["reduce_shares"] = "even" if even else as_weights(self.placement.reduce_shares)
        if not settings.fixes_t:
            speeds = settings.speeds or as_weights(self.cluster.speeds)
            chosen |= {"k1": None, "k2": None, "speeds": speeds}
            chosen["redundancy"] = str(self.cluster.redundancy)
        return replace(settings, **chosen)


class Estimate(NamedTuple):
    """A run in the paper's model. Its terms are infinite where it cannot finish."""

    name: str
    map_factor: Fraction | float  # the slowest node's map time, as a fraction of T_map(f)
    load: Fraction | float
    reduce_factor: Fraction = Fraction(1)  # the largest reduce share, over an even one

    def times_s(self, costs: Costs) -> Times:
        map_s = inf if self.map_factor == inf else float(self.map_factor) * costs.map_s
        shuffle_s = inf if self.load == inf else float(self.load) * costs.shuffle_s
        return Times(map_s, 0.0, shuffle_s, self.reduce_factor * costs.reduce_s)

    def total_s(self, costs: Costs) -> float:
        return self.times_s(costs).total_s


def estimate(name: str, placement: Placement, cluster: Cluster) -> Estimate:
    """Mapping ends when the last node has mapped its share at its own speed."""
    pairs = set(zip(placement.shares, cluster.speeds, strict=True))
    factor = max(share / speed if speed else inf for share, speed in pairs if share)
    return Estimate(name, factor, placement.load, placement.nodes * max(placement.reduce_shares))


def compare(cluster: Cluster, costs: Costs | None = None) -> dict[str, Estimate]:
    """Estimate each scheme and each of the paper's yardsticks on one cluster.

    Like the paper, they have even reduce shares.
    """
    cluster = cluster._replace(reduce_shares="even")
    rows = {}
    for scheme, name in YARDSTICKS.items():
        with suppress(BadInput):  # not every scheme serves every cluster
            rows[scheme] = estimate(name, outline(scheme, cluster), cluster)
    if costs and all(cluster.speeds):
        best = best_cluster("cmr", cluster, costs)
        name = f"cmr at its best t, {best.redundancy}"
        rows["best_cmr"] = estimate(name, outline("cmr", best), best)

    least, map_factor = min(cluster.shares), rows["packed"].map_factor
    isolated = (1 - least) / least / cluster.nodes if least else inf
    rows["isolated"] = Estimate("isolated groups (Remark 2)", map_factor, isolated)
    bound = outline("packed", cluster).scheme.setup.one_shot_bound
    rows["bound"] = Estimate("one-shot bound", map_factor, bound)
    return rows


def best_cluster(
    scheme: Any, cluster: Cluster, costs: Costs, max_listeners: int | None = None
) -> Cluster:
    """Keep a cluster's speeds, and choose the shares with the least total time.

    Mapping more never raises the load, so every node should map for as long as the slowest
    does. That leaves t to choose. The total is piecewise linear in t, so a corner is best.
    Where corners are many, the search closes in on the best of a few at a time.
    """

    @cache
    def total_s(redundancy: Fraction) -> float:
        candidate = cluster.with_redundancy(redundancy)
        with suppress(BadInput):
            return estimate("", outline(scheme, candidate, max_listeners), candidate).total_s(costs)
        return inf

    corners = sorted(corners_of(cluster))
    while True:
        step = ceil(len(corners) / CORNERS_AT_ONCE)
        best = min(range(0, len(corners), step), key=lambda index: total_s(corners[index]))
        if step == 1:
            return cluster.with_redundancy(corners[best])
        corners = corners[max(best - step, 0) : best + step + 1]


def corners_of(cluster: Cluster) -> set[Fraction]:
    """Give each t at which t is whole or, with two speeds, t1, t2 or t1 - t2 is."""
    most = sum(map(bool, cluster.speeds))
    slopes = [Fraction(1)]
    if len(set(cluster.speeds)) == 2:
        fast = cluster.speeds.count(1) / sum(cluster.speeds, Fraction())  # t1/t until γ1 is 1
        slopes += [fast, 1 - fast, abs(2 * fast - 1)]
    corners = {whole / slope for slope in slopes for whole in range(1, floor(most * slope) + 1)}
    return {redundancy for redundancy in corners if redundancy >= 1}
