"""Chunks and slots against the number of nodes."""

from hcmr_app.experiments.figures.drawing import Drawing, Pen, scheme_keys, scheme_pens
from hcmr_app.experiments.figures.labels import value_label
from hcmr_app.experiments.figures.select import along, by_scheme, cells_with, cluster_of, curve
from hcmr_app.experiments.table import Cell, Table
from hcmr_app.planning.placement import outline


def draw(table: Table) -> Drawing:
    schemes = by_scheme(cells_with(table, "slot_count"))
    clusters = {
        nodes: cluster_of(cell) for runs in schemes.values() for nodes, cell in along(runs, _nodes)
    }
    pens = scheme_pens(schemes)
    keys = scheme_keys(pens)
    drawing = Drawing(2, height_in=2.5)
    chunks, slots = drawing.panels
    for scheme, runs in schemes.items():
        pen = pens[scheme]
        plans = {nodes: outline(scheme, clusters[nodes]) for nodes in sorted(clusters)}
        chunks.line(scheme, [(k, float(plan.chunk_count)) for k, plan in plans.items()], pen)
        slots.line(scheme, [(k, float(plan.slot_count)) for k, plan in plans.items()], pen)
        if not any(plan.outline.sub_phase_slots for plan in plans.values()):  # cut to fit values
            values = [(k, len(plan.even_schedule.values)) for k, plan in plans.items()]
            keys.append(
                (
                    f"{value_label('scheme', scheme)}, a slot for each value",
                    Pen(pen.color, dashes=":"),
                )
            )
            slots.line(keys[-1][0], values, keys[-1][1])
        chunks.points(scheme, curve(runs, _nodes, "chunk_count"), pen)
        slots.points(scheme, curve(runs, _nodes, "slot_count"), pen)
    for panel, name in ((chunks, "Chunks"), (slots, "Slots")):
        panel.axes.set_yscale("log")
        panel.axes.set_xticks(sorted(clusters))
        panel.label("Nodes $K$", f"{name} (count)", f"{name} of one job")
    drawing.legend(keys)
    drawing.caption = (
        "Lines are plans for even values. Markers are runs on real values, which are uneven, so a "
        "scheme that packs them cuts a slot at the end of nearly every one. A line with no markers "
        "is a schedule that was counted, not run."
    )
    return drawing


def _nodes(cell: Cell) -> float:
    return cluster_of(cell).nodes
