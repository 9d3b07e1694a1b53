"""Load against γ2/γ1, with the paper's two remarks."""

from fractions import Fraction

from matplotlib.patches import Patch
from matplotlib.ticker import NullFormatter

from hcmr_app.experiments.figures.drawing import (
    SHADE,
    Drawing,
    Panel,
    Pen,
    Unfit,
    scheme_keys,
    scheme_pens,
)
from hcmr_app.experiments.figures.select import by_scheme, cells_with, cluster_of, curve, grouped
from hcmr_app.experiments.table import Cell, Table
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import compare

STEPS = 96
EQUAL_NODES = Pen("0.72", width=3.5)
ISOLATED = Pen("0.3", dashes=(0, (8, 2.5)))
MARKER_SIZES = (2.5, 7.5)  # of the last schemes, whose loads are often equal, so that they nest

type Groups = tuple[int, Fraction, int]  # K1, γ1 and K2


def draw(table: Table) -> Drawing:
    clusters = grouped(cells_with(table, "measured_load"), _groups)
    pens = scheme_pens(by_scheme(cell for cells in clusters.values() for cell in cells))
    for scheme, size in zip(reversed(pens), MARKER_SIZES, strict=False):
        pens[scheme] = pens[scheme]._replace(size=size)
    drawing = Drawing(len(clusters), 2, height_in=3.2, sharey=True)
    for panel, (groups, cells) in zip(drawing.panels, clusters.items(), strict=True):
        _draw_cluster(panel, groups, cells, pens)
    least = min((row["y"] for row in drawing.rows if row["y"] > 0), default=0.1)
    drawing.panels[0].axes.set_ylim(0.85 * least, 1.1)
    drawing.legend(
        [
            *scheme_keys(pens),
            ("equal nodes (Remark 1)", EQUAL_NODES),
            ("isolated groups (Remark 2)", ISOLATED),
            ("$K_2 < t$", Patch(facecolor=SHADE, edgecolor="0.6", linewidth=0.4)),
        ],
        columns=6 if len(clusters) > 1 else 2,
    )
    drawing.caption = (
        "Lines are planned loads, with memory sharing between whole redundancies. Markers are "
        "runs on the wired link: the time in slots, padding included and control left out, over "
        "T_shuf. Remark 1's line is (K−t)/(Kt), the load of K equal nodes with the same t. cmr "
        "has that load, but only by making weak nodes map as much as strong ones."
    )
    return drawing


def _draw_cluster(panel: Panel, groups: Groups, cells: list[Cell], pens: dict[str, Pen]) -> None:
    k1, gamma1, k2 = groups
    ratios = [Fraction(step, STEPS) for step in range(STEPS + 1)]
    clusters = {
        float(ratio): Cluster.of_groups(k1, gamma1, k2, ratio * gamma1)
        for ratio in ratios
        if (k1 + ratio * k2) * gamma1 >= 1
    }
    nodes = k1 + k2
    equal = [(x, float((nodes / c.redundancy - 1) / nodes)) for x, c in clusters.items()]
    panel.line("equal nodes (Remark 1)", equal, EQUAL_NODES)
    isolated = [(x, float(compare(c)["isolated"].load)) for x, c in clusters.items() if x]
    panel.line("isolated groups (Remark 2)", isolated, ISOLATED)
    for scheme, runs in by_scheme(cells).items():
        planned = [(x, float(outline(scheme, c).load)) for x, c in clusters.items()]
        panel.line(scheme, planned, pens[scheme])
        panel.points(scheme, curve(runs, _ratio, "measured_load"), pens[scheme])

    edge = float((k2 - k1 * gamma1) / (k2 * gamma1))  # where t reaches K2
    if edge < 1:
        panel.axes.axvspan(max(edge, 0), 1, color=SHADE, linewidth=0, zorder=0)
    panel.axes.set_yscale("log")
    ticks = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1]
    panel.axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    panel.axes.yaxis.set_minor_formatter(NullFormatter())
    title = rf"$K_1 = {k1}$, $\gamma_1 = {gamma1}$, $K_2 = {k2}$"
    panel.label(r"Speed ratio $\gamma_2/\gamma_1$", r"Load (fraction of $T_\mathrm{shuf}$)", title)


def _groups(cell: Cell) -> Groups:
    cluster = cluster_of(cell)
    if cell["speeds"] or not cluster.weak:
        raise Unfit("it needs the paper's two groups: k1, gamma1, k2 and gamma2")
    return cluster.nodes - len(cluster.weak), cluster.shares[0], len(cluster.weak)


def _ratio(cell: Cell) -> float:
    return float(cluster_of(cell).speeds[-1])
