"""The curves of any sweep: a figure for each grid, with a panel for each metric."""

from collections.abc import Iterator, Sequence
from typing import Any

from matplotlib.ticker import MaxNLocator

from hcmr_app.experiments.figures.drawing import PENS, SCHEME_PENS, Drawing, Panel, Pen, literal
from hcmr_app.experiments.figures.select import INTERVALS, grouped, is_number
from hcmr_app.experiments.metrics import FLATTERY, METRICS
from hcmr_app.experiments.table import Cell, Table, hashable, shown

MAX_SERIES = 36
MAX_FIGURES = 24
MAX_LABEL = 40  # characters
WIDE_RATIO = 20  # values that span more get a logarithmic axis

AXIS_LABELS = {
    "snr": "SNR (dB)",
    "channel.snr_db": "SNR (dB)",
    "megabytes": "Input size (MB)",
    "channel.phase_walk_deg": "Phase walk (° rms)",
    "channel.lead_time_s": "Lead time (s)",
    "channel.near_far_db": "Near-far ratio (dB)",
    "link.feedback_bits": "Bits for each of I and Q",
}


def axis_label(setting: str) -> str:
    """Other settings' names end in their units."""
    return AXIS_LABELS.get(setting, literal(setting))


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
    labels = {settings: _series_label(others, settings) for settings in list(series)[:MAX_SERIES]}

    columns = 2 if len(metrics) > 1 and max(map(len, labels.values())) < MAX_LABEL else 1
    columns *= 2 if max(map(len, labels.values())) < MAX_LABEL // 2 else 1
    legend_in = 0.17 * -(-len(labels) // columns) if others else 0
    drawing = Drawing(len(metrics), 2, height_in=2.5 + legend_in / -(-len(metrics) // 2))
    pens = {key: _pen(index, others, key) for index, key in enumerate(labels)}
    for panel, metric in zip(drawing.panels, metrics, strict=True):
        for settings, label in labels.items():
            points = {
                categories.index(hashable(cell[x])) if categories else cell[x]: found
                for cell in series[settings]
                if (found := cell.estimate(metric)) and (found.mean or metric != "frame_loss")
            }
            panel.points(label, sorted(points.items()), pens[settings], joined=not categories)
        if categories:
            ticks = [_short(shown(value)) for value in categories]
            panel.axes.set_xticks(range(len(ticks)), ticks, rotation=30, ha="right")
            panel.axes.set_xlim(-0.5, len(ticks) - 0.5)
        else:
            scale_x(panel, values[x], plot.log_x)
        positive = any(sample > 0 for cell in cells for sample in cell.samples(metric))
        if positive and (plot.log_y or metric == "frame_loss"):
            panel.axes.set_yscale("log")
        gain = f"Gain over {table.sweep.baseline} (airtime ratio)"
        panel.label(axis_label(x), gain if metric == "gain" else METRICS[metric])
    if others:
        drawing.legend([(labels[key], pen) for key, pen in pens.items()], columns)

    sentences = [INTERVALS] if len(table.sweep.seeds) > 1 else []
    sentences += [FLATTERY] if "gain" in metrics else []
    if any(cell["kind"] == "model" for cell in cells):
        sentences.append('Points of kind "model" are computed from a rate model, not measured.')
    if "frame_loss" in metrics:
        sentences.append("Points that lost no frame are only in the table.")
    if len(series) > MAX_SERIES:
        sentences.append(f"Only the first {MAX_SERIES} of {len(series)} curves are drawn.")
    drawing.caption = " ".join(sentences)
    return drawing


def _pen(index: int, names: list[str], values: tuple[Any, ...]) -> Pen:
    if names == ["scheme"]:
        return SCHEME_PENS[values[0]]
    turn, place = divmod(index, len(PENS))
    return PENS[place]._replace(marker=PENS[(place + turn) % len(PENS)].marker)


def _series_label(names: list[str], values: tuple[Any, ...]) -> str:
    return ", ".join(
        value if name == "scheme" else _short(f"{name} = {shown(value) or 'none'}")
        for name, value in zip(names, values, strict=True)
    )


def _short(text: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    half = MAX_LABEL // 2
    return literal(text if len(text) <= MAX_LABEL else f"{text[:half]}…{text[-half:]}")
