"""Total time against redundancy, and the best choice by the paper's model."""

from fractions import Fraction
from statistics import median

from hcmr_app.experiments.figures.drawing import (
    GUIDE,
    Drawing,
    Pen,
    Unfit,
    scheme_keys,
    scheme_pens,
)
from hcmr_app.experiments.figures.select import by_scheme, cells_with, cluster_of, curve
from hcmr_app.experiments.table import Cell, Table
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import Costs, Estimate, best_cluster, estimate

STEPS_A_UNIT = 20
CHOICE = Pen("black", "*", "none", 7)


def draw(table: Table) -> Drawing:
    cells = cells_with(table, "total_time_s")
    if len({repr(cell["speeds"]) for cell in cells}) > 1 or not cells[0]["speeds"]:
        raise Unfit("it needs one list of speeds, and a grid over redundancy")
    cluster, costs = cluster_of(cells[0]), _costs(cells, table.sweep.baseline)
    redundancies = [cluster_of(cell).redundancy for cell in cells]
    low, high = (round(STEPS_A_UNIT * end(redundancies)) for end in (min, max))
    steps = [Fraction(step, STEPS_A_UNIT) for step in range(low, high + 1)]

    drawing = Drawing(height_in=3.1)
    (panel,) = drawing.panels
    schemes = by_scheme(cells)
    pens = scheme_pens(schemes)
    choices: dict[float, dict[str, float]] = {}  # each chosen t, and its schemes' times
    for scheme, runs in schemes.items():
        pen = pens[scheme]
        clusters = (Cluster.of_speeds(cluster.speeds, t) for t in steps)
        model = [(float(c.redundancy), _planned(scheme, c).total_s(costs)) for c in clusters]
        panel.line(scheme, model, pen)
        panel.points(scheme, curve(runs, "redundancy", "total_time_s"), pen)
        best = best_cluster(scheme, cluster, costs)
        t, total_s = float(best.redundancy), _planned(scheme, best).total_s(costs)
        panel.keep(f"planner's choice for {scheme}", "theory", t, total_s)
        choices.setdefault(t, {})[scheme] = total_s
    for t, totals_s in choices.items():
        panel.axes.plot([t, t], [0, min(totals_s.values())], color=GUIDE, linewidth=0.6)
        panel.axes.plot(
            t, 0, "*", color=CHOICE.color, markersize=CHOICE.size, mfc="none", clip_on=False
        )
        names = "\n".join(totals_s)
        panel.axes.annotate(names, (t, 0), (4, 5), textcoords="offset points", fontsize=8)
    chosen = "; ".join(f"t = {t:.3g} for {', '.join(names)}" for t, names in choices.items())
    panel.label("Redundancy $t$ (times that a record is mapped)", "Total time (s)")
    panel.axes.set_ylim(bottom=0)
    drawing.legend([*scheme_keys(pens), ("the model's best", CHOICE)], 3)
    drawing.caption = (
        "Markers are runs: the slowest node's measured map time at its declared speed, plus "
        "planning, airtime and reduce time. Lines are the paper's model, with no overhead, and "
        f"costs measured in the runs of {table.sweep.baseline}: T_map {costs.map_s:.3g} s, T_shuf "
        f"{costs.shuffle_s:.3g} s and reduce {costs.reduce_s:.3g} s. It chooses "
        f"{chosen}."
    )
    return drawing


def _planned(scheme: str, cluster: Cluster) -> Estimate:
    return estimate(scheme, outline(scheme, cluster), cluster)


def _costs(cells: list[Cell], baseline: str) -> Costs:
    """Take the medians of what the baseline's runs imply."""
    implied = []
    for cell in by_scheme(cells).get(baseline, ()):
        planned = _planned(baseline, cluster_of(cell))
        implied += [
            (
                run["map_time_s"] / planned.map_factor,
                run["payload_s"] / planned.load,
                run["reduce_time_s"],
            )
            for run in cell.runs.values()
            if planned.load
        ]
    if not implied:
        raise Unfit(f"it takes its costs from runs of {baseline} that send something")
    return Costs(*map(median, zip(*implied, strict=True)))
