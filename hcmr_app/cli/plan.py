"""`hcmr plan`."""

import gc
from math import ceil, inf
from pathlib import Path
from typing import Annotated

import typer
from msgspec import json
from msgspec.structs import replace

from hcmr_app.cli import options
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import Costs, best_cluster
from hcmr_app.planning.summary import summarise, text_lines
from hcmr_app.settings import Settings
from phy.errors import BadInput

RADIO_RATE_BPS = 72e6  # 3.6 bits a sample at 20 MS/s


def _seconds(text: str) -> typer.models.OptionInfo:
    return typer.Option(metavar="SECONDS", help=text)


def command(
    k1: options.K1 = None,
    gamma1: options.Gamma1 = None,
    k2: options.K2 = None,
    gamma2: options.Gamma2 = None,
    speeds: options.Speeds = None,
    redundancy: options.Redundancy = None,
    reduce_shares: options.ReduceShares = None,
    functions: options.Functions = None,
    scheme: options.Scheme = None,
    max_listeners: options.MaxListeners = None,
    radio: options.Radio = None,
    preset: options.Preset = None,
    snr: options.Snr = None,
    seed: options.Seed = None,
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="Measure the costs on a sample of this job.")
    ] = None,
    inputs: Annotated[
        list[Path] | None, typer.Option("--input", help="The job's input. Repeatable.")
    ] = None,
    link_rate: Annotated[
        float | None,
        typer.Option(metavar="BIT/S", help="One link's rate, for --job. [default: 72e6 by radio]"),
    ] = None,
    map_time: Annotated[
        float | None, _seconds("T_map: the fastest node mapping the whole input.")
    ] = None,
    shuffle_time: Annotated[
        float | None, _seconds("T_shuf: all intermediate values over one link.")
    ] = None,
    reduce_time: Annotated[float | None, _seconds("T_red: reducing one function.")] = None,
    slots: Annotated[bool, typer.Option("--slots", help="List every chunk and slot.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON only.")] = False,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Show placement, schedule and predicted times without sending anything.

    Given costs, it finds the shares with the least total time, and plans with them unless
    --gamma1, --gamma2 or --redundancy is set. It accepts a run's channel options, but the plan
    does not depend on the channel.
    """
    settings = options.settings_from_options(
        config,
        assignments,
        k1=k1,
        gamma1=gamma1,
        k2=k2,
        gamma2=gamma2,
        speeds=speeds,
        redundancy=redundancy,
        reduce_shares=reduce_shares,
        functions=functions,
        scheme=scheme,
        max_listeners=max_listeners,
        radio=radio,
        preset=preset,
        snr=snr,
        seed=seed,
    )
    given = {"map": map_time, "shuffle": shuffle_time, "reduce": reduce_time}
    costed = bool(job or inputs) or any(time_s is not None for time_s in given.values())
    pick = costed and (settings.gamma1, settings.gamma2, settings.redundancy) == (None,) * 3
    if pick and settings.speeds is not None:
        settings = replace(settings, redundancy=1)
    cluster = Cluster.from_settings(settings)
    placement = outline(settings.scheme, cluster, settings.max_listeners)

    costs = _costs(settings, cluster, job, inputs, link_rate, given) if costed else None
    if costs and pick:
        cluster = best_cluster(settings.scheme, cluster, costs)
        placement = outline(settings.scheme, cluster, settings.max_listeners)
    gc.disable()  # a long schedule has no cycles, and searching it for them doubles the time
    try:
        summary = summarise(placement, cluster, costs, slots)
    finally:
        gc.enable()
    print(json.encode(summary).decode() if as_json else "\n".join(text_lines(summary)))


def _costs(
    settings: Settings,
    cluster: Cluster,
    job: str | None,
    inputs: list[Path] | None,
    link_rate_bps: float | None,
    given: dict[str, float | None],
) -> Costs:
    """Measure the costs on the job, if there is one. Times that were given take their place."""
    functions = settings.functions or cluster.nodes
    times_s = {stage: time_s for stage, time_s in given.items() if time_s is not None}
    for stage, time_s in times_s.items():
        if not 0 <= time_s < inf:
            raise BadInput(f"--{stage}-time must be a number of seconds from 0 up, not {time_s}.")
    if job and inputs:
        from hcmr_app.planning.sampling import sample_job

        if link_rate_bps is None:
            wired = settings.radio == "wired"
            link_rate_bps = settings.link.wired_rate_bps if wired else RADIO_RATE_BPS
        if not link_rate_bps > 0:
            raise BadInput(f"--link-rate must be above 0, not {link_rate_bps}.")
        sample = sample_job(job, inputs, settings)
        measured = {
            "map": sample.map_s,
            "shuffle": sample.intermediate_bytes * 8 / link_rate_bps,
            "reduce": sample.reduce_s / functions,
        }
        times_s = measured | times_s
    elif job or inputs or not {"map", "shuffle"} <= times_s.keys():
        raise BadInput("Costs need both --job and --input, or both --map-time and --shuffle-time.")
    reduce_s = times_s.get("reduce", 0.0) * ceil(functions / cluster.nodes)
    return Costs(times_s["map"], times_s["shuffle"], reduce_s)
