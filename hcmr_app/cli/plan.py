"""`hcmr plan`."""

import gc
from pathlib import Path
from typing import Annotated

import typer
from msgspec import json

from hcmr_app.advice.request import Request, weigh
from hcmr_app.cli import options
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import outline
from hcmr_app.planning.summary import summarise, summarise_times, text_lines
from hcmr_app.settings import AUTO, flatten, read_toml
from phy.errors import BadInput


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
    waves: options.Waves = None,
    max_listeners: options.MaxListeners = None,
    radio: options.Radio = None,
    preset: options.Preset = None,
    snr: options.Snr = None,
    antennas: options.Antennas = None,
    seed: options.Seed = None,
    job: Annotated[
        str | None, typer.Option(metavar="NAME", help="Measure the costs on a sample of this job.")
    ] = None,
    inputs: Annotated[
        list[Path] | None, typer.Option("--input", help="The job's input. Repeatable.")
    ] = None,
    link_rate: Annotated[
        float | None,
        typer.Option(metavar="BIT/S", help="With --job, assume one rate and no overhead."),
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

    Given --job and --input, it predicts a run in a typical room of the preset, and recommends a
    scheme, a redundancy, reduce shares and waves. It plans with them, unless --gamma1, --gamma2
    or --redundancy is set.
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
        waves=waves,
        max_listeners=max_listeners,
        radio=radio,
        preset=preset,
        snr=snr,
        antennas=antennas,
        seed=seed,
    )
    times_s = {"map": map_time, "shuffle": shuffle_time, "reduce": reduce_time}
    given_s = {stage: time_s for stage, time_s in times_s.items() if time_s is not None}
    if job or inputs or given_s:
        # A default may be improved on, but not the same value where a user wrote it.
        written = flatten({text.partition("=")[0].strip(): 0 for text in assignments or ()})
        written |= flatten(read_toml(config) if config else {})
        names_scheme = bool(scheme) or "scheme" in written
        planned, ranked, costs = weigh(
            Request(settings, names_scheme, job, inputs or (), link_rate, given_s)
        )
        cluster, placement = planned.cluster, planned.placement
        times = summarise_times(planned, ranked, costs)
    elif settings.scheme == AUTO:
        raise BadInput("--scheme auto chooses for a job. Give --job and --input, or name a scheme.")
    else:
        cluster, times = Cluster.from_settings(settings), {}
        placement = outline(settings.scheme, cluster, settings.max_listeners)
    gc.disable()  # a long schedule has no cycles, and searching it for them doubles the time
    try:
        summary = summarise(placement, cluster, slots) | times
    finally:
        gc.enable()
    print(json.encode(summary).decode() if as_json else "\n".join(text_lines(summary)))
