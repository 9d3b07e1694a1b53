"""`hcmr reproduce`."""

import sys
from typing import Annotated

from typer import Option

from hcmr_app.cli import options
from hcmr_app.cli.sweep import Quiet, Resume, Workers
from hcmr_app.experiments import FIGURES
from phy.errors import RunFailed


def command(
    out: options.Out,
    quick: Annotated[bool, Option("--quick", help="Small jobs and few seeds.")] = False,
    figure: Annotated[
        list[str] | None,
        Option(metavar="NAME", help=f"Only this one of {', '.join(FIGURES)}; repeatable."),
    ] = None,
    workers: Workers = None,
    dask: options.Dask = None,
    resume: Resume = False,
    overwrite: options.Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Measure goodput and gains, and draw them over the paper's theory."""
    from hcmr_app.experiments.reports.sweep import aligned
    from hcmr_app.experiments.reproduce import reproduce

    sections = reproduce(
        out,
        figure or FIGURES,
        workers=workers,
        dask=dask,
        quick=quick,
        overwrite=overwrite,
        progress=not quiet,
    )
    for name, section in sections.items():
        for note in section.notes:
            print(f"hcmr: {name}: {note}", file=sys.stderr)
        for line in aligned(section.summary):
            print(line)
        if section.summary and section.verdict:
            print(section.verdict)
        if section.has_figure:
            print(f"{out / name}.png, .pdf and .csv")
    print(f"{out / 'report.html'} shows them all. Their sweep files are in {out / 'sweeps'}.")
    if missing := [name for name, section in sections.items() if not section.has_figure]:
        raise RunFailed(f"No figure for {', '.join(missing)}. The report gives the causes.")
