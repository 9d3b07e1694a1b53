"""From what a user gave `hcmr plan` to times: in the paper's model, or for a real run."""

from collections.abc import Mapping, Sequence
from itertools import islice
from math import ceil, inf
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from hcmr_app.planning.cluster import Cluster, as_weights
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import Costs, Way, best_cluster, estimate
from hcmr_app.settings import AUTO, Settings
from phy.errors import BadInput

WAYS_RANKED = 6


class Request(NamedTuple):
    settings: Settings
    names_scheme: bool  # or else it was left at its default, and may be improved on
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
    cluster = Cluster.from_settings(settings, least_if_open=True)
    if request.job and request.inputs:
        return _for_job(request, cluster)
    if request.job or request.inputs or not {"map", "shuffle"} <= times_s.keys():
        raise BadInput("Costs need both --job and --input, or both --map-time and --shuffle-time.")
    return _in_the_model(settings, cluster, times_s)


def _in_the_model(settings: Settings, cluster: Cluster, times_s: Mapping[str, float]) -> Verdict:
    """The paper's model has one rate and no overhead, so it only chooses t."""
    if settings.scheme == AUTO or (settings.waves or 1) > 1:
        raise BadInput(
            "The paper's model has no waves and no overhead to choose a scheme by. "
            "For --scheme auto or --waves, give --job and --input, and no link rate or time."
        )
    costs = _costs(settings, cluster, times_s)

    def way(chosen: Cluster) -> Way:
        placement = outline(settings.scheme, chosen, settings.max_listeners)
        return Way(chosen, placement, estimate("", placement, chosen).times_s(costs))

    given = way(cluster)
    best = way(best_cluster(settings.scheme, cluster, costs, settings.max_listeners))
    return Verdict(given if settings.fixes_t else best, [best], costs)


def _for_job(request: Request, cluster: Cluster) -> Verdict:
    from hcmr_app.advice.typical import job_profile, typical_link
    from hcmr_app.planning.auto import ranked
    from hcmr_app.planning.options import Menu

    settings, given_s = request.settings, request.times_s
    job = job_profile(settings, request.job, request.inputs)
    size_bytes, functions = job.intermediate_bytes, settings.functions or cluster.nodes
    times_s = {
        "map": job.input_bytes / job.map_bytes_per_s,
        "reduce": size_bytes / job.reduce_bytes_per_s / functions,
        "shuffle": 8 * size_bytes / (request.link_rate_bps or inf),
        **given_s,
    }
    if request.link_rate_bps or "shuffle" in given_s:
        return _in_the_model(settings, cluster, times_s)

    job = job._replace(
        map_bytes_per_s=(job.input_bytes or 1) / (times_s["map"] or 1e-99),
        reduce_bytes_per_s=(size_bytes or 1) / (functions * times_s["reduce"] or 1e-99),
    )
    link = typical_link(settings)
    times_s["shuffle"] = size_bytes * float(link.lone_s.mean())

    def quickest(given: Settings, count: int) -> list[Way]:
        return list(islice(ranked(Menu(given, job.follows_shares), job, link), count))

    scheme = settings.scheme if request.names_scheme else AUTO
    speeds = as_weights(cluster.speeds)
    groups = dict.fromkeys(["k1", "gamma1", "k2", "gamma2", "redundancy"])
    ways = quickest(replace(settings, scheme=scheme, speeds=speeds, **groups), WAYS_RANKED)
    planned = ways[0]
    if settings.fixes_t:  # then the plan is of the run that these settings would make
        usual = {"waves": settings.waves or 1, "reduce_shares": settings.reduce_shares or "even"}
        (planned,) = quickest(
            settings if settings.scheme == AUTO else replace(settings, **usual), 1
        )
    return Verdict(planned, ways, _costs(settings, cluster, times_s))


def _costs(settings: Settings, cluster: Cluster, times_s: Mapping[str, float]) -> Costs:
    functions_each = ceil((settings.functions or cluster.nodes) / cluster.nodes)
    return Costs(times_s["map"], times_s["shuffle"], functions_each * times_s.get("reduce", 0.0))
