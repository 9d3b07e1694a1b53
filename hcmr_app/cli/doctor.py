"""`hcmr doctor`: check the installation and, given radios, the set-up."""

import json
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from hcmr_app.cli.options import Config, Frequency, Set, Uri, settings_from_options
from hcmr_app.doctor.findings import Finding
from phy.radio.pluto.settings import check_settings

STAGE_WIDTH = 18
VERDICT_WIDTH = 9


def command(
    uri: Uri = None,
    frequency: Frequency = None,
    config: Config = None,
    assignments: Set = None,
    save: Annotated[
        Path | None,
        Option(metavar="FILE.toml", help="Save what was measured, as settings for the sim radio."),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Let --save replace a file.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print only JSON.")] = False,
) -> None:
    """Check the installation and, given Plutos, bring them up stage by stage.

    With URIs and a frequency, it transmits.
    """
    settings = settings_from_options(config, assignments, uri=uri, frequency=frequency)
    if settings.pluto.uris:
        check_settings(settings.pluto, len(settings.pluto.uris))
    if save:
        from hcmr_app.doctor.twin import check_destination

        check_destination(save, len(settings.pluto.uris), overwrite)

    from hcmr_app.doctor.installation import examine_installation

    findings = _show(examine_installation(settings), as_json)
    if settings.pluto.uris and not any(finding.verdict == "failed" for finding in findings):
        from hcmr_app.doctor.radios import examine_radios

        with closing(examine_radios(settings, save)) as stages:
            findings += _show(stages, as_json)
    if as_json:
        rows = [{"stage": f.stage, "verdict": f.verdict, "lines": f.lines} for f in findings]
        print(json.dumps({"stages": rows}, indent=2))
    for stage, verdict, _, error in findings:
        if error and verdict == "failed":
            raise type(error)(f"The stage '{stage}' failed. {error}")


def _show(findings: Iterable[Finding], quietly: bool) -> list[Finding]:
    """Print each finding as soon as it is made."""
    shown = []
    for finding in findings:
        shown.append(finding)
        if not quietly:
            head = f"{finding.stage:{STAGE_WIDTH}}{finding.verdict:{VERDICT_WIDTH}}"
            print(head + ("\n" + " " * len(head)).join(finding.lines), flush=True)
    return shown
