"""Telling what a folder holds, and writing its page."""

from pathlib import Path

from hcmr_app.experiments.reports.run import write_run_page
from hcmr_app.experiments.reports.sweep import build_section, write_sweep_page
from hcmr_app.experiments.reproduce import MARKER, write_reproduction_page
from hcmr_app.experiments.store import PLAN
from hcmr_app.experiments.table import Table
from hcmr_app.storage.report import REPORT
from phy.errors import BadInput


def write_report(folder: Path) -> Path:
    if (folder / REPORT).is_file():
        return write_run_page(folder)
    if (folder / MARKER).is_file():
        return write_reproduction_page(folder)
    if (folder / PLAN).is_file():
        table = Table.read(folder)
        return write_sweep_page(folder, table.sweep.title, [build_section(table)])
    state = "holds no finished run and no sweep" if folder.is_dir() else "is not a folder"
    raise BadInput(f"{folder} {state}. Name the --out of hcmr run, sweep or reproduce.")
