"""All the figures from one call. Each comes from a sweep file, copied beside its results."""

import json
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from hcmr_app.experiments import FIGURES, SHIPPED
from hcmr_app.experiments.execution import Executor
from hcmr_app.experiments.reports.page import PAGE
from hcmr_app.experiments.reports.sweep import Section, build_section, write_sweep_page
from hcmr_app.experiments.store import (
    PLAN,
    Journal,
    claimed,
    refuse_to_replace,
)
from hcmr_app.experiments.sweep import finish, load
from hcmr_app.experiments.table import Table
from hcmr_app.storage.files import write_whole
from hcmr_app.storage.ownership import REPRODUCTION as MARKER
from hcmr_app.storage.ownership import SWEEPS, figure_files, own_plots
from hcmr_app.storage.report import read_stored
from phy.errors import BadInput, unknown_name

FORMAT = 1
QUICK_NOTE = (
    "This is the quick version. Its jobs are small, so overhead takes more of their gain, and its "
    "seeds are few, so its intervals are wide."
)


def reproduce(
    out: Path,
    names: Sequence[str] = FIGURES,
    *,
    workers: int | None = None,
    dask: str | None = None,
    quick: bool = False,
    overwrite: bool = False,
    rerun: bool = False,
    progress: bool = False,
) -> dict[str, Section]:
    """Run what is missing of each figure's sweep, and draw it. Give what the page holds."""
    for name in names:
        if name not in FIGURES:
            raise unknown_name("figure", name, FIGURES)
    names = [name for name in FIGURES if name in names]
    with closing(Executor(workers, dask)) as executor, ExitStack() as claims:
        claims.enter_context(claimed(out))
        _check_folder(out, names, quick, overwrite)
        (out / SWEEPS).mkdir(exist_ok=True)
        journals = {}
        for name in names:
            file, folder = out / SWEEPS / f"{name}.toml", out / SWEEPS / name
            if not file.exists():  # a copy that the user has changed is kept, and used
                write_whole(file, (SHIPPED / file.name).read_bytes())
            claims.enter_context(claimed(folder))
            journals[name] = Journal(folder, load(file, quick), overwrite, rerun)
        if overwrite:  # all at once, or a kill would leave old results to be resumed
            for name, journal in journals.items():
                journal.begin()
                for stale in (PAGE, *own_plots(out), *figure_files(name)):
                    (out / stale).unlink(missing_ok=True)
        write_whole(out / MARKER, json.dumps({"format": FORMAT, "quick": quick}) + "\n")
        sections = {}
        for name, journal in journals.items():
            sections[name] = build_section(finish(journal, executor, progress), out)
        write_reproduction_page(out, sections)
    return sections


def write_reproduction_page(folder: Path, ready: dict[str, Section]) -> list[Section]:
    quick = read_stored(folder / MARKER, FORMAT).get("quick")
    sections = [
        ready.get(name) or build_section(Table.read(folder / SWEEPS / name))
        for name in _started(folder)
    ]
    title = "Wireless coded MapReduce: measurements over theory"
    write_sweep_page(folder, title, sections, QUICK_NOTE if quick else "")
    return sections


def _started(folder: Path) -> list[str]:
    return [name for name in FIGURES if (folder / SWEEPS / name / PLAN).exists()]


def _check_folder(out: Path, names: list[str], quick: bool, overwrite: bool) -> None:
    refuse_to_replace(out, [MARKER, PAGE, *(file for name in names for file in figure_files(name))])
    started = _started(out)
    kept = set(started).difference(names) if overwrite else started
    if kept and (out / MARKER).exists() and read_stored(out / MARKER, FORMAT).get("quick") != quick:
        raise BadInput(
            f"{out} holds the {'full' if quick else 'quick'} version. Name another --out, or "
            "replace all its figures with --overwrite."
        )
