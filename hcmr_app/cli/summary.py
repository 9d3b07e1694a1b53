"""The few lines that close `hcmr run`."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from hcmr_app.storage.report import Report

MAX_CHANGE_CHARACTERS = 40
NOTED_SHARE_REPLACED = 0.05


def summarise(report: Report, out: Path) -> str:
    stages = f", {report['stage_count']} stages" if report["stage_count"] > 1 else ""
    rows = [
        ("total time", _total_time(report["total_time_s"])),
        *_chosen(report),
        ("airtime", _airtime(report)),
        ("load", _load(report)),
        ("delivered", _delivered(report)),
        *_between_stages(report),
        *((name, f"{values[-1]}") for name, values in report.get("job_metrics", {}).items()),
        *(("note", note) for note in _notes(report)),
        ("results", f"{out} ({report['functions']} parts, {', '.join(_other_files(report))})"),
    ]
    heading = (
        f"{report['job']}: {report['scheme']} on {report['nodes']} nodes, "
        f"radio {report['radio']}{_room(report)}{stages}"
    )
    return "\n".join([heading, *(f"  {name:<11} {text}" for name, text in rows)])


def _room(report: Report) -> str:
    settings, channel = report["settings"], report["channel"]
    if not channel:
        return f" of {settings['replay']}" if settings["replay"] else ""
    room = name_room(settings["preset"], report.get("channel_changes", {}))
    return f" ({room}, {channel['snr_db']:g} dB)"


def name_room(preset: str, changes: Mapping[str, Any]) -> str:
    """Name a preset with each change from it, apart from the SNR."""
    named = [f"{name}={_short(value)}" for name, value in changes.items() if name != "snr_db"]
    return preset + (f" with {', '.join(named)}" if named else "")


def _short(value: Any) -> str:
    text = f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= MAX_CHANGE_CHARACTERS else f"...{text[-MAX_CHANGE_CHARACTERS:]}"


def _airtime(report: Report) -> str:
    total_s = report["airtime_s"]
    parts = (f"{name} {s / total_s:.0%}" for name, s in report["airtime_parts_s"].items())
    return f"{_seconds(total_s)}: {', '.join(parts)}" if total_s else "none"


def _load(report: Report) -> str:
    load, measured = Fraction(report["load"]), report["measured_load"]
    uncoded = 1 - Fraction(report["redundancy"]) / report["nodes"]
    text = f"{load} = {float(load):.4f} in theory"
    if measured is not None:
        text = f"{measured:.4f} measured, {text}"
    return text if load == uncoded else f"{text} (uncoded: {uncoded})"


def _delivered(report: Report) -> str:
    text = f"{report['delivered_bytes']:,} of {report['intermediate_bytes']:,} intermediate bytes"
    if relayed := report.get("relayed_bytes"):
        text += f", {relayed:,} through relays"
    if goodput := report.get("bits_per_sample"):
        text += f", {goodput:.3g} bits a sample"
    return text


def _chosen(report: Report) -> Iterator[tuple[str, str]]:
    if chosen := report.get("chosen"):
        shares = "even" if len({*chosen["reduce_shares"]}) == 1 else "uneven"
        way = f"{chosen['scheme']} at t = {chosen['redundancy']}, with {shares} reduce shares"
        yield "chosen", way + (f", in {chosen['waves']} waves" if chosen["waves"] > 1 else "")


def _between_stages(report: Report) -> Iterator[tuple[str, str]]:
    if shared := report.get("shared_bytes"):
        yield "shared", f"{shared:,} bytes, by air"
    if report["stage_count"] > 1 and "placed_bytes" in report:
        yield "placed", f"{report['placed_bytes']:,} bytes between stages, free of airtime"


def _total_time(times_s: Mapping[str, Any]) -> str:
    added = (name for name in times_s if name not in ("overlap", "total"))
    terms = " + ".join(f"{name} {_seconds(times_s[name])}" for name in added)
    return f"{_seconds(times_s['total'])} = {terms} - overlap {_seconds(times_s.get('overlap', 0))}"


def _notes(report: Report) -> list[str]:
    notes = [
        f"node {event['node']} "
        + ("was left behind" if event["kind"] == "straggler" else "went silent")
        + f" during {event['phase']}"
        + (f": {event['cause']}" if "cause" in event else "")
        for event in report["failures"]
    ]
    if report["failures"]:
        notes.append(
            f"reduce functions moved: {report['moved_functions']}; "
            f"chunks mapped again: {report['remapped_chunks']}"
        )
    replaced = min(report["rescheduled_bytes"] / (report["delivered_bytes"] or 1), 1)
    if replaced >= NOTED_SHARE_REPLACED:
        notes.append(
            f"{replaced:.0%} of the bytes went in hcmr's fallback slots, since the link could not "
            f"serve those of {report['scheme']} with the precoder in use"
        )
    if not report["coherent"]:
        notes.append("the senders could not hold their phases, so zero-forcing was given up")
    if report["resumed"]:
        notes.append("resumed: the figures include the saved work, and may count some twice")
    if diagnosis := report["measurements"].get("diagnosis"):
        notes.append(f"slowed by {diagnosis['cause']}: {diagnosis['advice']}")
    return notes + report.get("notes", [])


def _other_files(report: Report) -> list[str]:
    return [*report["files"][report["functions"] :], "report.json"]


def _seconds(duration_s: float | None) -> str:
    if duration_s is None:
        return "unbounded"
    return f"{duration_s:.2f} s" if duration_s >= 1 else f"{1e3 * duration_s:.4g} ms"
