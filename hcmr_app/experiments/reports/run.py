"""The page of one run, from its report.json."""

from collections import defaultdict
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.ticker import MaxNLocator

from hcmr_app.experiments.figures.drawing import paper_style
from hcmr_app.experiments.reports import run_plots
from hcmr_app.experiments.reports.page import FLATTERY, NOTABLE_SHARE, Picture, duration, write_page
from hcmr_app.settings import RADIOS, flatten
from hcmr_app.storage.report import REPORT, Report, Slot, read_report
from phy.errors import BadInput

MAX_MARKS = 20_000  # in the timeline or the placement, which keeps the page light
MAX_SLOT_ROWS = 300
DIGEST_CHARACTERS = 12

ADVICE = {
    "padding": "A slot lasts as long as its longest stream; adaptive sizes streams by their rates.",
    "training": "Beacons, sounding and each burst's training weigh less in a larger job.",
    "control": "Schedules, feedback and acknowledgements weigh less in a larger job, or with "
    "a scheme of fewer slots, such as packed.",
    "retransmission": "A higher link.rate_margin_db trades rate for fewer lost blocks.",
    "idle": "The air waited for the radios' lead time, or for feedback.",
}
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


def write_run_page(folder: Path) -> Path:
    report = read_report(folder)
    try:
        return write_page(folder, "run.html", **_contents(report))
    except (KeyError, TypeError, ValueError) as error:
        raise BadInput(f"{folder / REPORT} is damaged or incomplete ({error!r}).") from error


def _contents(report: Report) -> dict[str, Any]:
    air, nodes = report["measurements"], report["nodes"]
    with paper_style():
        plots = (run_plots.constellations, run_plots.depths, run_plots.phase_tracking)
        pictures = {plot.__name__: (drawn := plot(air)) and Picture.of(drawn) for plot in plots}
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
        "findings": list(_findings(report)),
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
        "pictures": pictures,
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


def _findings(report: Report) -> Iterator[str]:
    """Say where the time went, most first."""
    total_s, air = report["airtime_s"], report["measurements"]
    if not total_s or not report["delivered_bytes"]:
        yield "No intermediate bytes had to be sent."
        return
    if diagnosis := air.get("diagnosis"):
        yield f"The link was slowed by {diagnosis['cause']}: {diagnosis['advice']}"
    if not report["coherent"]:
        yield "The senders could not hold their phases, so zero-forcing was given up."
    for part, time_s in sorted(report["airtime_parts_s"].items(), key=lambda pair: -pair[1]):
        if part in ADVICE and time_s > NOTABLE_SHARE * total_s:
            yield f"{part.title()} took {time_s / total_s:.0%} of the airtime. {ADVICE[part]}"
    if air.get("blocks_sent"):
        rates = defaultdict[str, float](float)
        for slot in report["timeline"]:
            for stream in slot["streams"]:
                rates[stream["rate"]] += slot["duration_s"]
        most = sorted(rates, key=rates.__getitem__, reverse=True)[:3]
        used = ", ".join(f"{rate} ({rates[rate] / sum(rates.values()):.0%})" for rate in most)
        yield (
            f"Streams spent most time at {used}. "
            f"Of {air['blocks_sent']:,} blocks, {air['blocks_lost']:,} had to be sent again."
        )
    if rescheduled := report["rescheduled_bytes"]:
        yield f"{rescheduled:,} bytes left the scheme's own slots for simpler ones."
    for event in report["failures"]:
        fate = "was left behind" if event["kind"] == "straggler" else "went silent"
        cause = f": {event['cause'].rstrip('.')}" if "cause" in event else ""
        yield f"Node {event['node']} {fate} during {event['phase']}{cause}."
    yield from report.get("notes", ())
    load, uncoded = Fraction(report["load"]), _uncoded_load(report)
    if 0 < load < uncoded:
        yield (
            f"In theory the load is {load}, against {uncoded} for uncoded on the same chunks: a "
            f"gain of {float(uncoded / load):.3g}. Run uncoded and zf on the same seed to "
            f"measure it. {FLATTERY}"
        )
    if total_s < (report["total_time_s"]["total"] or 0) / 2:
        yield f"Mapping, planning and reducing took longer than the shuffle's {duration(total_s)}."


def _uncoded_load(report: Report) -> Fraction:
    """The share of values that must travel. A scheme may place other shares than it is asked to."""
    lacking = [1 - Fraction(share) for share in report["shares"]]
    reduced = report.get("reduce_shares") or [f"1/{report['nodes']}"] * report["nodes"]
    return sum((Fraction(w) * part for w, part in zip(reduced, lacking, strict=True)), Fraction())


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
