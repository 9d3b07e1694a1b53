"""`hcmr sweep`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hcmr_app.cli import options
from hcmr_app.cli.report import Figures
from phy.errors import RunFailed

MAX_ROWS = 60
MAX_ERRORS = 3

Workers = Annotated[
    int | None,
    Option(metavar="N", min=1, max=1024, help="Local worker processes. [default: one a core]"),
]
Resume = Annotated[bool, Option("--resume", help="Continue in DIR, as happens anyway.")]
Rerun = Annotated[
    bool, Option("--rerun", help="Measure again the points that ran a file which has changed.")
]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]


def command(
    file: Annotated[Path, Argument(metavar="FILE.toml", help="See docs/experiments.md.")],
    out: options.Out,
    workers: Workers = None,
    dask: options.Dask = None,
    quick: Annotated[bool, Option("--quick", help="Apply the file's [quick] table.")] = False,
    resume: Resume = False,
    rerun: Rerun = False,
    overwrite: options.Overwrite = False,
    figures: Figures = None,
    quiet: Quiet = False,
) -> None:
    """Run a grid of experiments, or the rest of one."""
    from hcmr_app.experiments.sweep import run_sweep

    table = run_sweep(
        file,
        out,
        workers=workers,
        dask=dask,
        quick=quick,
        overwrite=overwrite,
        rerun=rerun,
        progress=not quiet,
    )

    from hcmr_app.experiments.reports.page import write_plots
    from hcmr_app.experiments.reports.sweep import aligned, build_section, write_sweep_page

    section = build_section(table, out)
    write_sweep_page(out, section.title, [section])
    if not table.succeeded:
        raise RunFailed(f"Every point failed, most often so: {section.errors[0][0]}")

    print(*aligned(section.rows[: MAX_ROWS + 1]), sep="\n")
    if len(table.cells) > MAX_ROWS:
        print(f"... and {len(table.cells) - MAX_ROWS:,} more")
    for sentence in (*section.verdict, *section.caveats):
        print(sentence)
    print(f"Wrote results.csv, summary.csv, timings.csv and report.html in {out}.")
    for path in write_plots(out, section.drawings, figures):
        print(path)
    for note in section.notes:
        print(f"hcmr: {note}", file=sys.stderr)
    for error, count in section.errors[:MAX_ERRORS]:
        print(f"hcmr: {count} failed so: {error}", file=sys.stderr)
