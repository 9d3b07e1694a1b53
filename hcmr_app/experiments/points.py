"""Measuring one point of a sweep. This is what runs on a worker."""

import gc
import os
import threading
import time
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from hcmr_app.experiments.cases import Contents, Link, Model, Run, build
from hcmr_app.experiments.metrics import RESULTS, SPEEDS
from hcmr_app.experiments.spec import Values
from hcmr_app.generate import write_labelled_rows, write_sort_records
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.provenance import source_digest
from hcmr_app.runtime.runner import run_with
from hcmr_app.settings import AUTO, ClusterSettings, Settings
from hcmr_app.storage.report import Report, Slot
from phy.coding.mcs import MCS_TABLE
from phy.errors import BadInput, RunFailed

type Measured = dict[str, Any]  # by the names in `metrics`
HISTORIES = "histories"  # among them: the times and values of each number that the job recorded
MEDIANS = ("evm_db", "phase_error_deg", "null_depth_db", "cancellation_depth_db")
MAX_STEPS = 100  # of such a history

_TUNED = (*ClusterSettings.__struct_fields__, "waves")
_BEST_CHOICES: dict[tuple[Any, ...], Values] = {}
# Loading a job file and reading CPU time both concern the whole process.
_ONE_AT_A_TIME = threading.Lock()


class Point(Struct, frozen=True):
    key: str
    seed: int
    values: Values  # with absolute paths
    contents: str  # the digest that its files had when the sweep began
    exclusive: bool = False  # as on real radios, where two points would jam each other
    job: str = ""  # equal for the points that share measured speeds
    needs_speeds: bool = False
    speeds: dict[str, float] = field(default_factory=dict)  # that an earlier point has measured

    @property
    def settings(self) -> Values:
        return self.values | {n: s for n, s in self.speeds.items() if not self.values.get(n)}


class Outcome(Struct, frozen=True):
    key: str
    seed: int
    measured: Measured = field(default_factory=dict)
    error: str = ""
    version: str = ""
    source: str = ""  # the digest of hcmr's own code
    code: dict[str, str] = field(default_factory=dict)  # of each user's file that ran, by path
    speeds: dict[str, float] = field(default_factory=dict)  # that it used, and no setting gave


def measure(point: Point, scratch: Path) -> Outcome:
    """Never raise, except to stop: whatever goes wrong is this point's error."""
    with _ONE_AT_A_TIME:
        # Set the libraries' objects aside, or collecting them would be timed as the job's work.
        gc.collect()
        gc.freeze()
        start_cpu_s, start_s = _cpu_s(), time.perf_counter()
        try:
            measured, report = _measure(point, scratch)
        except Exception as error:
            expected = isinstance(error, BadInput | RunFailed)
            text = str(error) if expected else f"{type(error).__name__}: {error}"
            return Outcome(point.key, point.seed, error=text.encode(errors="replace").decode())
        measured["cpu_s"] = _cpu_s() - start_cpu_s
        measured["wall_s"] = time.perf_counter() - start_s
    measured = {name: value for name, value in measured.items() if value is not None}
    used = report.get("settings", {})
    speeds = {name: used[name] for name in SPEEDS if used.get(name) and not point.values.get(name)}
    return Outcome(point.key, point.seed, measured, code=report.get("code", {}), speeds=speeds)


def _cpu_s() -> float:
    """Count children that have ended, such as GNU Radio."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _measure(point: Point, scratch: Path) -> tuple[Measured, Mapping[str, Any]]:
    """Give the columns, and the report if there is one."""
    task, settings = build(point.settings, point.seed)
    if source_digest() + Contents().digest(task, settings) != point.contents:
        raise BadInput("The code or the input has changed, or differs on this worker's host.")
    if isinstance(task, Link):
        return _frames(task, settings), {}
    if isinstance(task, Model):
        from hcmr_app.experiments.rate_model import model_airtime_s

        return {"airtime_s": model_airtime_s(settings, task.gap_db, task.capped)}, {}
    inputs, tuned = _inputs(task, scratch), task.tune and settings.scheme != AUTO
    if tuned:
        settings = replace(settings, **_best_choices(point, settings, task.job, inputs))
    report = run_with(settings, task.job, inputs).report
    chosen = report.get("chosen") or (report if tuned else None)
    return _from_report(report, settings) | _recorded(report) | _choices(chosen), report


def _best_choices(point: Point, settings: Settings, job: Any, inputs: list[str]) -> Values:
    """They follow from typical rooms and not from the seed, so a worker finds them once."""
    from hcmr_app.advice.typical import best_settings

    case = point.key, point.contents, *point.speeds.values()
    if case not in _BEST_CHOICES:
        best = best_settings(settings, job, inputs)
        _BEST_CHOICES[case] = {name: getattr(best, name) for name in _TUNED}
    return _BEST_CHOICES[case]


def _choices(chosen: Mapping[str, Any] | None) -> Measured:
    if not chosen:
        return {}
    shares = chosen["reduce_shares"]
    return {
        "chosen.scheme": Path(chosen["scheme"]).name,
        "chosen.redundancy": float(Fraction(chosen["redundancy"])),
        "chosen.reduce_shares": "even" if len({*shares}) == 1 else " ".join(shares),
        "chosen.waves": chosen["waves"],
    }


def _recorded(report: Report) -> Measured:
    """Give the last of each number that the job recorded, and enough of the rest for a curve."""
    lasts, histories = {}, {}
    for name, values in report["job_metrics"].items():
        steps = list(zip(report["job_metrics_s"][name], values, strict=True))
        kept = steps[:-1][:: 1 + len(steps) // MAX_STEPS] + steps[-1:]
        lasts[f"job.{name}"] = values[-1]
        histories[f"job.{name}"] = [step for step in kept if None not in step]
    return lasts | {HISTORIES: histories or None}


def _inputs(run: Run, scratch: Path) -> list[str]:
    """Generate each input once. Every seed has the same one."""
    if run.megabytes is None:
        return run.inputs
    size_bytes = round(run.megabytes * 1e6)
    path = scratch / (f"{size_bytes}-{run.columns}.npy" if run.columns else f"{size_bytes}.txt")
    if run.columns and not path.exists():
        write_labelled_rows(path, size_bytes, run.columns)
    elif not path.exists():
        write_sort_records(path, size_bytes)
    return [str(path)]


def _frames(link: Link, settings: Settings) -> Measured:
    from phy.error_rate import measure_error_rate, textbook_raw_ber

    channel = settings.channel_settings()
    channel = channel.without_multipath() if link.awgn else channel
    waveform = settings.link.frame_waveform()
    result = measure_error_rate(
        link.mcs,
        channel.snr_db,
        channel,
        payload_bytes=link.payload_bytes,
        target_errors=link.target_errors,
        max_frames=link.max_frames,
        seed=settings.seed,
        estimator=settings.link.estimator,
        waveform=waveform,
    )
    textbook = textbook_raw_ber(link.mcs, channel.snr_db, channel, waveform)
    return {
        "frames": result.frames,
        "frame_errors": result.errors,
        "frame_loss": result.rate,
        "textbook_ber": None if textbook is None else float(textbook),
        **{
            name: getattr(result, name)
            for name in ("raw_ber", "raw_ber_low", "raw_ber_high", "evm_db")
        },
    }


def _from_report(report: Report, settings: Settings) -> Measured:
    parts_s, times_s = report["airtime_parts_s"], report["total_time_s"]
    fields: Mapping[str, Any] = report
    copied = ("airtime_s", "transmit_energy", "chunk_count", "slot_count")
    sizes = (name for name in RESULTS if name.endswith("_bytes"))
    measured: Measured = {
        **{name: fields[name] for name in (*copied, *sizes)},
        **{f"{part}_s": time_s for part, time_s in parts_s.items()},
        "overhead_share": _ratio(report["airtime_s"] - parts_s["payload"], report["airtime_s"]),
        "load": float(Fraction(report["load"])),
        "coherent": int(report["coherent"]),
        "total_time_s": times_s["total"],
        "map_time_s": times_s["map"],
        "plan_time_s": times_s["plan"],
        "reduce_time_s": times_s["reduce"],
    }
    if not Backend(settings).carries_samples:
        whole_s = 8 * report["intermediate_bytes"] / settings.link.wired_rate_bps
        slots_s = parts_s["payload"] + parts_s["padding"] + parts_s["retransmission"]
        return measured | {"measured_load": _ratio(slots_s, whole_s)}

    air = report["measurements"]
    sending_s = report["airtime_s"] - parts_s["control"] - parts_s["idle"]
    at_mcs_s, top_mcs = mcs_times_s(report["timeline"]), settings.link.top_mcs or MCS_TABLE[-1].name
    return measured | {
        "bits_per_sample": report["bits_per_sample"],
        "mean_power": _ratio(report["transmit_energy"], sending_s),
        "top_mcs_share": _ratio(at_mcs_s.get(top_mcs, 0), sum(at_mcs_s.values())),
        "block_loss": _ratio(air.get("blocks_lost", 0), air.get("blocks_sent", 0)),
        **{name: air[name]["median"] for name in MEDIANS if air.get(name)},
        **(report["waveform"] or {}),
    }


def mcs_times_s(timeline: list[Slot]) -> dict[str, float]:
    """Add up the time of every layer by its MCS. A stream's rate joins its layers' with +."""
    times_s = defaultdict[str, float](float)
    for slot in timeline:
        for stream in slot["streams"]:
            for mcs in stream["rate"].split("+"):
                times_s[mcs] += slot["duration_s"]
    return times_s


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
