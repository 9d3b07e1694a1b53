"""Sorting a sweep's cases into panels and curves, so that no two ever share a point."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from hcmr_app.experiments.cases import Model
from hcmr_app.experiments.figures.labels import Named, is_number
from hcmr_app.experiments.spec import CLOCK, DERIVED
from hcmr_app.experiments.table import Cell, Table, hashable, is_choice

MODEL_SETTINGS = ("kind", *Model.__struct_fields__)


class Chart(NamedTuple):
    """What one panel shows, for any metric."""

    title: Named
    x: str
    categories: dict[Named, list[Cell]]  # in place of x, where it is not a number
    curves: dict[Named, list[Cell]]

    @property
    def cells(self) -> list[Cell]:
        return [cell for cells in self.curves.values() for cell in cells]


def charts(table: Table) -> Iterator[Chart]:
    """Grids that name the same settings share charts. So do a scheme, its model and baselines."""

    def shared_axes(cell: Cell) -> frozenset[str]:
        names = table.sweep.axes[cell.case.grid - 1]
        return frozenset(n for n in names if not is_choice(n) and n not in MODEL_SETTINGS)

    plot = table.sweep.plot
    for cells in grouped((cell for cell in table.cells if cell.runs), shared_axes).values():
        grids = {cell.case.grid - 1 for cell in cells}
        names = [name for name in table.axes if any(name in table.sweep.axes[g] for g in grids)]
        if "modulation" in plot.panels:
            names = ["code_rate" if name == "mcs" else name for name in names]
        for title, own in by_settings(cells, plot.panels).items():
            varied = [name for name in names if len(_values(own, name)) > 1]
            x = max(varied or ["scheme"], key=lambda n: (_is_scale(own, n), len(_values(own, n))))
            yield _chart(title, own, plot.x if plot.x in (*names, *DERIVED, CLOCK) else x, varied)


def _chart(title: Named, cells: list[Cell], x: str, varied: list[str]) -> Chart:
    along = [x]
    scale = x == CLOCK or _is_scale(cells, x)
    if x in DERIVED:  # it stands for those of its settings that change only with it
        own = (name for name in varied if name in DERIVED[x])
        along += [n for n in own if len(by_settings(cells, [x, n])) == len(_values(cells, x))]
    elif not scale and is_choice(x):  # a scheme and its own choices make one category
        along = [name for name in varied if is_choice(name)] or along
    elif not scale and None in _values(cells, x):  # rooms, which need not set the same things
        along = [name for name in varied if None in _values(cells, name)] or along
    # A model is told from the runs by its style, and has their name.
    curves = by_settings(cells, [name for name in varied if name not in (*along, "kind")])
    if len(curves) == 1 and "scheme" not in along and cells[0]["kind"] != "link":
        curves = by_settings(cells, ["scheme"])
    return Chart(title, x, {} if scale else by_settings(cells, along), curves)


def _values(cells: list[Cell], name: str) -> set[Any]:
    values = {hashable(cell[name]) for cell in cells}
    return values - {None} if name in MODEL_SETTINGS else values


def _is_scale(cells: list[Cell], name: str) -> bool:
    """Whether a setting makes an axis of numbers. A scheme that lacks a choice is level on it."""
    values = _values(cells, name)
    if is_choice(name) and len(values) > 2:
        values -= {None}
    return bool(values) and all(map(is_number, values))


def grouped[Key: Hashable](
    cells: Iterable[Cell], by: Callable[[Cell], Key]
) -> dict[Key, list[Cell]]:
    groups: dict[Key, list[Cell]] = {}
    for cell in cells:
        groups.setdefault(by(cell), []).append(cell)
    return groups


def by_settings(cells: Iterable[Cell], names: Iterable[str]) -> dict[Named, list[Cell]]:
    """Group cells by those of the settings that they have, in the order of the sweep file."""
    return grouped(cells, lambda c: tuple((n, hashable(c[n])) for n in names if c[n] is not None))
