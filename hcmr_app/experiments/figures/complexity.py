"""Chunks and slots against the number of nodes."""

from hcmr_app.experiments.figures.drawing import SCHEME_PENS, Drawing, Pen
from hcmr_app.experiments.figures.select import along, by_scheme, cells_with, cluster_of, curve
from hcmr_app.experiments.table import Cell, Table
from hcmr_app.planning.placement import Placement, outline
from hcmr_app.planning.schedule import even_schedule

UNEVEN = "packed, with a slot for each value"
UNEVEN_PEN = Pen(SCHEME_PENS["packed"].color, dashes=":")


def draw(table: Table) -> Drawing:
    schemes = by_scheme(cells_with(table, "slot_count"))
    clusters = {
        nodes: cluster_of(cell) for runs in schemes.values() for nodes, cell in along(runs, _nodes)
    }
    drawing = Drawing(2, height_in=2.5)
    chunks, slots = drawing.panels
    for scheme, runs in schemes.items():
        pen = SCHEME_PENS[scheme]
        plans = {nodes: outline(scheme, clusters[nodes]) for nodes in sorted(clusters)}
        chunks.line(scheme, [(k, float(plan.chunk_count)) for k, plan in plans.items()], pen)
        slots.line(scheme, [(k, float(_slot_count(plan))) for k, plan in plans.items()], pen)
        if scheme == "packed":
            values = [(k, len(even_schedule(plan).values)) for k, plan in plans.items()]
            slots.line(UNEVEN, values, UNEVEN_PEN)
        chunks.points(scheme, curve(runs, _nodes, "chunk_count"), pen)
        slots.points(scheme, curve(runs, _nodes, "slot_count"), pen)
    for panel, name in ((chunks, "Chunks"), (slots, "Slots")):
        panel.axes.set_yscale("log")
        panel.axes.set_xticks(sorted(clusters))
        panel.label("Nodes $K$", f"{name} (count)", f"{name} of one job")
    pens = [(scheme, SCHEME_PENS[scheme]) for scheme in schemes]
    drawing.legend([*pens, (UNEVEN, UNEVEN_PEN)] if "packed" in schemes else pens)
    drawing.caption = (
        "Lines are plans for even values. Markers are runs on real values, which are uneven, so "
        "packed cuts a slot at the end of nearly every one. A line with no markers is a schedule "
        "that was counted, not run."
    )
    return drawing


def _nodes(cell: Cell) -> float:
    return cluster_of(cell).nodes


def _slot_count(placement: Placement) -> int:
    if placement.scheme.groups:
        return sum(sum(setting.slot_counts) for setting in placement.settings)
    return len(even_schedule(placement).slots)
