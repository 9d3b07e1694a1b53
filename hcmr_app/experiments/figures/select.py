"""Picking curves out of a sweep's table."""

from collections.abc import Callable, Hashable, Iterable
from itertools import pairwise
from typing import Any

import msgspec

from hcmr_app.experiments.figures.drawing import Curve, Unfit
from hcmr_app.experiments.figures.labels import is_number, value_label
from hcmr_app.experiments.table import STRONGEST_BASELINE, Cell, Table, hashable
from hcmr_app.planning.cluster import Cluster, ClusterSettings

type Position = str | Callable[[Cell], float]  # a setting's name, or a function of the settings

GOODPUT = "bits_per_sample"


def cells_with(table: Table, metric: str, kind: str = "run") -> list[Cell]:
    cells = [cell for cell in table.cells if cell["kind"] == kind and cell.samples(metric)]
    if not cells:
        raise Unfit(f'no point of kind "{kind}" has measured {metric}')
    return cells


def grouped[Key: Hashable](
    cells: Iterable[Cell], by: Callable[[Cell], Key]
) -> dict[Key, list[Cell]]:
    groups: dict[Key, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(by(cell), []).append(cell)
    return groups


def by_settings(cells: Iterable[Cell], names: list[str]) -> dict[tuple[Any, ...], list[Cell]]:
    return grouped(cells, lambda cell: tuple(hashable(cell[name]) for name in names))


def by_scheme(cells: Iterable[Cell], but: str | None = None) -> dict[str, list[Cell]]:
    """In the order of the sweep file."""
    return grouped((cell for cell in cells if cell["scheme"] != but), lambda cell: cell["scheme"])


def baselines(table: Table) -> dict[str, str]:
    """The column of gains over each baseline that was run."""
    columns = {STRONGEST_BASELINE: "gain_over_zf", table.sweep.baseline: "gain"}
    return {name: metric for name, metric in reversed(columns.items()) if metric in table.metrics}


def where_coding_loses(table: Table, places: dict[str, list[Cell]]) -> str:
    """Name each scheme whose mean gain over a baseline is under 1, in each named place."""
    over, sentences = baselines(table), []
    for baseline, metric in over.items():
        lost = [
            (cell["scheme"], f"{place} ({found.mean:.2f}×)")
            for place, cells in places.items()
            for cell in cells
            if cell["scheme"] not in over and (found := cell.estimate(metric))
            if round(found.mean, 2) < 1
        ]
        for scheme in dict(lost):
            where = "; ".join(place for name, place in lost if name == scheme)
            names = (value_label("scheme", name) for name in (scheme, baseline))
            sentences.append(f"{' loses to '.join(names)}: {where}.")
    if over and not sentences:
        return f"No scheme here loses to {' or '.join(value_label('scheme', n) for n in over)}."
    return " ".join(sentences)


def along(cells: Iterable[Cell], x: Position) -> list[tuple[float, Cell]]:
    """Order cells by x. Two at one place mean that something varies which no axis shows."""
    placed: dict[float, Cell] = {}
    for cell in cells:
        position = cell[x] if isinstance(x, str) else x(cell)
        if not is_number(position):
            raise Unfit(f"it needs a number for {x} in every point")
        other = placed.setdefault(position, cell)
        if other.case.key != cell.case.key:
            names = {**other.case.values, **cell.case.values}
            varying = ", ".join(name for name in names if other[name] != cell[name])
            raise Unfit(f"it has no axis for {varying}")
    return sorted(placed.items())


def curve(cells: Iterable[Cell], x: Position, metric: str) -> Curve:
    return [(place, found) for place, cell in along(cells, x) if (found := cell.estimate(metric))]


def crossing(points: Iterable[tuple[float, float]], level: float) -> float | None:
    """Interpolate the x above which y stays at or over a level, if it rises through it."""
    for (x0, y0), (x1, y1) in reversed(list(pairwise(points))):
        if y1 < level:
            return None
        if y0 < level:
            return x0 + (x1 - x0) * (level - y0) / (y1 - y0)
    return None


def cluster_of(cell: Cell) -> Cluster:
    given = {
        name: cell[name] for name in ClusterSettings.__struct_fields__ if cell[name] is not None
    }
    return Cluster.from_settings(msgspec.convert(given, ClusterSettings, strict=False))


def gain_limit(table: Table, cells: Iterable[Cell]) -> float:
    """Give the best ratio of planned loads: the gain with one rate and no overhead."""
    cells = list(cells)
    loads = [load for cell in cells for load in cell.samples("load") if load]
    baseline = [cell for cell in cells if cell["scheme"] == table.sweep.baseline]
    if not loads or not baseline:
        raise Unfit(f"it needs runs of the baseline, {table.sweep.baseline}, that send something")
    return baseline[0].samples("load")[0] / min(loads)
