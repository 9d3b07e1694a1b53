"""Gain against one impairment at a time, a panel for each grid."""

from operator import itemgetter

from hcmr_app.experiments.figures.curves import axis_label, scale_x
from hcmr_app.experiments.figures.drawing import LIMIT_PEN, SCHEME_PENS, Drawing, Unfit
from hcmr_app.experiments.figures.select import (
    INTERVALS,
    by_scheme,
    cells_with,
    curve,
    gain_limit,
    grouped,
)
from hcmr_app.experiments.metrics import FLATTERY
from hcmr_app.experiments.table import Table

TITLES = {
    "channel.phase_walk_deg": "Phase noise",
    "channel.lead_time_s": "Lead time",
    "link.feedback_bits": "Feedback",
    "channel.near_far_db": "Near-far ratio",
}


def draw(table: Table) -> Drawing:
    name = table.sweep.baseline
    cells = cells_with(table, "gain")
    grids = grouped(cells, lambda cell: cell.case.grid)
    drawing = Drawing(len(grids), 4, height_in=2.7, sharey=True)
    for panel, (grid, runs) in zip(drawing.panels, grids.items(), strict=True):
        varied = [axis for axis in table.sweep.axes[grid - 1] if axis != "scheme"]
        if len(varied) != 1:
            raise Unfit("each grid must vary the scheme and one other setting")
        (x,) = varied
        for scheme, points in by_scheme(runs, but=name).items():
            panel.points(scheme, curve(points, x, "gain"), SCHEME_PENS[scheme], joined=True)
        places = grouped(runs, itemgetter(x))
        limits = [(place, gain_limit(table, places[place])) for place in sorted(places)]
        panel.line("ratio of loads", limits, LIMIT_PEN)
        scale_x(panel, list(places))
        panel.label(axis_label(x), f"Gain over {name} (airtime ratio)", TITLES.get(x, x))
    drawing.panels[0].axes.set_ylim(bottom=0)
    pens = [(scheme, SCHEME_PENS[scheme]) for scheme in by_scheme(cells, but=name)]
    drawing.legend([*pens, ("ratio of loads", LIMIT_PEN)])
    drawing.caption = (
        "Markers are runs, and the baseline has the same impairment. The ratio of loads is the "
        "paper's gain. A phase walk is each node's, over channel.phase_walk_interval_s, which is "
        f"1 ms in indoor. {FLATTERY} {INTERVALS}"
    )
    return drawing
