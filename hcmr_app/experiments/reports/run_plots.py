"""Pictures of a run. Each gives None if there is nothing to show."""

from typing import Any

import numpy as np
from matplotlib.patches import Patch

from hcmr_app.experiments.figures.drawing import Drawing
from hcmr_app.experiments.figures.labels import short
from hcmr_app.experiments.figures.style import nth_pen
from hcmr_app.storage.report import Report
from phy.arrays import Floats

KINDS = {
    "plain": "alone in its slot",
    "cancelled": "beside a known stream",
    "nulled": "beside nulled streams",
}
MAX_CLOCKS = 12
MAX_JOB_METRICS = 6
FILLS = {  # by the kind of an interval: a colour, and a hatch that tells it apart in grey
    "map": ("#A9CBE8", ""),
    "sounding": ("#7CC6A8", "......"),
    "plan": ("#F3D9A4", "xxxxx"),
    "shuffle": ("#1F4468", ""),
    "share": ("#E69F00", "/////"),
    "reduce": ("#8A8F94", ""),
}


def timeline(report: Report) -> Drawing | None:
    intervals = [one for one in report.get("intervals", ()) if one["stop_s"] is not None]
    if not intervals:
        return None
    lanes = ["air", "coordinator", *(f"node {node + 1}" for node in range(report["nodes"]))]
    spans_ms: dict[tuple[str, int], list[tuple[float, float]]] = {}  # by kind and lane
    for one in intervals:
        lane = one["node"] + (one["node"] > 0 or one["kind"] == "plan")
        span_ms = 1e3 * one["start_s"], 1e3 * (one["stop_s"] - one["start_s"])
        spans_ms.setdefault((one["kind"], lane), []).append(span_ms)
    drawing = Drawing("timeline", height_in=0.55 + 0.17 * len(lanes), wide=True)
    (panel,) = drawing.panels
    for kind, (color, hatch) in FILLS.items():
        for lane in (lane for found, lane in spans_ms if found == kind):
            style: dict[str, Any] = {"fc": color, "hatch": hatch, "ec": "0.15", "lw": 0.3}
            panel.axes.broken_barh(spans_ms[kind, lane], (lane - 0.4, 0.8), **style)
            drawing.keys[kind] = Patch(**style)
    panel.axes.set_yticks(range(len(lanes)), lanes)
    panel.axes.set(xlim=(0, None), ylim=(len(lanes) - 0.5, -0.5))
    panel.axes.grid(False, axis="y")
    panel.label("Time since the job began (ms)", "")
    if (last := max(one["stage"] for one in intervals)) < report["stage_count"]:
        drawing.say(f"It is drawn as far as stage {last} of {report['stage_count']}.")
    return drawing


def job_metrics(report: Report) -> Drawing | None:
    recorded = list(report.get("job_metrics", {}).items())[:MAX_JOB_METRICS]
    if not recorded:
        return None
    drawing = Drawing("job", len(recorded))
    for panel, (name, values) in zip(drawing.panels, recorded, strict=True):
        steps = _in_ms(list(zip(report["job_metrics_s"][name], values, strict=True)))
        panel.axes.plot(*steps, markevery=max(len(values) // 20, 1), **nth_pen(1).style)
        panel.axes.set_xlim(left=0)
        panel.label("Time since the job began (ms)", short(name))
    return drawing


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


PLOTS = (timeline, job_metrics, constellations, depths, phase_tracking)
