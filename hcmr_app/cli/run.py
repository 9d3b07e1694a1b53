"""`hcmr run`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hcmr_app.cli import options
from hcmr_app.mapreduce import JOB_NAMES
from phy.errors import BadInput


def command(
    job: Annotated[str, Argument(help=f"A .py file, or one of {', '.join(JOB_NAMES)}.")],
    inputs: Annotated[list[Path], Argument(help="Files or folders; .gz is decompressed.")],
    out: options.Out,
    param: options.Param = None,
    encoding: options.Encoding = None,
    k1: options.K1 = None,
    gamma1: options.Gamma1 = None,
    k2: options.K2 = None,
    gamma2: options.Gamma2 = None,
    speeds: options.Speeds = None,
    redundancy: options.Redundancy = None,
    functions: options.Functions = None,
    reduce_shares: options.ReduceShares = None,
    scheme: options.Scheme = None,
    waves: options.Waves = None,
    max_listeners: options.MaxListeners = None,
    radio: options.Radio = None,
    preset: options.Preset = None,
    snr: options.Snr = None,
    antennas: options.Antennas = None,
    seed: options.Seed = None,
    uri: options.Uri = None,
    frequency: options.Frequency = None,
    record: Annotated[
        bool, Option("--record", help="Keep the nodes' samples as SigMF in DIR/recording.")
    ] = False,
    replay: Annotated[
        Path | None, Option(metavar="FOLDER", help="Take the samples from such a recording.")
    ] = None,
    fail: Annotated[
        list[str] | None,
        Option(metavar="NODE@STAGE", help="Silence a node during map, shuffle or reduce."),
    ] = None,
    slow: Annotated[
        list[str] | None,
        Option(metavar="NODE@SECONDS", help="Delay a node by this much for each chunk."),
    ] = None,
    dask: options.Dask = None,
    config: options.Config = None,
    assignments: options.Set = None,
    resume: Annotated[bool, Option("--resume", help="Continue an unfinished run in DIR.")] = False,
    overwrite: options.Overwrite = False,
    as_json: Annotated[bool, Option("--json", help="Print the report, not a summary.")] = False,
    quiet: Annotated[bool, Option("--quiet", help="Show no progress.")] = False,
) -> None:
    """Run a MapReduce job over the coded shuffle."""
    settings = options.settings_from_options(
        config,
        assignments,
        param,
        encoding=encoding,
        k1=k1,
        gamma1=gamma1,
        k2=k2,
        gamma2=gamma2,
        speeds=speeds,
        redundancy=redundancy,
        functions=functions,
        reduce_shares=reduce_shares,
        scheme=scheme,
        waves=waves,
        max_listeners=max_listeners,
        radio=radio,
        preset=preset,
        snr=snr,
        antennas=antennas,
        seed=seed,
        uri=uri,
        frequency=frequency,
        record=record or None,
        replay=replay,
        fail=fail,
        slow=slow,
        dask=dask,
    )
    from hcmr_app.runtime.backend import Backend

    if (uri or frequency) and not (Backend(settings).exclusive or replay):
        raise BadInput(
            f"--uri and --frequency are for Plutos, but the radio is {settings.radio}. "
            "Add --radio pluto, or leave them out."
        )

    from hcmr_app.cli.summary import summarise
    from hcmr_app.runtime.runner import run_with

    with redirect_stdout(sys.stderr):  # whatever the job prints
        result = run_with(settings, job, inputs, out, overwrite, resume, progress=not quiet)
    print(json.dumps(result.report) if as_json else summarise(result.report, out))
