"""`hcmr report`."""

from pathlib import Path
from typing import Annotated

from typer import Argument


def command(
    folder: Annotated[Path, Argument(metavar="DIR", help="The --out of run, sweep or reproduce.")],
) -> None:
    """Write DIR/report.html, one page that works offline."""
    from hcmr_app.experiments.reports.folder import write_report

    print(write_report(folder))
