"""The page of a sweep, or of several, and the figure files that go with it."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hcmr_app.experiments.figures.curves import draw_all
from hcmr_app.experiments.figures.drawing import Drawing
from hcmr_app.experiments.figures.labels import Named, label_of
from hcmr_app.experiments.figures.style import paper_style
from hcmr_app.experiments.metrics import GAINS
from hcmr_app.experiments.reports.page import FLATTERY, NOTABLE_SHARE, write_page
from hcmr_app.experiments.spec import CLOCK
from hcmr_app.experiments.table import Cell, Table, shown

MAX_ROWS = 2000
MAX_ERRORS = 20
MAX_NAMED = 12  # cases in one sentence
INTERVALS = (
    "Values are means over seeds, with their 95 % confidence intervals. Each case is set against "
    "its strongest baseline, and is level with it where the interval of the gain holds 1."
)
KEPT_SPEEDS = "Each job's speeds were measured once, for all its points. timings.csv has them."
OWN_MODEM = "Simulated time takes the modem to have hardware of its own, as in any Wi-Fi device."


class Section(NamedTuple):
    title: str
    drawings: list[Drawing]
    notes: list[str]
    fixed: dict[str, Any]
    rows: list[list[str]]  # the first is the heading
    errors: list[tuple[str, int]]
    counts: str
    caveats: list[str]  # which a page states once, however many sections have them
    verdict: list[str]


def build_section(table: Table, figure_folder: Path | None = None) -> Section:
    """Draw a sweep. Given a folder, save there the figure that it names."""
    with paper_style():
        drawings = list(draw_all(table))
        if drawings and figure_folder and table.sweep.figure:
            drawings[0].save(figure_folder)
    caveats = [INTERVALS] if len(table.sweep.seeds) > 1 else []
    if "bits_per_sample" in table.metrics:
        caveats += [OWN_MODEM] * any(name.startswith(("total", "job.")) for name in table.plotted)
        caveats += [FLATTERY] * ("gain" in table.metrics)
    caveats += [KEPT_SPEEDS] * table.kept_speeds
    errors = Counter(error for cell in table.cells for error in cell.errors.values())
    return Section(
        table.sweep.title,
        drawings,
        [*_fallbacks(table), *_gaps(table, drawings)],
        table.fixed,
        _rows(table),
        errors.most_common(MAX_ERRORS),
        f"Points: {table.succeeded:,}. Seeds: {_seeds(table.sweep.seeds)}.",
        caveats,
        list(verdict(table)),
    )


def write_sweep_page(folder: Path, title: str, sections: list[Section], note: str = "") -> Path:
    caveats = dict.fromkeys(caveat for section in sections for caveat in section.caveats)
    return write_page(
        folder, "sweep.html", title=title, sections=sections, note=note, caveats=caveats
    )


def _columns(table: Table) -> list[str]:
    """List what is plotted, and the gains in a goodput or a time that the sweep asks for."""
    plot = table.sweep.plot
    clock = {CLOCK} if plot.x == CLOCK else set()
    asked = clock | {"airtime_s" if name == "bits_per_sample" else name for name in plot.metrics}
    gains = [gain for gain, time in GAINS.items() if time in asked]
    others = (name for name in table.plotted if name not in gains)
    return [name for name in (*clock, *others, *gains) if name in table.metrics]


def _rows(table: Table) -> list[list[str]]:
    """Give a heading, and then each case's means with their intervals."""
    columns = _columns(table)
    chooses = "chosen.waves" in table.metrics
    rows = [[*table.label(table.cells[0]), "seeds", *columns, *["most often chosen"] * chooses]]
    for cell in table.cells[:MAX_ROWS]:
        seeds = f"{len(cell.runs)}" + (f" ({len(cell.errors)} failed)" if cell.errors else "")
        means = (str(cell.estimate(metric) or "") for metric in columns)
        rows.append([*map(shown, table.label(cell).values()), seeds, *means])
        rows[-1] += [usual_choice(cell)] * chooses
    return rows


def usual_choice(cell: Cell) -> str:
    ways = Counter(
        f"{run['chosen.scheme']}, t = {run['chosen.redundancy']:.3g}, "
        f"waves = {run['chosen.waves']}, "
        f"{'even' if run['chosen.reduce_shares'] == 'even' else 'uneven'} shares"
        for run in cell.runs.values()
        if "chosen.waves" in run
    )
    return max(ways, key=ways.__getitem__, default="")


def aligned(rows: list[list[str]]) -> list[str]:
    """Give a table's lines for a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]


def _named(table: Table, cell: Cell, *but: str) -> Named:
    """Give the settings that tell a case from the others."""
    return tuple((n, cell[n]) for n in table.axes if n not in but and cell[n] is not None)


def verdict(table: Table) -> Iterator[str]:
    """Set each case against its strongest baseline. Only an interval makes a win or a loss."""
    gains = [name for name in _columns(table) if name in GAINS]
    time = "total_time_s" if "total_time_s" in map(GAINS.get, gains) else "airtime_s"
    baselines = {table.baselines[gain]: gain for gain in gains if GAINS[gain] == time}
    places: dict[tuple[str, str], dict[str, list[str]]] = {}
    for cell in table.cells:
        over = {name: found for name, gain in baselines.items() if (found := cell.estimate(gain))}
        if over and cell["kind"] == "run" and cell["scheme"] not in baselines:
            strongest, (_, _, low, high, _) = min(over.items(), key=lambda pair: pair[1].mean)
            if low is not None and high is not None:
                word = "wins" if low > 1 else "loses" if high < 1 else "is level"
                own = places.setdefault((cell["scheme"], strongest), {}).setdefault(word, [])
                own.append(label_of(_named(table, cell, "scheme", "kind")))
    for (scheme, baseline), outcomes in places.items():
        clauses = " and ".join(
            f"{word} in {len(own)} cases" if len(own) > 4 else f"{word} ({'; '.join(own)})"
            for word, own in sorted(outcomes.items(), reverse=True)
        ).replace(" (default)", "")
        measure = time.removesuffix("_s").replace("_", " ")
        yield f"In {measure}, against {baseline}, {scheme} {clauses}."


def _fallbacks(table: Table) -> Iterator[str]:
    """Name the cases whose figures are partly the general scheduler's, most first."""
    cells = sorted(table.cells, key=lambda cell: -cell.rescheduled_share)
    named = [
        f"{cell.rescheduled_share:.0%}" + (f" for {label_of(own)}" if own else "")
        for cell in cells
        if cell.rescheduled_share > NOTABLE_SHARE
        for own in [_named(table, cell)]
    ]
    rest = f"; and less in {len(named) - MAX_NAMED} more cases" if len(named) > MAX_NAMED else ""
    if named:
        yield (
            "Slots with no workable rate were replaced by hcmr's own fallback, so these figures "
            "are not the scheme's or the precoder's alone. Of the bytes, it sent "
            f"{'; '.join(named[:MAX_NAMED])}{rest}."
        )


def _gaps(table: Table, drawings: list[Drawing]) -> Iterator[str]:
    """Say what the page lacks."""
    if table.failed:
        yield f"Failed points: {table.failed}. The means leave them out."
    if table.missing:
        yield f"{table.missing} points are still to run. The same command resumes them."
    if len(table.cells) > MAX_ROWS:
        yield f"The table stops at {MAX_ROWS:,} rows. summary.csv has all of them."
    if absent := [name for name in table.plotted if name not in table.metrics]:
        yield f"No point has measured {' or '.join(absent)}, so that is not drawn."
    texts = [text for drawing in drawings if table.sweep.plot.labels for text in drawing.texts]
    for name, label in table.sweep.plot.labels.items():
        if drawings and not any(label in text for text in texts):
            curves = dict.fromkeys(row["series"] for one in drawings for _, row in one.rows)
            named = "; ".join(list(curves)[:MAX_NAMED])
            yield f"[plot] labels has {name}, but the curves are {named}."


def _seeds(seeds: list[int]) -> str:
    if len(seeds) > 2 and seeds == list(range(len(seeds))):
        return f"0 to {seeds[-1]}"
    return ", ".join(map(str, seeds))
