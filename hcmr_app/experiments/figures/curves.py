"""The curves of any sweep: a figure for each grid, with a panel for each metric."""

from collections.abc import Iterator, Sequence

from matplotlib.ticker import MaxNLocator

from hcmr_app.experiments.figures.drawing import Drawing, Panel, nth_pen, scheme_pens
from hcmr_app.experiments.figures.labels import MAX_LABEL, Quantity, is_number, short, value_label
from hcmr_app.experiments.figures.select import baselines, grouped
from hcmr_app.experiments.metrics import METRICS
from hcmr_app.experiments.table import Cell, Table, hashable, shown

MAX_SERIES = 36
MAX_FIGURES = 24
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
    categories = None if numeric.get(x) else values.get(x, [cells[0][x]])
    others = [name for name in varied if name != x]
    series = grouped(cells, lambda cell: tuple(hashable(cell[name]) for name in others))
    labels = {key: ", ".join(map(value_label, others, key)) for key in list(series)[:MAX_SERIES]}
    quantity = Quantity.of(x, values.get(x, ()))

    columns = 2 if len(metrics) > 1 and max(map(len, labels.values())) < MAX_LABEL else 1
    columns *= 2 if max(map(len, labels.values())) < MAX_LABEL // 2 else 1
    across = 2 if len(metrics) == 4 else 3
    legend_in = 0.17 * -(-len(labels) // columns) if others else 0
    drawing = Drawing(len(metrics), across, height_in=2.5 + legend_in / -(-len(metrics) // across))
    pens = {key: nth_pen(index) for index, key in enumerate(labels)}
    if others == ["scheme"]:
        pens = {(name,): pen for name, pen in scheme_pens(name for (name,) in labels).items()}
    for panel, metric in zip(drawing.panels, metrics, strict=True):
        for index, (settings, label) in enumerate(labels.items()):
            aside = CATEGORY_SPREAD * ((index + 0.5) / len(labels) - 0.5)
            points = {
                categories.index(hashable(cell[x])) + aside
                if categories
                else quantity.scaled(cell[x]): found
                for cell in series[settings]
                if (found := cell.estimate(metric)) and (found.mean or metric != "frame_loss")
            }
            panel.points(label, sorted(points.items()), pens[settings], joined=not categories)
        if categories:
            ticks = [short(shown(value)) for value in categories]
            panel.axes.set_xticks(range(len(ticks)), ticks, rotation=30, ha="right")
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
