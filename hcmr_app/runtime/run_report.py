"""report.json. docs/outputs.md explains each field."""

import json
import math
import platform
from collections import Counter
from collections.abc import Mapping
from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec
from msgspec.structs import asdict

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.planner import compare
from hcmr_app.resuming.accounts import MAX_LISTED, Accounts, total_airtime
from hcmr_app.runtime.air import Air
from hcmr_app.runtime.coordinator import Coordinator
from hcmr_app.runtime.provenance import parts, source_digest
from hcmr_app.settings import AUTO, PARAMETER_TABLES, Settings
from hcmr_app.storage.report import FORMAT, Chosen, Report
from hcmr_app.values.job_errors import brief
from mac.link import SlotRecord
from phy.radio.settings import changes_from_preset

PACKAGES = ("hcmr", "numpy", "scipy", "numba", "msgspec", "highspy")
_NAMED = (
    "job",
    "inputs",
    "files",
    "settings",
    "scheme",
    "radio",
    "parts",
    "code",
    "notes",
    "job_metrics",
    "job_metrics_s",
)
_TOTALLED = (
    "intermediate",
    "delivered",
    "retransmitted",
    "rescheduled",
    "relayed",
    "restored",
    "shared",
    "placed",
)


def build_report(coordinator: Coordinator, medium: Any, **fields: Any) -> Report:
    settings, cluster, placement = coordinator.settings, coordinator.cluster, coordinator.placement
    accounts, air = coordinator.accounts, coordinator.air
    link, backend = air.link, air.backend
    details = backend.describe(medium, air.ask_radios)
    measurements = link.measurements()
    channel = settings.channel_settings() if backend.simulated else None
    airtime = asdict(total_airtime(*(stage.airtime_parts_s for stage in accounts.stages)))
    airtime_s = sum(airtime.values())
    samples = airtime_s * link.sample_rate_hz * backend.carries_samples
    totals = {
        f"{name}_bytes": sum(getattr(stage, f"{name}_bytes") for stage in accounts.stages)
        for name in _TOTALLED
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
        "measured_load": _measured_load(air, totals),
        **totals,
        "sample_rate_hz": link.sample_rate_hz,
        "airtime_s": airtime_s,
        "bits_per_sample": 8 * totals["delivered_bytes"] / samples if samples else None,
        "airtime_parts_s": airtime,
        "transmit_energy": accounts.transmit_energy,
        "coherent": accounts.coherent,
        "wall_s": accounts.wall_s,
        "cpu_s": accounts.cpu_s,
        "total_time_s": _total_time_s(accounts, cluster, airtime_s),
        "waves": coordinator.waves,
        "chosen": _chosen(coordinator) if settings.scheme == AUTO else None,
        "intervals": accounts.intervals,
        "job_metrics": coordinator.metrics,
        "job_metrics_s": coordinator.metrics_s,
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
        "slot_count": air.slot_count,
        "timeline": [_slot(record) for record in air.slots],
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


def _chosen(coordinator: Coordinator) -> Chosen:
    return Chosen(
        scheme=coordinator.placement.scheme.name,
        redundancy=str(coordinator.cluster.redundancy),
        reduce_shares=[str(share) for share in coordinator.placement.reduce_shares],
        waves=coordinator.waves,
    )


def _measured_load(air: Air, totals: Mapping[str, int]) -> float | None:
    """Divide the share of bytes that travelled by the listeners that a slot really served.

    Padding counts against it. As in the theory, rates, overhead and retransmission do not.
    """
    airtime = air.shuffle_airtime
    if not totals["delivered_bytes"]:
        return 0.0
    if not (air.listening_s and airtime.payload and totals["intermediate_bytes"]):
        return None
    listeners = air.listening_s / air.slots_s
    filled = airtime.payload / (airtime.payload + airtime.padding)
    return totals["delivered_bytes"] / totals["intermediate_bytes"] / (listeners * filled)


def _total_time_s(accounts: Accounts, cluster: Cluster, airtime_s: float) -> dict[str, float]:
    """The paper's terms, planning, and how much of them ran at the same time."""
    stages = accounts.stages
    never_ends = any(not cluster.speeds[node - 1] for stage in stages for node in stage.map_s)
    terms_s = {
        "map": math.inf if never_ends else sum(stage.mapping_s for stage in stages),
        "plan": sum(stage.plan_s for stage in stages),
        "shuffle": airtime_s,
        "reduce": sum(stage.reducing_s for stage in stages),
    }
    overlap_s = sum(stage.overlap_s for stage in stages)
    return terms_s | {"overlap": overlap_s, "total": sum(terms_s.values()) - overlap_s}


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
