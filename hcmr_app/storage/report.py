"""The type of report.json, and reading one. docs/outputs.md explains each field."""

import json
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import msgspec

from phy.errors import BadInput

FORMAT = 1
REPORT = "report.json"


class TotalTime(TypedDict):
    map: float | None  # None if a node of speed 0 had to map
    plan: NotRequired[float]
    shuffle: float
    reduce: float
    overlap: NotRequired[float]
    total: float | None


class Event(TypedDict):
    stage: int
    phase: str
    kind: str
    node: int
    function: NotRequired[int]
    chunk: NotRequired[int]
    cause: NotRequired[str]


class Chunk(TypedDict):
    nodes: list[int]
    size: str


class Stream(TypedDict):
    senders: list[int]
    wanted_by: list[int]
    nulled: list[int]
    rate: str


class Slot(TypedDict):
    start_s: float
    duration_s: float
    attempt: int
    lost_bytes: int
    streams: list[Stream]


class Interval(TypedDict):
    node: int  # 0 for the coordinator and the air
    kind: str
    stage: int
    start_s: float
    stop_s: float


class Chosen(TypedDict):
    scheme: str
    redundancy: str
    reduce_shares: list[str]
    waves: int


class Part(TypedDict):
    name: str
    digest: str  # empty for a built-in part


class Report(TypedDict):
    """Fractions are text. What is not required is absent from the reports of earlier releases."""

    format: int
    job: str
    inputs: list[str]
    input_bytes: int
    bad_records: NotRequired[int]
    files: list[str]
    digests: dict[str, str]
    scheme: str
    radio: str
    seed: int
    settings: dict[str, Any]
    versions: dict[str, str]
    parts: NotRequired[dict[str, Part]]
    code: NotRequired[dict[str, str]]
    channel: dict[str, Any] | None
    channel_changes: NotRequired[dict[str, Any]]
    plutos: dict[str, dict[str, Any]] | None
    radio_details: NotRequired[dict[str, Any]]
    resumed: bool
    chosen: NotRequired[Chosen | None]
    waves: NotRequired[int]

    nodes: int
    functions: int
    redundancy: str
    shares: list[str]
    speeds: list[str]
    reduce_shares: NotRequired[list[str]]
    reducers: list[int]
    chunk_count: int
    chunks: list[Chunk]
    load: str
    measured_load: float | None
    theory: dict[str, str]

    intermediate_bytes: int
    delivered_bytes: int
    retransmitted_bytes: int
    rescheduled_bytes: int
    restored_bytes: int
    relayed_bytes: NotRequired[int]
    shared_bytes: NotRequired[int]
    placed_bytes: NotRequired[int]
    sample_rate_hz: float
    airtime_s: float
    airtime_parts_s: dict[str, float]
    bits_per_sample: NotRequired[float | None]
    waveform: NotRequired[dict[str, int] | None]
    transmit_energy: float
    coherent: bool

    wall_s: dict[str, float]
    cpu_s: dict[str, float]
    total_time_s: TotalTime
    intervals: NotRequired[list[Interval]]
    job_metrics: NotRequired[dict[str, list[float | None]]]
    job_metrics_s: NotRequired[dict[str, list[float]]]
    stage_count: int
    stages: list[dict[str, Any]]

    notes: NotRequired[list[str]]
    events: list[Event]
    failures: list[Event]
    moved_functions: int
    remapped_chunks: int
    slot_count: int
    timeline: list[Slot]
    measurements: dict[str, Any]


def read_report(folder: Path) -> Report:
    return read_stored(folder / REPORT, FORMAT, Report)


def read_stored(path: Path, readable_format: int, kind: Any = dict) -> Any:
    """Give the whole of a JSON file that has a `format`, once it has proved to be a `kind`."""
    try:
        stored = json.loads(path.read_bytes())
        if (found := stored["format"]) == readable_format:
            msgspec.convert(stored, kind)
            return stored
    except (ValueError, KeyError, TypeError, msgspec.ValidationError) as error:
        raise BadInput(f"{path} is damaged, or was not written by hcmr ({error}).") from None
    raise BadInput(f"{path} has format {found!r}, which needs a newer release of hcmr.")
