"""The page of a sweep, or of several, and the figure files that go with it."""

from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from hcmr_app.experiments.figures import curves
from hcmr_app.experiments.figures.drawing import Drawing, Unfit, paper_style
from hcmr_app.experiments.figures.select import GOODPUT
from hcmr_app.experiments.reports.page import FLATTERY, NOTABLE_SHARE, Picture, write_page
from hcmr_app.experiments.table import Table, shown
from phy.errors import BadInput

MAX_ROWS = 2000
MAX_ERRORS = 20
MAX_NAMED = 12
INTERVALS = "Values are means over seeds, with their 95 % confidence intervals."
DRAWN_BY = {"impairments": "goodput"}  # figures that have no module of their own


class Section(NamedTuple):
    title: str
    pictures: list[Picture]
    has_figure: bool  # the one that the sweep file names
    notes: list[str]
    fixed: dict[str, Any]
    rows: list[list[str]]  # the first is the heading
    errors: list[tuple[str, int]]
    counts: str
    caveats: list[str]  # which a page states once, however many sections have them
    summary: list[list[str]]  # its figure's main numbers, under a heading
    verdict: str


def build_section(table: Table, figure_folder: Path | None = None) -> Section:
    """Draw the sweep's own figure, saving it if given a folder, or else its plain curves."""
    notes, drawings = [], []
    with paper_style():
        if name := table.sweep.figure:
            try:
                drawings = [_named_figure(name, table)]
            except (Unfit, BadInput) as cause:
                notes.append(f"The figure {name} was not drawn: {str(cause).rstrip('.')}.")
            if drawings and figure_folder:
                drawings[0].save(figure_folder / name)
        pictures = list(map(Picture.of, drawings or curves.draw_all(table)))
    notes += _fallbacks(table)
    if table.failed:
        notes.append(f"Failed points: {table.failed}. The means leave them out.")
    if table.missing:
        notes.append(f"{table.missing} points are still to run. The same command resumes them.")
    if len(table.cells) > MAX_ROWS:
        notes.append(f"The table stops at {MAX_ROWS:,} rows. summary.csv has all of them.")
    caveats = [INTERVALS] if len(table.sweep.seeds) > 1 else []
    if {GOODPUT, "gain"} <= {*table.metrics}:
        caveats.append(FLATTERY)
    return Section(
        table.sweep.title,
        pictures,
        bool(drawings),
        notes,
        table.fixed,
        summary_rows(table, MAX_ROWS),
        common_errors(table, MAX_ERRORS),
        f"Points: {table.succeeded:,}. Seeds: {_seeds(table.sweep.seeds)}.",
        caveats,
        drawings[0].summary if drawings else [],
        drawings[0].verdict if drawings else "",
    )


def write_sweep_page(folder: Path, title: str, sections: list[Section], note: str = "") -> Path:
    caveats = dict.fromkeys(caveat for section in sections for caveat in section.caveats)
    return write_page(
        folder, "sweep.html", title=title, sections=sections, note=note, caveats=caveats
    )


def summary_rows(table: Table, most: int) -> list[list[str]]:
    """Give a heading, and then each case's means with their intervals."""
    rows = [[*table.label(table.cells[0]), "seeds", *table.headline]]
    for cell in table.cells[:most]:
        seeds = f"{len(cell.runs)}" + (f" ({len(cell.errors)} failed)" if cell.errors else "")
        means = (str(cell.estimate(metric) or "") for metric in table.headline)
        rows.append([*map(shown, table.label(cell).values()), seeds, *means])
    return rows


def aligned(rows: list[list[str]]) -> list[str]:
    """Give a table's lines for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def common_errors(table: Table, most: int) -> list[tuple[str, int]]:
    errors = Counter(error for cell in table.cells for error in cell.errors.values())
    return errors.most_common(most)


def _fallbacks(table: Table) -> list[str]:
    """Name the cases whose figures are partly the general scheduler's, most first."""
    shares = {
        ", ".join(f"{name} = {shown(value)}" for name, value in table.label(cell).items()): share
        for cell in table.cells
        if (share := cell.rescheduled_share) > NOTABLE_SHARE
    }
    if not shares:
        return []
    most = Counter(shares).most_common(MAX_NAMED)
    named = "; ".join(f"{share:.0%}" + (label and f" for {label}") for label, share in most)
    rest = f", and less in {len(shares) - len(most)} more cases" if len(shares) > len(most) else ""
    return [
        "Slots with no workable rate were replaced by hcmr's own fallback, so these figures are "
        f"not the scheme's or the precoder's alone. Of the bytes, it sent {named}{rest}."
    ]


def _named_figure(name: str, table: Table) -> Drawing:
    module = DRAWN_BY.get(name, name).replace("-", "_")
    return import_module(f"hcmr_app.experiments.figures.{module}").draw(table)


def _seeds(seeds: list[int]) -> str:
    if len(seeds) > 2 and seeds == list(range(len(seeds))):
        return f"0 to {seeds[-1]}"
    return ", ".join(map(str, seeds))
