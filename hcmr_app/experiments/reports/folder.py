"""Telling what a folder holds, and writing its page."""

from pathlib import Path

from hcmr_app.experiments.reports.page import PAGE, write_plots
from hcmr_app.experiments.reports.reproduce import MARKER, write_reproduction_page
from hcmr_app.experiments.reports.run import write_run_page
from hcmr_app.experiments.reports.sweep import build_section, write_sweep_page
from hcmr_app.experiments.store import PLAN
from hcmr_app.experiments.table import Table
from hcmr_app.storage.report import REPORT
from phy.errors import BadInput


def write_report(folder: Path, figures: str | None = None) -> list[Path]:
    """Write the page, and each of its plots in the format `figures`. Give the page first."""
    if (folder / REPORT).is_file():
        drawings = write_run_page(folder)
    elif (folder / MARKER).is_file():
        drawings = [one for part in write_reproduction_page(folder, {}) for one in part.drawings]
    elif (folder / PLAN).is_file():
        section = build_section(Table.read(folder))
        write_sweep_page(folder, section.title, [section])
        drawings = section.drawings
    else:
        state = "holds no finished run and no sweep" if folder.is_dir() else "is not a folder"
        raise BadInput(f"{folder} {state}. Name the --out of hcmr run, sweep or reproduce.")
    return [folder / PAGE, *write_plots(folder, drawings, figures)]
