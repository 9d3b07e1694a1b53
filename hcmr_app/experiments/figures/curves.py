"""Drawing a sweep: a panel for each chart and metric."""

from collections.abc import Iterator
from itertools import islice
from textwrap import fill

from matplotlib.ticker import MaxNLocator

from hcmr_app.experiments.estimates import Estimate, estimate
from hcmr_app.experiments.figures import theory
from hcmr_app.experiments.figures.charts import Chart, charts
from hcmr_app.experiments.figures.drawing import Drawing, Panel, Source
from hcmr_app.experiments.figures.labels import Named, Quantity, label_of
from hcmr_app.experiments.figures.style import GUIDE, Pen, pens_for
from hcmr_app.experiments.metrics import ERROR_RATES, GAINS, METRICS
from hcmr_app.experiments.spec import CLOCK
from hcmr_app.experiments.table import Cell, Table

MAX_CHARTS = 24
MAX_CURVES = 36
MAX_BARS = 72
TICK_CHARACTERS = 22
FROM_ZERO = ("bits_per_sample", "airtime_s", "total_time_s", *GAINS)  # are read as ratios
WIDE_RATIO = 20  # values that span more get a logarithmic axis


def draw_all(table: Table) -> Iterator[Drawing]:
    """Give a figure that the sweep names as one drawing, and otherwise each panel on its own."""
    found = list(islice(charts(table), MAX_CHARTS))
    numbered = [
        (_comparable(chart, metric), metric, f"-{number}" if len(found) > 1 else "")
        for metric in table.plotted
        for number, chart in enumerate(found, 1)
        if any(cell.samples(metric) for cell in chart.cells)
    ]
    panels = [(chart, metric) for chart, metric, _ in numbered]
    if table.sweep.figure and panels:
        columns = min(len(found), 4) if len(found) > 1 else 3
        yield _draw(table, table.sweep.figure, panels, columns)
        return
    for chart, metric, number in numbered:
        yield _draw(table, metric + number, [(chart, metric)], 1)


def _comparable(chart: Chart, metric: str) -> Chart:
    """The model's airtime is for a size of its own, so it is not set beside that of runs."""
    if metric != "airtime_s" or all(cell["kind"] != "run" for cell in chart.cells):
        return chart
    runs = {name: [c for c in own if c["kind"] == "run"] for name, own in chart.curves.items()}
    return chart._replace(curves=runs)


def _draw(table: Table, name: str, panels: list[tuple[Chart, str]], columns: int) -> Drawing:
    plot = table.sweep.plot
    curves = list(dict.fromkeys(curve for chart, _ in panels for curve in chart.curves))
    pens = pens_for(curves[:MAX_CURVES])
    bars = max(len(chart.categories) * min(len(chart.curves), MAX_CURVES) for chart, _ in panels)
    drawing = Drawing(name, len(panels), columns, 0.85 + 0.2 * min(bars, MAX_BARS) if bars else 2.1)
    if curves != [()]:
        drawing.keys = {label_of(curve, plot.labels): pen for curve, pen in pens.items()}
    if len(curves) > MAX_CURVES:
        drawing.say(f"Only the first {MAX_CURVES} of {len(curves)} curves are drawn.")
    labels = METRICS | {
        metric: METRICS[metric].format(label_of((("scheme", scheme),), plot.labels))
        for metric, scheme in table.baselines.items()
    }
    labels |= dict(zip(table.plotted, plot.y_label, strict=False))
    firsts: dict[str, Panel] = {}
    for panel, (chart, metric) in zip(drawing.panels, panels, strict=True):
        if chart.categories:
            panel.turn()
        panel.share_y(firsts.setdefault(metric, panel))
        positive = any(sample > 0 for cell in chart.cells for sample in cell.samples(metric))
        if (metric in ERROR_RATES and not chart.categories) or (plot.log_y and positive):
            panel.use_log_y()
        own = {curve: pens[curve] for curve in chart.curves if curve in pens}
        draw = _bars if chart.categories else _progress if chart.x == CLOCK else _lines
        x_label = draw(panel, chart, metric, own, table)
        title = chart.title and label_of(chart.title, plot.labels)
        y_label = labels.get(metric, metric.removeprefix("job."))
        panel.label(x_label if plot.x_label is None else plot.x_label, y_label, title or "")
        if metric in GAINS:
            panel.mark_level(1)
        if any(row["source"] == "model" for own, row in drawing.rows if own is panel):
            drawing.keys["no markers: rate model"] = Pen(GUIDE)
            drawing.say(
                "The rate model has no overhead and perfect knowledge, and is no measurement."
            )
    for metric, panel in firsts.items():
        if metric in FROM_ZERO:
            panel.start_y_at_zero()
    return drawing


def _lines(panel: Panel, chart: Chart, metric: str, pens: dict[Named, Pen], table: Table) -> str:
    plot, given = table.sweep.plot, {cell[chart.x] for cell in chart.cells} - {None}
    x = Quantity.of(chart.x, given)
    places = sorted(map(x.scaled, given))
    ends = [places[0], places[-1]]

    def placed(cells: list[Cell], kinds: tuple[str, ...]) -> list[tuple[float, Cell]]:
        """A case that lacks the setting is level, from end to end."""
        found = {
            place: cell
            for cell in sorted(cells, key=lambda cell: cell[chart.x] is not None)
            if cell["kind"] in kinds and cell.samples(metric)
            for place in (ends if cell[chart.x] is None else [x.scaled(cell[chart.x])])
        }
        return sorted(found.items())

    curves = []
    for curve, pen in pens.items():
        name, cells = label_of(curve), chart.curves[curve]
        runs, models = placed(cells, ("run", "link")), placed(cells, ("model",))
        panel.line(name, [(at, cell.mean(metric)) for at, cell in models], pen, "model")
        if plot.theory and runs:
            theory.beside(panel, name, pen, metric, runs, chart)
        points = [(at, found) for at, cell in runs if (found := cell.estimate(metric))]
        curves.append((name, points, pen._replace(dashes="none") if models else pen))
    panel.points(curves)
    wide = places[-1] > WIDE_RATIO * places[0] and not x.unit.startswith("dB")
    if places[0] > 0 and (plot.log_x or wide):
        panel.axes.set_xscale("log")
        panel.axes.xaxis.set_major_formatter("{x:g}")
    elif all(isinstance(place, int) for place in places):
        panel.axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    return x.label


def _bars(panel: Panel, chart: Chart, metric: str, pens: dict[Named, Pen], table: Table) -> str:
    categories = dict(islice(chart.categories.items(), MAX_BARS // max(len(pens), 1)))
    if len(categories) < len(chart.categories):
        panel.drawing.say(f"Only the first {len(categories)} of {len(chart.categories)} are drawn.")
    for index, (curve, pen) in enumerate(pens.items()):
        for place, (category, cells) in enumerate(categories.items()):
            for cell in cells:
                if cell in chart.curves[curve] and (found := cell.estimate(metric)):
                    span = place + 0.8 * ((index + 0.5) / len(pens) - 0.5), 0.72 / len(pens)
                    source: Source = "model" if cell["kind"] == "model" else "measured"
                    panel.bar(label_of(curve), label_of(category), span, found, pen, source)
    ticks = [fill(label_of(one, table.sweep.plot.labels), TICK_CHARACTERS) for one in categories]
    panel.axes.set_yticks(range(len(ticks)), ticks, parse_math=False)
    panel.axes.set_ylim(len(ticks) - 0.5, -0.5)
    return ""


def _progress(panel: Panel, chart: Chart, metric: str, pens: dict[Named, Pen], table: Table) -> str:
    """Draw each value that the job recorded, at its mean time over the seeds."""
    for curve, pen in pens.items():
        histories = (run for cell in chart.curves[curve] for run in cell.histories(metric))
        steps: list[tuple[Estimate, ...]] = [
            tuple(map(estimate, zip(*step, strict=True))) for step in zip(*histories, strict=False)
        ]
        panel.track(label_of(curve), steps, pen)
    panel.axes.set_xlim(left=0)
    return METRICS["total_time_s"]
