"""A sweep, from a file or a dict: grids of settings, times seeds."""

import itertools
import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from hcmr_app.experiments import FIGURES, SHIPPED
from hcmr_app.experiments.metrics import METRICS
from hcmr_app.mapreduce import JOB_NAMES
from hcmr_app.planning.cluster import number
from hcmr_app.settings import (
    CODE_FILES,
    PARAMETER_TABLES,
    SEAMS,
    as_builtin,
    as_setting,
    flatten,
    overridden,
    read_toml,
)
from phy.errors import BadInput, unknown_name

FORMAT = 1
MAX_POINTS = 200_000
FRACTIONS = ("gamma1", "gamma2", "redundancy")
PATHS = ("input", "replay", "channel.measured_channel", *CODE_FILES)
CODE = ("job", *SEAMS)  # a built-in name, the path of a .py file, or in Python an object
PARAMS = tuple(f"{table}." for table in PARAMETER_TABLES)
DERIVED = {  # what a plot may treat as a setting, and the settings from which it follows
    "nodes": ("k1", "k2", "speeds"),
    "speed_ratio": ("gamma1", "gamma2", "speeds"),
    "modulation": ("mcs",),
    "code_rate": ("mcs",),
}
CLOCK = "total_time_s"  # as a plot's x, for the numbers that a job records as it goes

type Values = dict[str, Any]  # settings, by dotted name
type Source = str | os.PathLike[str] | Mapping[str, Any]  # a file, or the tables that it would hold
type Seeds = Annotated[int, Meta(ge=1, le=MAX_POINTS)] | list[Annotated[int, Meta(ge=0)]]


class Plot(Struct, frozen=True):
    x: str | None = None
    y: str | list[str] = field(default_factory=list)
    panels: list[str] = field(default_factory=list)
    log_x: bool = False
    log_y: bool = False
    theory: bool = False
    x_label: str | None = None
    y_label: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)

    @property
    def metrics(self) -> list[str]:
        return [self.y] if isinstance(self.y, str) else self.y


class Quick(Struct, frozen=True):
    """What `--quick` replaces."""

    seeds: Seeds | None = None
    settings: Values = field(default_factory=dict)
    grid: Values | list[Values] | None = None


class SweepFile(Struct, frozen=True):
    format: int = FORMAT
    title: str = ""
    seeds: Seeds = 1
    baseline: str = "uncoded"
    figure: str | None = None
    settings: Values = field(default_factory=dict)
    grid: Values | list[Values] = field(default_factory=dict)
    plot: Values = field(default_factory=dict)
    quick: Quick = Quick()


class Range(Struct, frozen=True, forbid_unknown_fields=True):
    first: int | float = field(name="from")
    last: int | float = field(name="to")
    step: int | float = 1


class Case(Struct, frozen=True):
    """One combination of settings. With a seed, it is a point."""

    grid: int  # from 1
    values: Values
    key: str = ""  # equal for cases that must give equal results


class Sweep(Struct, frozen=True):
    title: str
    baseline: str
    figure: str | None
    plot: Plot
    seeds: list[int]
    axes: list[list[str]]  # for each grid, the settings that it names
    cases: list[Case]
    folder: str  # from which relative paths start
    format: int = FORMAT
    objects: Values = field(default_factory=dict)  # by the labels that stand for them in `cases`

    def located(self, case: Case) -> Values:
        """Give a case's settings with objects and absolute paths, the same on every worker."""

        def locate(path: Any) -> Any:
            if isinstance(path, list):
                return list(map(locate, path))
            return (
                str(Path(self.folder, os.path.expanduser(path))) if isinstance(path, str) else path
            )

        values = dict(case.values)
        for name, value in case.values.items():
            if name in PATHS or (name in CODE and str(value).endswith(".py")):
                values[name] = locate(value)
            elif name in CODE:
                values[name] = self.objects.get(value, value)
        return values


def read_sweep(source: Source, quick: bool = False) -> Sweep:
    """Expand the grids. `cases.identify` checks the settings in them."""
    if isinstance(source, Mapping):
        path, file = Path("sweep"), _parse(dict(source), "The sweep")
    else:
        path, file = Path(source), _parse(read_toml(source), source)
    changes = file.quick if quick else Quick()
    seeds = file.seeds if changes.seeds is None else changes.seeds
    seeds = list(range(seeds) if isinstance(seeds, int) else dict.fromkeys(seeds))
    tables = file.grid if changes.grid is None else changes.grid
    tables = tables if isinstance(tables, list) else [tables]
    named = [{name: _axis(name, given) for name, given in flatten(grid).items()} for grid in tables]
    grids = [list(grid.values()) for grid in named]
    count = len(seeds) * sum(math.prod(map(len, grid)) for grid in grids)
    if not 0 < count <= MAX_POINTS:
        raise BadInput(
            f"{path} has {count:,} points, but a sweep takes from 1 to {MAX_POINTS:,}. "
            "Change its grid or its seeds."
        )
    fixed = _tidy(overridden(flatten(file.settings), flatten(changes.settings)))
    objects: Values = {}
    # For each grid, the settings that each of its lines names.
    lines = [{key: [n for step in axis for n in step] for key, axis in g.items()} for g in named]
    return Sweep(
        title=file.title or path.name.encode(errors="replace").decode(),
        baseline=file.baseline,
        figure=file.figure,
        plot=_plot(file, lines, path),
        seeds=seeds,
        axes=[list(dict.fromkeys(itertools.chain(*grid.values()))) for grid in lines],
        cases=[
            Case(index, {name: _labelled(name, value, objects) for name, value in values.items()})
            for index, grid in enumerate(grids, 1)
            for values in _combinations(fixed, grid)
        ],
        folder=str(path.absolute().parent),
        objects=objects,
    )


def _plot(file: SweepFile, lines: list[dict[str, list[str]]], path: Path) -> Plot:
    """Check [plot]. A figure lends its own as defaults, as far as the grid has their settings."""
    axes = {name: [name] for grid in lines for names in grid.values() for name in names}
    axes |= {name: [name] for name in DERIVED}
    lent = read_toml(SHIPPED / f"{file.figure}.toml")["plot"] if file.figure else {}
    if file.plot.get("y", lent.get("y")) != lent.get("y"):
        lent = {name: lent[name] for name in lent.keys() - {"log_y", "y_label"}}
    elif lent.get("x") == CLOCK:
        axes[CLOCK] = []
    if lent.get("x") not in axes:
        lent.pop("x", None)
    given = {
        name: [value] if name in ("y_label", "panels") and isinstance(value, str) else value
        for name, value in (lent | file.plot).items()
    }
    if isinstance(labels := given.get("labels"), Mapping):
        given["labels"] = dict(_undotted(labels))
    plot = _converted(given, Plot, f"{path}, [plot]")
    for metric in plot.metrics:
        if metric not in METRICS and not metric.startswith("job."):
            raise unknown_name("metric to plot named", metric, METRICS)
    if plot.x is not None and plot.x not in (*axes, CLOCK):
        raise unknown_name("setting in the grid named", plot.x, axes)
    if plot.x == CLOCK and not all(metric.startswith("job.") for metric in plot.metrics or [""]):
        raise BadInput(f'With x = "{CLOCK}", y must be a job\'s own number, such as "job.loss".')
    for grid in lines:
        axes = grid | axes
    for name in plot.panels:
        if name not in axes and not file.figure:
            raise unknown_name("setting in the grid named", name, axes)
    panels = dict.fromkeys(setting for name in plot.panels for setting in axes.get(name, ()))
    return replace(plot, panels=list(panels))


def _undotted(labels: Mapping[Any, Any], start: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads mine.py = "Ours" as a table inside a table."""
    for name, label in labels.items():
        if isinstance(label, Mapping):
            yield from _undotted(label, f"{start}{name}.")
        else:
            yield f"{start}{name}", label


def _labelled(name: str, value: Any, objects: Values) -> Any:
    """Replace an object by a label that tables can show, and note it in `objects`."""
    if name not in CODE or isinstance(value, str):
        return value
    for label, known in objects.items():
        if known is value:
            return label
    stem = label = getattr(value, "__name__", type(value).__name__)
    taken = {*objects, *JOB_NAMES, *(name for seam in SEAMS.values() for name in seam.built_in)}
    for copy in itertools.count(2):
        if label not in taken:
            break
        label = f"{stem} {copy}"
    objects[label] = value
    return label


def _parse(tables: dict[str, Any], path: object) -> SweepFile:
    if tables.get("format", FORMAT) != FORMAT:
        raise BadInput(f"{path} has format {tables['format']!r}; this hcmr reads format {FORMAT}.")
    for given, kind in (
        (tables, SweepFile),
        (tables.get("plot"), Plot),
        (tables.get("quick"), Quick),
    ):
        for name in given if isinstance(given, dict) else ():
            if name not in kind.__struct_fields__:
                error = unknown_name("entry", name, kind.__struct_fields__)
                raise BadInput(f"{path}: {error} Settings go under [settings] or [grid].")
    file = _converted(tables, SweepFile, path)
    if file.figure is not None and file.figure not in FIGURES:
        raise unknown_name("figure", file.figure, FIGURES)
    return file


def _converted[Kind](tables: Values, kind: type[Kind], place: object) -> Kind:
    try:
        return msgspec.convert(tables, kind)
    except msgspec.ValidationError as error:
        cause = str(error).replace("`$.", "`").replace("`", "")
        raise BadInput(f"{place}: {cause}. docs/experiments.md has the format.") from None


def _axis(name: str, given: Any) -> list[Values]:
    """Give each step's settings. A list of tables changes several settings together."""
    if isinstance(given, Mapping):
        given = _range(name, given)
    given = as_builtin(given)
    steps = given if isinstance(given, list) else [given]
    if not steps:
        raise BadInput(f"The grid lists no values for {name}. Give some, or take the line out.")
    together = all(isinstance(step, Mapping) for step in steps) and "." not in name
    return [_tidy(flatten(step) if together else {name: step}) for step in steps]


def _range(name: str, given: Mapping[str, Any]) -> list[float]:
    try:
        span = msgspec.convert(given, Range)
        count = math.floor((span.last - span.first) / span.step + 1e-9) + 1
    except ValueError, ArithmeticError, msgspec.ValidationError:
        count = 0
    if not 0 < count <= MAX_POINTS:
        raise BadInput(
            f"The grid's {name} is neither a table of settings (such as link or params) nor "
            f"a range of at most {MAX_POINTS:,} values, such as {{ from = 5, to = 35, step = 5 }}."
        )
    values = (span.first + index * span.step for index in range(count))
    return [value if isinstance(value, int) else float(f"{value:.12g}") for value in values]


def _tidy(values: Values) -> Values:
    """Make fractions numbers, and "none" None, for which TOML has no word."""
    for name in values.keys() & {"seed", "seeds"}:
        raise BadInput(
            f"A sweep's {name} cannot be under [settings] or [grid]. Above the first table, "
            "write seeds = 5 or seeds = [3, 4]."
        )
    tidy = {}
    for name, value in values.items():
        if not name.startswith(PARAMS):
            value = as_setting(name, value)
        if name in FRACTIONS and isinstance(value, str):
            value = float(number(name, value))
        tidy[name] = value
    return tidy


def _combinations(fixed: Values, grid: list[list[Values]]) -> Iterator[Values]:
    for steps in itertools.product(*grid):
        chosen = [pair for step in steps for pair in step.items()]
        if len(dict(chosen)) < len(chosen):
            names = [name for name, _ in chosen]
            raise BadInput(f"One grid sets {max(names, key=names.count)} twice. Keep one.")
        if {"snr", "channel.snr_db"} <= {name for name, value in chosen if value is not None}:
            raise BadInput("One grid sets both snr and channel.snr_db, which are one. Keep one.")
        yield overridden(fixed, dict(chosen))
