"""Goodput against one setting at a time, with a panel for each grid."""

from operator import itemgetter

from hcmr_app.experiments.figures.curves import scale_x
from hcmr_app.experiments.figures.drawing import Drawing, Unfit, scheme_keys, scheme_pens
from hcmr_app.experiments.figures.labels import Quantity, value_label
from hcmr_app.experiments.figures.select import (
    GOODPUT,
    by_scheme,
    cells_with,
    curve,
    grouped,
    where_coding_loses,
)
from hcmr_app.experiments.metrics import METRICS
from hcmr_app.experiments.table import Cell, Table


def draw(table: Table) -> Drawing:
    cells = cells_with(table, GOODPUT)
    grids, pens = grouped(cells, lambda cell: cell.case.grid), scheme_pens(by_scheme(cells))
    drawing = Drawing(len(grids), 4, height_in=2.7, sharey=True)
    places: dict[str, list[Cell]] = {}
    for panel, (grid, runs) in zip(drawing.panels, grids.items(), strict=True):
        varied = [axis for axis in table.sweep.axes[grid - 1] if axis != "scheme"]
        if len(varied) != 1:
            raise Unfit("each grid must vary the scheme and one other setting")
        (setting,) = varied
        x = Quantity.of(setting, [cell[setting] for cell in runs])
        for scheme, own in by_scheme(runs).items():
            points = [(x.scaled(place), found) for place, found in curve(own, setting, GOODPUT)]
            panel.points(scheme, points, pens[scheme], joined=True)
        scale_x(panel, [x.scaled(cell[setting]) for cell in runs])
        panel.label(x.label, METRICS[GOODPUT], x.name)
        for value, own in grouped(runs, itemgetter(setting)).items():
            places[value_label(setting, value)] = own
    drawing.panels[0].axes.set_ylim(bottom=0)
    drawing.legend(scheme_keys(pens), None if len(grids) > 1 else 3)
    drawing.caption = "Each panel changes one setting, for the baselines as for the others."
    drawing.verdict = where_coding_loses(table, places)
    return drawing
