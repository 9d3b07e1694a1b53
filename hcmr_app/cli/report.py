"""`hcmr report`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

Figures = Annotated[
    Literal["pdf", "svg", "png"] | None,
    Option(
        case_sensitive=False,
        help="Also write each of the page's plots as DIR/plot-NAME.pdf, .svg or .png.",
    ),
]


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of run, sweep or reproduce.")],
    figures: Figures = None,
) -> None:
    """Write DIR/report.html, one page that works offline."""
    from hcmr_app.experiments.reports.folder import write_report

    print(*write_report(folder, figures), sep="\n")
