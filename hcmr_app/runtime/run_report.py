"""report.json. docs/outputs.md explains each field."""

import json
import math
import platform
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec.structs import asdict

from hcmr_app.mapreduce.job_errors import brief
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.planner import compare
from hcmr_app.runtime.coordinator import Coordinator
from hcmr_app.runtime.provenance import parts, source_digest
from hcmr_app.settings import PARAMETER_TABLES, Settings
from hcmr_app.storage.accounts import Accounts, StageAccount, total_airtime
from hcmr_app.storage.report import FORMAT, Report
from mac.link import SlotRecord
from phy.radio.settings import changes_from_preset

PACKAGES = ("hcmr", "numpy", "scipy", "numba", "msgspec", "highspy")
_NAMED = ("job", "inputs", "files", "settings", "scheme", "radio", "parts", "code", "notes")
MAX_LISTED = 2000  # chunks, slots, stages or events


def build_report(coordinator: Coordinator, cluster: Cluster, medium: Any, **fields: Any) -> Report:
    settings, placement, link = coordinator.settings, coordinator.placement, coordinator.link
    accounts, backend = coordinator.accounts, coordinator.backend
    details = backend.describe(medium, coordinator.ask_radios)
    measurements = link.measurements()
    channel = settings.channel_settings() if backend.simulated else None
    airtime = asdict(total_airtime(*(stage.airtime_parts_s for stage in accounts.stages)))
    airtime_s = sum(airtime.values())
    samples = airtime_s * link.sample_rate_hz * backend.carries_samples
    totals = {
        name: sum(getattr(stage, name) for stage in accounts.stages)
        for name in StageAccount.__struct_fields__
        if name.endswith("_bytes")
    }
    events = Counter(event.kind for event in accounts.events)
    report = {
        "format": FORMAT,
        **fields,
        "scheme": str(settings.scheme),
        "radio": backend.plugin.name,
        "seed": settings.seed,
        "nodes": cluster.nodes,
        "functions": len(coordinator.shares),
        "redundancy": str(placement.redundancy),
        "load": str(placement.load),
        "measured_load": _measured_load(link.timeline, airtime, totals),
        **totals,
        "sample_rate_hz": link.sample_rate_hz,
        "airtime_s": airtime_s,
        "bits_per_sample": 8 * totals["delivered_bytes"] / samples if samples else None,
        "airtime_parts_s": airtime,
        "transmit_energy": accounts.transmit_energy,
        "coherent": accounts.coherent,
        "wall_s": accounts.wall_s,
        "cpu_s": accounts.cpu_s,
        "total_time_s": _total_time_s(accounts, cluster, airtime_s, settings),
        "theory": {name: str(way.load) for name, way in compare(cluster).items()},
        "resumed": coordinator.checkpoint.resumed,
        "failures": [event for event in accounts.events if event.kind in ("silent", "straggler")],
        "moved_functions": events["function moved"],
        "remapped_chunks": len({e.chunk for e in accounts.events if e.kind == "mapped again"}),
        "events": accounts.events[:MAX_LISTED],
        "stage_count": len(accounts.stages),
        "stages": accounts.stages[:MAX_LISTED],
        "settings": settings_as_data(settings),
        "parts": parts(settings),
        "channel": channel,
        "channel_changes": changes_from_preset(settings.preset, channel) if channel else {},
        "plutos": details.pop("plutos", None),
        "notes": details.pop("notes", []),
        "versions": _versions() | details.pop("versions", {}),
        "radio_details": details,
        "shares": [str(share) for share in placement.shares],
        "speeds": [str(speed) for speed in cluster.speeds],
        "reduce_shares": [str(share) for share in placement.reduce_shares],
        "reducers": coordinator.reducers,
        "chunk_count": len(placement.chunks),
        "chunks": [
            {"nodes": sorted(chunk.holders), "size": str(chunk.size)}
            for chunk in placement.chunks[:MAX_LISTED]
        ],
        "slot_count": len(link.timeline),
        "timeline": [_slot(record) for record in link.timeline[:MAX_LISTED]],
        "waveform": measurements.get("waveform"),
        "measurements": measurements,
    }
    # msgspec writes what is not finite as null, which keeps the file valid JSON.
    return json.loads(msgspec.json.encode(_without_surrogates(report), enc_hook=_from_numpy))


def settings_as_data(settings: Settings) -> dict[str, Any]:
    """Give settings in the form that `hcmr_app.run` and `--config` take."""
    data = asdict(settings)
    for table in PARAMETER_TABLES:
        data[table] = {name: _plain(value) for name, value in data[table].items()}
    return msgspec.to_builtins(data, enc_hook=str)  # a Plugin by its name


@cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "source": source_digest()}
    return versions | {package: version(package) for package in PACKAGES}


def _measured_load(
    timeline: Sequence[SlotRecord], airtime_s: Mapping[str, float], totals: Mapping[str, int]
) -> float | None:
    """Divide the share of bytes that travelled by the listeners that a slot really served.

    Padding counts against it. As in the theory, rates, overhead and retransmission do not.
    """
    if not totals["delivered_bytes"]:
        return 0.0
    slots = [record for record in timeline if record.attempt == 0]
    listening_s = sum(s.duration_s * len(stream.wanted_by) for s in slots for stream in s.shape)
    if not (listening_s and airtime_s["payload"] and totals["intermediate_bytes"]):
        return None
    listeners = listening_s / sum(slot.duration_s for slot in slots)
    filled = airtime_s["payload"] / (airtime_s["payload"] + airtime_s["padding"])
    return totals["delivered_bytes"] / totals["intermediate_bytes"] / (listeners * filled)


def _total_time_s(
    accounts: Accounts, cluster: Cluster, airtime_s: float, settings: Settings
) -> dict[str, float]:
    """The paper's terms, and planning. A stage's phase lasts as long as its slowest node."""
    speeds = [float(speed) for speed in cluster.speeds]
    reduce_speeds = [1.0] * len(speeds)
    if settings.reduce_bytes_per_s:
        reduce_speeds = [float(speed) for speed in cluster.reduce_speeds]
    terms_s = {
        "map": sum(_slowest_s(stage.map_s, speeds, stage.waited_s) for stage in accounts.stages),
        "plan": sum(stage.plan_s for stage in accounts.stages),
        "shuffle": airtime_s,
        "reduce": sum(_slowest_s(stage.reduce_s, reduce_speeds, {}) for stage in accounts.stages),
    }
    return terms_s | {"total": sum(terms_s.values())}


def _slowest_s(
    work_s: Mapping[int, float], speeds: Sequence[float], waited_s: Mapping[int, float]
) -> float:
    times_s = dict(waited_s)
    for node, time_s in work_s.items():
        speed = speeds[node - 1]
        times_s[node] = waited_s.get(node, 0.0) + (time_s / speed if speed else math.inf)
    return max(times_s.values(), default=0.0)


def _slot(record: SlotRecord) -> dict[str, Any]:
    streams = zip(record.shape, record.rates, strict=True)
    return {
        "start_s": record.start_s,
        "duration_s": record.duration_s,
        "attempt": record.attempt,
        "lost_bytes": record.lost_bytes,
        "streams": [shape._asdict() | {"rate": rate} for shape, rate in streams],
    }


def _plain(value: Any) -> Any:
    try:
        return json.loads(json.dumps(value))
    except TypeError, ValueError:
        return brief(value)


def _without_surrogates(report: dict[str, Any]) -> dict[str, Any]:
    """File names and parameters may hold bytes that are not text."""
    named = {name: report[name] for name in _NAMED if name in report}
    return report | json.loads(json.dumps(named, ensure_ascii=False).encode(errors="replace"))


def _from_numpy(value: Any) -> Any:
    return value.tolist()
