"""The curves of any sweep: a figure for each grid, with a panel for each metric."""

from collections.abc import Iterator, Sequence
from textwrap import fill

from matplotlib.ticker import MaxNLocator

from hcmr_app.experiments.figures.drawing import Drawing, Panel, nth_pen, scheme_pens
from hcmr_app.experiments.figures.labels import (
    Quantity,
    is_number,
    short,
    value_label,
    values_label,
)
from hcmr_app.experiments.figures.select import baselines, by_settings, grouped
from hcmr_app.experiments.metrics import METRICS
from hcmr_app.experiments.table import Cell, Table, hashable, shown

MAX_SERIES = 36
MAX_FIGURES = 24
LEGEND_CHARACTERS, KEY_CHARACTERS, TICK_CHARACTERS = 56, 10, 22  # that fit in a column's width
FROM_ZERO = ("bits_per_sample", "gain", "gain_over_zf", "airtime_s")  # are read as ratios
WIDE_RATIO = 20  # values that span more get a logarithmic axis
CATEGORY_SPREAD = 0.4  # over which the series of one category stand, so that no interval is hidden


def gain_label(baseline: str) -> str:
    return f"Gain over {value_label('scheme', baseline)} (airtime ratio)"


def scale_x(panel: Panel, places: Sequence[float], log: bool = False) -> None:
    if min(places) > 0 and (log or max(places) > WIDE_RATIO * min(places)):
        panel.axes.set_xscale("log")
        panel.axes.xaxis.set_major_formatter("{x:g}")
    elif all(isinstance(place, int) for place in places):
        panel.axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def draw_all(table: Table) -> Iterator[Drawing]:
    """Grids that name the same settings share a figure."""
    axes = table.sweep.axes
    measured = (cell for cell in table.cells if cell.runs)
    groups = grouped(measured, lambda cell: frozenset(axes[cell.case.grid - 1]))
    for names, cells in list(groups.items())[:MAX_FIGURES]:
        if metrics := [m for m in table.headline if any(cell.samples(m) for cell in cells)]:
            yield _draw(table, cells, [name for name in table.axes if name in names], metrics)


def _draw(table: Table, cells: list[Cell], names: list[str], metrics: list[str]) -> Drawing:
    plot = table.sweep.plot
    values = {name: list(dict.fromkeys(hashable(cell[name]) for cell in cells)) for name in names}
    numeric = {name: all(map(is_number, values[name])) for name in names}
    varied = [name for name in names if len(values[name]) > 1]
    best = max(
        varied or names or ["scheme"], key=lambda n: (numeric.get(n), len(values.get(n, ())))
    )
    x = plot.x if plot.x in names else best
    # Settings that only some points have describe rooms, and share one axis.
    partial = [name for name in varied if None in values[name]]
    along = partial if x in partial else [x]
    others = [name for name in varied if name not in along]
    categories = [] if numeric.get(x) else list(by_settings(cells, along))
    ticks = [
        fill(values_label(along, key) if len(along) > 1 else short(shown(key[0])), TICK_CHARACTERS)
        for key in categories
    ]
    series = by_settings(cells, others)
    width = LEGEND_CHARACTERS * min(len(metrics), 2)
    labels = {key: fill(values_label(others, key), width) for key in list(series)[:MAX_SERIES]}
    quantity = Quantity.of(x, values.get(x, ())) if len(along) == 1 else Quantity("", "")

    columns = min(max(width // (max(map(len, labels.values())) + KEY_CHARACTERS), 1), 6)
    across = 2 if len(metrics) == 4 else 3
    lines = sum(1 + label.count("\n") for label in labels.values()) if others else 0
    height_in = 2.5 + 0.17 * -(-lines // columns) / -(-len(metrics) // across)
    height_in += 0.04 * min(max(map(len, ticks), default=0), TICK_CHARACTERS)
    drawing = Drawing(len(metrics), across, height_in)
    pens = {key: nth_pen(index) for index, key in enumerate(labels)}
    if others == ["scheme"]:
        pens = {(name,): pen for name, pen in scheme_pens(name for (name,) in labels).items()}
    for panel, metric in zip(drawing.panels, metrics, strict=True):
        for index, (settings, label) in enumerate(labels.items()):
            aside = CATEGORY_SPREAD * ((index + 0.5) / len(labels) - 0.5)
            points = {
                categories.index(tuple(hashable(cell[name]) for name in along)) + aside
                if categories
                else quantity.scaled(cell[x]): found
                for cell in series[settings]
                if (found := cell.estimate(metric)) and (found.mean or metric != "frame_loss")
            }
            panel.points(label, sorted(points.items()), pens[settings], joined=not categories)
        if categories:
            panel.axes.set_xticks(
                range(len(ticks)), ticks, rotation=45, ha="right", rotation_mode="anchor"
            )
            panel.axes.set_xlim(-0.5, len(ticks) - 0.5)
        else:
            scale_x(panel, list(map(quantity.scaled, values[x])), plot.log_x)
        positive = any(sample > 0 for cell in cells for sample in cell.samples(metric))
        if positive and (plot.log_y or metric == "frame_loss"):
            panel.axes.set_yscale("log")
        elif positive and metric in FROM_ZERO:
            panel.axes.set_ylim(0, 1.03 * panel.axes.get_ylim()[1])
        gains = {column: gain_label(name) for name, column in baselines(table).items()}
        panel.label(quantity.label, (METRICS | gains)[metric])
    if others:
        drawing.legend([(labels[key], pen) for key, pen in pens.items()], columns)

    sentences = []
    if any(cell["kind"] == "model" for cell in cells):
        sentences.append('Points of kind "model" are computed from a rate model, not measured.')
    if "frame_loss" in metrics:
        sentences.append("Points that lost no frame are only in the table.")
    if len(series) > MAX_SERIES:
        sentences.append(f"Only the first {MAX_SERIES} of {len(series)} curves are drawn.")
    drawing.caption = " ".join(sentences)
    return drawing
