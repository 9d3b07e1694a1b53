"""The page of one run, from its report.json."""

from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from hcmr_app.experiments.figures.drawing import Drawing
from hcmr_app.experiments.figures.style import paper_style
from hcmr_app.experiments.reports.findings import findings
from hcmr_app.experiments.reports.page import write_page
from hcmr_app.experiments.reports.run_plots import PLOTS
from hcmr_app.settings import RADIOS, flatten
from hcmr_app.storage.report import REPORT, Report, Slot, read_report
from phy.errors import BadInput

MAX_MARKS = 20_000  # in the timeline or the placement, which keeps the page light
MAX_SLOT_ROWS = 300
DIGEST_CHARACTERS = 12

SUMMARIES = {
    "evm_db": "EVM (dB)",
    "phase_error_deg": "Phase error between senders (°)",
    "null_depth_db": "Null depth (dB)",
    "null_noise_rise_db": "Noise rise at a null (dB)",
    "cancellation_depth_db": "Cancellation depth (dB)",
    "cancellation_noise_rise_db": "Noise rise after cancellation (dB)",
}


class Mark(NamedTuple):
    """What one node did in one slot."""

    node: int
    sends: bool
    cancels: bool
    nulled: bool


def write_run_page(folder: Path) -> list[Drawing]:
    """Give the plots that it shows."""
    report = read_report(folder)
    try:
        with paper_style():
            drawings = {one.name: one for plot in PLOTS if (one := plot(report))}
        write_page(folder, "run.html", drawings=drawings, **_contents(report))
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{folder / REPORT} is damaged or incomplete ({error!r}).") from error
    return list(drawings.values())


def _contents(report: Report) -> dict[str, Any]:
    air, nodes = report["measurements"], report["nodes"]
    chunks = report["chunks"][: MAX_MARKS // nodes]
    slots = report["timeline"][: MAX_MARKS // nodes]
    end_s = max((slot["start_s"] + slot["duration_s"] for slot in slots), default=0)
    ticks_s = MaxNLocator(10 + len(slots) // 30, steps=[1, 2, 5, 10]).tick_values(0, end_s)
    snrs_db = [snr for row in air.get("link_snr_db", ()) for snr in row if snr is not None]
    return {
        "title": f"{report['job']}: {report['scheme']} on {nodes} nodes",
        "report": report,
        "air": air,
        "nodes": range(1, nodes + 1),
        "changes": report.get("channel_changes", report["settings"]["channel"]),
        "code": _code(report),
        "findings": list(findings(report)),
        "chunks": [chunk | {"width": float(Fraction(chunk["size"]))} for chunk in chunks],
        "slots": [slot | {"marks": marks(slot), "text": _describe(slot)} for slot in slots],
        "slot_rows": MAX_SLOT_ROWS,
        "end_s": end_s,
        "ticks_s": [tick_s for tick_s in ticks_s if 0 <= tick_s < 0.97 * end_s],
        "snr_range_db": (min(snrs_db), max(snrs_db)) if snrs_db else None,
        "summaries": {
            label: _spread(air, name) for name, label in SUMMARIES.items() if air.get(name)
        },
        "settings": _settings(report),
    }


def _spread(air: dict[str, Any], name: str) -> tuple[float, float]:
    """Give the median, and the edge of the worst 5 %. A depth is worst where it is least."""
    if not name.endswith("_depth_db"):
        return air[name]["median"], air[name]["p95"]
    depths_db = [burst[name] for burst in air["bursts"] if burst[name] is not None]
    return air[name]["median"], round(float(np.percentile(depths_db, 5)), 2)


def marks(slot: Slot) -> list[Mark]:
    """A listener cancels each stream that it neither wants nor is nulled for."""
    streams = slot["streams"]
    senders = sorted({node for stream in streams for node in stream["senders"]})
    found = [Mark(node, True, False, False) for node in senders]
    for node in sorted({node for stream in streams for node in stream["wanted_by"]}):
        nulled = [node in s["nulled"] for s in streams if node not in s["wanted_by"]]
        found.append(Mark(node, False, not all(nulled), any(nulled)))
    return found


def _describe(slot: Slot) -> list[str]:
    def listed(nodes: list[int]) -> str:
        return ", ".join(map(str, nodes))

    return [
        f"{listed(stream['senders'])} → {listed(stream['wanted_by'])} at {stream['rate']}"
        + (f", null at {listed(stream['nulled'])}" if stream["nulled"] else "")
        for stream in slot["streams"]
    ]


def _code(report: Report) -> dict[str, str]:
    """Name each part that ran, with the start of each digest of a user's code."""
    parts = {
        kind: f"{part['name']} ({part['digest'][:DIGEST_CHARACTERS] or 'built in'})"
        for kind, part in report.get("parts", {}).items()
    }
    files = {name: digest[:DIGEST_CHARACTERS] for name, digest in report.get("code", {}).items()}
    return parts | files | report["versions"]


def _settings(report: Report) -> dict[str, Any]:
    """Show the whole channel, not just its changes, and leave out what the run did not use."""
    settings = flatten(report["settings"] | {"channel": report["channel"] or {}})
    other_radios = RADIOS.built_in.keys() - {report["radio"]}
    return {
        name: value
        for name, value in settings.items()
        if value not in (None, []) and name.partition(".")[0] not in other_radios
    }
