"""`hcmr reproduce`."""

import sys
from typing import Annotated

from typer import Option

from hcmr_app.cli import options
from hcmr_app.cli.sweep import MAX_ROWS, Quiet, Rerun, Resume, Workers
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
    rerun: Rerun = False,
    overwrite: options.Overwrite = False,
    quiet: Quiet = False,
) -> None:
    """Measure and draw the project's own figures."""
    from hcmr_app.experiments.reports.reproduce import reproduce
    from hcmr_app.experiments.reports.sweep import aligned

    sections = reproduce(
        out,
        figure or FIGURES,
        workers=workers,
        dask=dask,
        quick=quick,
        overwrite=overwrite,
        rerun=rerun,
        progress=not quiet,
    )
    for name, section in sections.items():
        for note in section.notes:
            print(f"hcmr: {name}: {note}", file=sys.stderr)
        if (figure or name == "headline") and len(section.rows) <= MAX_ROWS:
            print(*aligned(section.rows), *section.verdict, *section.caveats, sep="\n")
        if section.drawings:
            print(f"{out / name}.png, .pdf and .csv")
    print(f"{out / 'report.html'} shows them all. Their sweep files are in {out / 'sweeps'}.")
    if missing := [name for name, section in sections.items() if not section.drawings]:
        raise RunFailed(f"No figure for {', '.join(missing)}. The report gives the causes.")
