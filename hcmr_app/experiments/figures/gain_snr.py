"""Goodput and gains against SNR, with a column for each room and power limit."""

from typing import NamedTuple

from hcmr_app.experiments.figures.drawing import (
    GUIDE,
    LIMIT_PEN,
    Drawing,
    Panel,
    Pen,
    scheme_keys,
    scheme_pens,
)
from hcmr_app.experiments.figures.labels import value_label
from hcmr_app.experiments.figures.select import (
    GOODPUT,
    baselines,
    by_scheme,
    cells_with,
    curve,
    gain_limit,
    grouped,
)
from hcmr_app.experiments.metrics import METRICS
from hcmr_app.experiments.table import Cell, Table

NOTABLE = 0.05  # of the delivered bytes


class Column(NamedTuple):
    preset: str
    total_power: bool
    uncapped_model: bool

    @classmethod
    def of(cls, cell: Cell) -> Column:
        uncapped = cell["kind"] == "model" and not cell["capped"]
        return cls(cell["preset"] or "indoor", cell["link.power"] == "total", uncapped)

    def __str__(self) -> str:
        if self.uncapped_model:
            return f"{self.preset}, uncapped model"
        return f"{self.preset}, equal total power" if self.total_power else self.preset


def draw(table: Table) -> Drawing:
    runs = cells_with(table, GOODPUT)
    models = [cell for cell in table.cells if cell["kind"] == "model"]
    columns = grouped([*runs, *models], Column.of)
    pens, over = scheme_pens(by_scheme([*runs, *models])), baselines(table)
    limit = gain_limit(table, runs)
    across, down = len(columns), 1 + len(over)
    drawing = Drawing(across * down, across, height_in=2.0, sharex=True, sharey="row")
    for place, (column, cells) in enumerate(columns.items()):
        goodput, *gains = drawing.panels[place::across]
        for scheme, own in by_scheme(cell for cell in cells if cell.samples(GOODPUT)).items():
            goodput.points(scheme, curve(own, "snr", GOODPUT), pens[scheme], joined=True)
        goodput.label("", METRICS[GOODPUT], str(column))
        if column.uncapped_model:
            goodput.axes.text(0.5, 0.5, "no runs", transform=goodput.axes.transAxes, ha="center")
        for panel, name in zip(gains, over, strict=True):
            _draw_gains(panel, [cell for cell in cells if cell["scheme"] != name], over[name], pens)
            x_label = "SNR (dB)" if panel is gains[-1] else ""
            panel.label(x_label, f"Gain over {value_label('scheme', name)}")
        snrs_db = [cell["snr"] for cell in cells]
        gains[0].line("ratio of loads", [(min(snrs_db), limit), (max(snrs_db), limit)], LIMIT_PEN)
    for panel in drawing.panels[::across]:
        panel.axes.set_ylim(bottom=0)
    drawing.legend([*scheme_keys(pens), ("ratio of loads", LIMIT_PEN)], 6 if across > 1 else 3)
    drawing.caption = _caption(list(columns), bool(models)) + _fall_backs(runs, over)
    return drawing


def _draw_gains(panel: Panel, cells: list[Cell], metric: str, pens: dict[str, Pen]) -> None:
    kinds = grouped(cells, lambda cell: cell["kind"])
    for kind, own in kinds.items():
        for scheme, points in by_scheme(own).items():
            ratios = curve(points, "snr", metric)
            if kind == "run":
                panel.points(scheme, ratios, pens[scheme], joined="model" not in kinds)
            else:
                panel.line(scheme, [(x, found.mean) for x, found in ratios], pens[scheme], "model")
    panel.axes.axhline(1, color=GUIDE, linewidth=0.6)


def _fall_backs(runs: list[Cell], over: dict[str, str]) -> str:
    """Name the SNRs at which a scheme's gain is partly the general scheduler's."""
    notable = (
        cell
        for cell in runs
        if cell["scheme"] not in over
        and sum(cell.samples("rescheduled_bytes")) > NOTABLE * sum(cell.samples("delivered_bytes"))
    )
    places = [
        f"{scheme} at {', '.join(f'{snr:g}' for snr in sorted({cell['snr'] for cell in cells}))} dB"
        for scheme, cells in by_scheme(notable).items()
    ]
    if not places:
        return ""
    return (
        " Bytes whose slots have no workable rate go to the general scheduler, which can raise the"
        f" gain. In some column, over {NOTABLE:.0%} of them did for {'; '.join(places)}."
    )


def _caption(columns: list[Column], modelled: bool) -> str:
    sentences = ["Markers are runs, with all overhead counted. Gains are ratios of airtimes."]
    if any(column.total_power for column in columns):
        sentences.append("At equal total power, a slot's senders share the power of one node.")
    if modelled:
        sentences.append(
            "Lines that do not join markers are a rate model on the same channels, with no "
            "overhead and perfect channel knowledge."
        )
    if any(column.uncapped_model for column in columns):
        sentences.append("The uncapped model may exceed the top MCS, and holds no measurement.")
    return " ".join(sentences)
