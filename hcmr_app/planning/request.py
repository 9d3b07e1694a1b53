"""From what a user gave `hcmr plan` to times: in the paper's model, or for a real run."""

from collections.abc import Collection, Mapping, Sequence
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import Costs, Way, alternatives, best_cluster, estimate
from hcmr_app.settings import Settings
from mac.schemes import SCHEME_NAMES
from phy.errors import BadInput


class Request(NamedTuple):
    settings: Settings
    written: Collection[str]  # the settings that were not left at their defaults
    job: str | None
    inputs: Sequence[Path]
    link_rate_bps: float | None
    times_s: Mapping[str, float]  # those given of map, shuffle and reduce


class Verdict(NamedTuple):
    planned: Way  # the best, unless the settings fix the shares
    ranked: list[Way]  # quickest first
    costs: Costs


def weigh(request: Request) -> Verdict:
    settings, times_s = request.settings, request.times_s
    for stage, time_s in times_s.items():
        if not 0 <= time_s < inf:
            raise BadInput(f"--{stage}-time must be a number of seconds from 0 up, not {time_s}.")
    if request.link_rate_bps is not None and not request.link_rate_bps > 0:
        raise BadInput(f"--link-rate must be above 0, not {request.link_rate_bps}.")
    free = (settings.gamma1, settings.gamma2, settings.redundancy) == (None,) * 3
    cluster = Cluster.from_settings(
        replace(settings, redundancy=1) if free and settings.speeds is not None else settings
    )
    if request.job and request.inputs:
        return _for_job(request, cluster, free)
    if request.job or request.inputs or not {"map", "shuffle"} <= times_s.keys():
        raise BadInput("Costs need both --job and --input, or both --map-time and --shuffle-time.")
    return _in_the_model(settings, cluster, free, times_s)


def _in_the_model(
    settings: Settings, cluster: Cluster, free: bool, times_s: Mapping[str, float]
) -> Verdict:
    """The paper's model has one rate and no overhead, so it only chooses t."""
    costs = _costs(settings, cluster, times_s)

    def way(chosen: Cluster) -> Way:
        placement = outline(settings.scheme, chosen, settings.max_listeners)
        return Way(chosen, placement, estimate("", placement, chosen).times_s(costs))

    given = way(cluster)
    best = way(best_cluster(settings.scheme, cluster, costs, settings.max_listeners))
    return Verdict(best if free else given, [best], costs)


def _for_job(request: Request, cluster: Cluster, free: bool) -> Verdict:
    from hcmr_app.planning.advice import Adviser
    from hcmr_app.planning.sampling import sample_job

    settings, given_s = request.settings, request.times_s
    sample = sample_job(request.job, request.inputs, settings, cluster.nodes)
    size_bytes, functions = sample.intermediate_bytes, settings.functions or cluster.nodes
    if "map" in given_s:
        settings = replace(settings, map_bytes_per_s=sample.input_bytes / (given_s["map"] or 1e-99))
    if "reduce" in given_s:
        rate = size_bytes / (functions * given_s["reduce"] or 1e-99)
        settings = replace(settings, reduce_bytes_per_s=rate)
    map_rate, reduce_rate = settings.map_bytes_per_s, settings.reduce_bytes_per_s
    times_s = {
        "map": sample.input_bytes / map_rate if map_rate else sample.map_s,
        "reduce": (size_bytes / reduce_rate if reduce_rate else sample.reduce_s) / functions,
        "shuffle": 8 * size_bytes / (request.link_rate_bps or inf),
        **given_s,
    }
    if request.link_rate_bps or "shuffle" in given_s:
        return _in_the_model(settings, cluster, free, times_s)

    adviser = Adviser(settings, cluster.nodes, sample)
    times_s["shuffle"] = size_bytes / max(adviser.link.bytes_per_s, 1)
    given = None if free else adviser.predict(settings.scheme, cluster)
    ranked = adviser.search(
        [settings.scheme] if "scheme" in request.written else SCHEME_NAMES,
        alternatives(cluster, "reduce_shares" not in request.written),
    ) or [given or adviser.predict(settings.scheme, cluster)]
    return Verdict(given or ranked[0], ranked, _costs(settings, cluster, times_s))


def _costs(settings: Settings, cluster: Cluster, times_s: Mapping[str, float]) -> Costs:
    functions_each = ceil((settings.functions or cluster.nodes) / cluster.nodes)
    return Costs(times_s["map"], times_s["shuffle"], functions_each * times_s.get("reduce", 0.0))
