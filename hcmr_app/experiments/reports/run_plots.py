"""Pictures of what a run's radios measured. Each gives None if there is nothing to show."""

from typing import Any

import numpy as np

from hcmr_app.experiments.figures.drawing import PENS, Drawing, Panel

type Measurements = dict[str, Any]
KINDS = {
    "plain": "alone in its slot",
    "cancelled": "beside a known stream",
    "nulled": "beside nulled streams",
}
MAX_CLOCKS = 12


def constellations(air: Measurements) -> Drawing | None:
    found = sorted(air.get("constellations") or (), key=lambda one: list(KINDS).index(one["kind"]))
    shown = [
        (one, stage)
        for one in found
        for stage in (("after",) if one["kind"] == "plain" else ("before", "after"))
        if one["kind"] != "plain" or len(found) == 1
    ]
    if not shown:
        return None
    drawing = Drawing(len(shown), 4, height_in=2.15 if len(shown) > 2 else 3.2)
    for panel, (one, stage) in zip(drawing.panels, shown, strict=True):
        points = np.array(one[stage], float).reshape(-1, 2)
        reach = max(1.5, 1.1 * float(np.nanpercentile(np.abs(points), 98)))
        panel.axes.plot(*points.T, ".", markersize=2.2, markeredgewidth=0, color=PENS[1].color)
        panel.axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        panel.axes.grid(False)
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


def depths(air: Measurements) -> Drawing | None:
    wanted = {
        "sinr_db": ("SINR (dB)", "Each burst's SINR"),
        "null_depth_db": ("Depth (dB)", "Nulls"),
        "cancellation_depth_db": ("Depth (dB)", "Cancellation"),
    }
    bursts = air.get("bursts") or ()
    present = [name for name in wanted if any(burst[name] is not None for burst in bursts)]
    if not present:
        return None
    drawing = Drawing(len(present), height_in=2.3, sharex=True)
    for panel, name in zip(drawing.panels, present, strict=True):
        pairs = [(burst["time_s"], burst[name]) for burst in bursts if burst[name] is not None]
        _against_time(
            panel, pairs, linestyle="none", marker=".", markersize=2.5, color=PENS[1].color
        )
        panel.label("Time (ms)", *wanted[name])
    drawing.caption = (
        "A point is one burst at one listener. A null's depth is the power that would have arrived "
        "without it, over what leaked. Cancellation's is the known streams' power over all that "
        "remains, noise included."
    )
    return drawing


def phase_tracking(air: Measurements) -> Drawing | None:
    clocks = (air.get("clocks") or [])[:MAX_CLOCKS]
    if not clocks:
        return None
    bursts = air.get("bursts") or ()
    between = [(b["time_s"], b["phase_error_deg"]) for b in bursts if b["phase_error_deg"]]
    drawing = Drawing(2 if between else 1, height_in=2.6, sharex=True)
    pens = [
        (f"node {int(c['node'])}", PENS[i % len(PENS)]._replace(marker=""))
        for i, c in enumerate(clocks)
    ]
    for clock, (_, pen) in zip(clocks, pens, strict=True):
        style = {"color": pen.color, "linestyle": pen.dashes, "linewidth": 0.7}
        _against_time(drawing.panels[0], clock["track"], **style)
    drawing.panels[0].label("Time (ms)", "Prediction error (°)", "At each beacon")
    if between:
        _against_time(
            drawing.panels[1], between, linestyle="none", marker=".", markersize=2.5, color="k"
        )
        drawing.panels[1].label("Time (ms)", "Phase error (° rms)", "Between a slot's senders")
        drawing.panels[1].axes.set_ylim(bottom=0)
    drawing.legend(pens, 6 if between else 3)
    drawing.caption = f"Each follower predicts the phase of the beacons from node {air['lead']}."
    return drawing


def _against_time(panel: Panel, pairs: Any, **style: Any) -> None:
    times_s, values = np.array(pairs, float).reshape(-1, 2).T
    panel.axes.plot(1e3 * times_s, values, **style)
