"""Each scheme's goodput in each room, beside its gains over both baselines."""

from textwrap import fill
from typing import Any

from matplotlib.ticker import MaxNLocator

from hcmr_app.experiments.figures.drawing import GUIDE, PENS, Drawing, Panel
from hcmr_app.experiments.figures.labels import value_label, values_label
from hcmr_app.experiments.figures.select import (
    GOODPUT,
    baselines,
    by_scheme,
    by_settings,
    cells_with,
    where_coding_loses,
)
from hcmr_app.experiments.metrics import METRICS
from hcmr_app.experiments.table import Cell, Table

BARS_SHARE = 0.6  # of a panel's width; the gains stand in the rest
GAIN_COLUMNS = (0.78, 0.97)


def draw(table: Table) -> Drawing:
    cells = cells_with(table, GOODPUT)
    axes = [name for name in table.axes if name != "scheme"]
    rooms = by_settings(cells, axes)
    names, over = list(by_scheme(cells)), baselines(table)
    drawing = Drawing(len(rooms), height_in=1.05 + 0.24 * len(names), sharex=True, sharey=True)
    drawing.summary = [["room", "scheme", "bits a sample", *(f"gain over {name}" for name in over)]]
    places = {}
    for panel, (values, runs) in zip(drawing.panels, rooms.items(), strict=True):
        room = values_label(axes, values) if axes else runs[0]["preset"] or "indoor"
        schemes = {cell["scheme"]: cell for cell in runs}
        rows = _draw_room(panel, schemes, names, over)
        drawing.summary += [[room, *row] for row in rows]
        panel.label(METRICS[GOODPUT], "", fill(room, 32))
        places[room] = runs
    reach = max(row["ci_high"] or row["y"] for row in drawing.rows if row["series"] in names)
    first = drawing.panels[0].axes
    first.set_yticks(range(len(names)), [value_label("scheme", name) for name in names])
    first.set(xlim=(0, reach / BARS_SHARE), ylim=(len(names) - 0.5, -1.6))
    ticks = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(0, reach)
    first.set_xticks([tick for tick in ticks if tick <= 1.05 * reach])
    drawing.caption = (
        "Goodput is delivered bits over all the samples in the airtime. Baselines are grey, and "
        "losses to them are bold."
    )
    drawing.verdict = where_coding_loses(table, places)
    return drawing


def _draw_room(
    panel: Panel, schemes: dict[str, Cell], names: list[str], over: dict[str, str]
) -> list[list[str]]:
    """Give the rows that were drawn, as text."""
    axes, rows = panel.axes, []
    beside: dict[str, Any] = {
        "transform": axes.get_yaxis_transform(),
        "ha": "right",
        "va": "center",
        "size": 8,
    }
    axes.grid(False)
    for column, name in zip(GAIN_COLUMNS, over, strict=False):
        axes.text(column, -1, f"over\n{value_label('scheme', name)}", color=GUIDE, **beside)
    for place, scheme in enumerate(names):
        if scheme not in schemes or not (found := schemes[scheme].estimate(GOODPUT)):
            continue
        panel.bar(scheme, place, found, GUIDE if scheme in over else PENS[1].color)
        rows.append([value_label("scheme", scheme), f"{found.mean:.1f}"])
        for column, name in zip(GAIN_COLUMNS, over, strict=False):
            ratio = schemes[scheme].estimate(over[name])
            rows[-1].append(f"{ratio.mean:.2f}" if ratio else "")
            if ratio and name != scheme:
                panel.keep(f"gain of {scheme} over {name}", "measured", scheme, ratio)
                loses = scheme not in over and round(ratio.mean, 2) < 1
                stress: Any = {"color": PENS[2].color, "weight": "bold"} if loses else {}
                axes.text(column, place, f"{ratio.mean:.2f}×", **beside | stress)
    return rows
