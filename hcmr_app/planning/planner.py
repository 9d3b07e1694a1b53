"""Total times in the paper's terms, and the shares that make them least."""

from fractions import Fraction
from math import floor, inf
from typing import NamedTuple

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.loads import one_shot_bound
from hcmr_app.planning.placement import Placement, outline


class Costs(NamedTuple):
    map_s: float  # T_map(f): the fastest node mapping the whole input
    shuffle_s: float  # T_shuf: all intermediate values over one link
    reduce_s: float  # Q/K·T_red: one node's reduce functions


class Estimate(NamedTuple):
    """A way to run the job. Its terms are infinite where it cannot finish."""

    name: str
    map_factor: Fraction | float  # the slowest node's map time, as a fraction of T_map(f)
    load: Fraction | float

    def times_s(self, costs: Costs) -> Costs:
        map_s = inf if self.map_factor == inf else float(self.map_factor) * costs.map_s
        shuffle_s = inf if self.load == inf else float(self.load) * costs.shuffle_s
        return Costs(map_s, shuffle_s, costs.reduce_s)

    def total_s(self, costs: Costs) -> float:
        return sum(self.times_s(costs))


def estimate(name: str, placement: Placement, cluster: Cluster) -> Estimate:
    """Mapping ends when the last node has mapped its share at its own speed."""
    pairs = set(zip(placement.shares, cluster.speeds, strict=True))
    factor = max(share / speed if speed else inf for share, speed in pairs if share)
    return Estimate(name, factor, placement.load)


def compare(cluster: Cluster, costs: Costs | None = None) -> dict[str, Estimate]:
    """Estimate each scheme and each of the paper's yardsticks on one cluster."""
    rows = {}
    for scheme, name in (
        ("mr", "mr (Eq. 1)"),
        ("uncoded", "uncoded"),
        ("cmr", "cmr (Eq. 2)"),
        ("hcmr", "hcmr (Eq. 4)"),
        ("packed", "packed"),
    ):
        if scheme != "hcmr" or cluster.strong is not None:
            rows[scheme] = estimate(name, outline(scheme, cluster), cluster)
    if costs and all(cluster.speeds):
        best = best_cluster("cmr", cluster, costs)
        name = f"cmr at its best t, {best.redundancy}"
        rows["best_cmr"] = estimate(name, outline("cmr", best), best)

    least, map_factor = min(cluster.shares), rows["packed"].map_factor
    isolated = (1 - least) / least / cluster.nodes if least else inf
    rows["isolated"] = Estimate("isolated groups (Remark 2)", map_factor, isolated)
    rows["bound"] = Estimate("one-shot bound", map_factor, one_shot_bound(cluster.shares))
    return rows


def best_cluster(scheme: str, cluster: Cluster, costs: Costs) -> Cluster:
    """Keep a cluster's speeds, and choose the shares with the least total time.

    Mapping more never raises the load, so every node should map for as long as the slowest
    does. That leaves t to choose. The total is piecewise linear in t, so a corner is best.
    """
    nodes = cluster.nodes
    # `mr` and `cmr` give every node the same share, so the slowest sets the pace.
    joint_speed = nodes * min(cluster.speeds) if scheme == "cmr" else sum(cluster.speeds)
    if scheme == "mr" or not joint_speed:
        return Cluster.of_speeds(cluster.speeds, Fraction(1))

    def at_least_s(redundancy: Fraction) -> float:
        t = float(redundancy)
        load = (1 - t / nodes) / (1 if scheme == "uncoded" else t)
        return t / joint_speed * costs.map_s + load * costs.shuffle_s

    best, best_s = cluster, inf
    for redundancy in sorted(_corners(cluster), key=lambda t: (at_least_s(t), t)):
        if at_least_s(redundancy) + costs.reduce_s >= best_s:
            break
        candidate = Cluster.of_speeds(cluster.speeds, redundancy)
        total_s = estimate(scheme, outline(scheme, candidate), candidate).total_s(costs)
        if total_s < best_s:
            best, best_s = candidate, total_s
    return best


def _corners(cluster: Cluster) -> set[Fraction]:
    """Give each t at which t is whole or, with two speeds, t1, t2 or t1 - t2 is."""
    most = sum(map(bool, cluster.speeds))
    slopes = [Fraction(1)]
    if len(set(cluster.speeds)) == 2:
        fast = cluster.speeds.count(1) / sum(cluster.speeds, Fraction())  # t1/t until γ1 is 1
        slopes += [fast, 1 - fast, abs(2 * fast - 1)]
    corners = {whole / slope for slope in slopes for whole in range(1, floor(most * slope) + 1)}
    return {redundancy for redundancy in corners if redundancy >= 1}
