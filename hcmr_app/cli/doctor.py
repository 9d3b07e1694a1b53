"""`hcmr doctor`: check the installation and, given radios, the set-up."""

import json
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hcmr_app.cli.options import (
    Antennas,
    Config,
    Dask,
    Frequency,
    Radio,
    Set,
    Uri,
    settings_from_options,
)
from hcmr_app.doctor.findings import Finding
from hcmr_app.planning.cluster import Cluster
from hcmr_app.settings import RADIOS, Settings
from phy.errors import BadInput

STAGE_WIDTH = 18
VERDICT_WIDTH = 9


def command(
    radio: Radio = None,
    uri: Uri = None,
    frequency: Frequency = None,
    antennas: Antennas = None,
    nodes: Annotated[
        int | None,
        Option(min=1, max=64, help="How many radios. [default: those named, or the cluster's]"),
    ] = None,
    dask: Dask = None,
    config: Config = None,
    assignments: Set = None,
    save: Annotated[
        Path | None,
        Option(metavar="FILE.toml", help="Save what was measured, as settings for the sim radio."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --save replace a file.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Check the installation and, given radios, bring them up stage by stage.

    With radios and a frequency, it transmits.
    """
    from hcmr_app.runtime.backend import Backend

    options: dict[str, Any] = {
        "uri": uri,
        "frequency": frequency,
        "antennas": antennas,
        "dask": dask,
    }
    read = partial(settings_from_options, config, assignments, **options)
    name, count = _bench(read(radio=radio), radio, nodes)
    settings = read(radio=name)
    if count:
        if not (backend := Backend(settings)).carries_samples:
            raise BadInput(f"The {settings.radio} link has no radios to check. Choose another.")
        backend.check(count)
    if save:
        from hcmr_app.doctor.twin import check_destination

        check_destination(save, count, overwrite)

    from hcmr_app.doctor.installation import examine_installation

    findings = _show(examine_installation(settings), as_json)
    if count and not any(finding.verdict == "failed" for finding in findings):
        from hcmr_app.doctor.radios import examine_radios

        with closing(examine_radios(settings, count, save)) as stages:
            findings += _show(stages, as_json)
    if as_json:
        rows = [{"stage": f.stage, "verdict": f.verdict, "lines": f.lines} for f in findings]
        print(json.dumps({"stages": rows}, indent=2))
    for stage, verdict, _, error in findings:
        if error and verdict == "failed":
            raise type(error)(f"The stage '{stage}' failed. {error}")


def _bench(settings: Settings, radio: str | None, nodes: int | None) -> tuple[Any, int]:
    """Give the radio and the number of them, which is 0 if there are none to check.

    Naming a make's units is as good as naming the make.
    """
    is_chosen = bool(radio) or settings.radio != Settings().radio
    for name in [settings.radio] if is_chosen else RADIOS.built_in:
        plugin = RADIOS.load(name)
        if plugin.get("count_units") and (count := plugin.call("count_units", settings)):
            return name, nodes or count
    return settings.radio, nodes or (Cluster.from_settings(settings).nodes if is_chosen else 0)


def _show(findings: Iterable[Finding], quietly: bool) -> list[Finding]:
    """Print each finding as soon as it is made."""
    shown = []
    for finding in findings:
        shown.append(finding)
        if not quietly:
            head = f"{finding.stage:{STAGE_WIDTH}}{finding.verdict:{VERDICT_WIDTH}}"
            print(head + ("\n" + " " * len(head)).join(finding.lines), flush=True)
    return shown
