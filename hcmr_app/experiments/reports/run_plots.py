"""Pictures of a run. Each gives None if there is nothing to show."""

from typing import Any

import numpy as np

from hcmr_app.experiments.figures.drawing import Drawing, nth_pen
from hcmr_app.storage.report import Report
from phy.arrays import Floats

KINDS = {
    "plain": "alone in its slot",
    "cancelled": "beside a known stream",
    "nulled": "beside nulled streams",
}
MAX_CLOCKS = 12


def constellations(report: Report) -> Drawing | None:
    found = sorted(
        report["measurements"].get("constellations") or (),
        key=lambda one: list(KINDS).index(one["kind"]),
    )
    shown = [
        (one, stage)
        for one in found
        for stage in (("after",) if one["kind"] == "plain" else ("before", "after"))
        if one["kind"] != "plain" or len(found) == 1
    ]
    if not shown:
        return None
    drawing = Drawing("constellations", len(shown), 4, height_in=2.15 if len(shown) > 2 else 3.2)
    for panel, (one, stage) in zip(drawing.panels, shown, strict=True):
        panel.constellation(np.array(one[stage], float).reshape(-1, 2) @ [1, 1j])
        when = "" if one["kind"] == "plain" else f", {stage}"
        panel.label("In phase", "Quadrature", f"Node {int(one['listener'])}{when}")
    bursts = {id(one): one for one, _ in shown}.values()
    drawing.caption = (
        "Equalised symbols before and after known streams are subtracted. "
        + " ".join(
            f"{'In the next pair, node' if later else 'Node'} {one['listener']} receives "
            f"{one['mcs']} {KINDS[one['kind']]}."
            for later, one in enumerate(bursts)
        )
    )
    return drawing


def depths(report: Report) -> Drawing | None:
    wanted = {
        "sinr_db": ("SINR (dB)", "Each burst's SINR"),
        "null_depth_db": ("Depth (dB)", "Nulls"),
        "cancellation_depth_db": ("Depth (dB)", "Cancellation"),
    }
    bursts = report["measurements"].get("bursts") or ()
    present = [name for name in wanted if any(burst[name] is not None for burst in bursts)]
    if not present:
        return None
    drawing = Drawing("depths", len(present))
    for panel, name in zip(drawing.panels, present, strict=True):
        pairs = [(burst["time_s"], burst[name]) for burst in bursts if burst[name] is not None]
        panel.dots(*_in_ms(pairs))
        panel.label("Time (ms)", *wanted[name])
    drawing.caption = (
        "A point is one burst at one listener. A null's depth is the power that would have arrived "
        "without it, over what leaked. Cancellation's is the known streams' power over all that "
        "remains, noise included."
    )
    return drawing


def phase_tracking(report: Report) -> Drawing | None:
    air = report["measurements"]
    clocks = (air.get("clocks") or [])[:MAX_CLOCKS]
    if not clocks:
        return None
    bursts = air.get("bursts") or ()
    between = [(b["time_s"], b["phase_error_deg"]) for b in bursts if b["phase_error_deg"]]
    drawing = Drawing("phase-tracking", 2 if between else 1)
    for index, clock in enumerate(clocks):
        pen = drawing.keys[f"node {int(clock['node'])}"] = nth_pen(index)._replace(marker="")
        drawing.panels[0].axes.plot(*_in_ms(clock["track"]), **pen.style)
    drawing.panels[0].label("Time (ms)", "Prediction error (°)", "At each beacon")
    for panel in drawing.panels[1:]:
        panel.dots(*_in_ms(between))
        panel.label("Time (ms)", "Phase error (° rms)", "Between a slot's senders")
        panel.start_y_at_zero()
    drawing.caption = f"Each follower predicts the phase of the beacons from node {air['lead']}."
    return drawing


def _in_ms(pairs: Any) -> tuple[Floats, Floats]:
    times_s, values = np.array(pairs, float).reshape(-1, 2).T
    return 1e3 * times_s, values


PLOTS = (constellations, depths, phase_tracking)
