"""Which files hcmr can show that it wrote. Only those are ever deleted, or left out of input."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from hcmr_app.storage.lock import LOCK
from hcmr_app.storage.report import REPORT

PAGE = "report.html"
RECORDINGS = "recording"
CHECKPOINT = ".checkpoint"
MAX_NAME_BYTES = 255
PLOT_MARK = "hcmr report --figures"  # in each plot's metadata
PLOT_FORMATS = ("pdf", "svg", "png")
PART = re.compile(r"part-\d{5}")

_RECORDED = re.compile(r"node-\d+-(calls\.jsonl|[rt]x\.sigmf-(data|meta))")
_PAGE_MARK = b"content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">"
SWEEP_PLAN, SWEEP_JOURNAL = "sweep.json", "points.jsonl"
SWEEP_TABLES = ("results.csv", "timings.csv", "summary.csv")
REPRODUCTION, SWEEPS = "reproduce.json", "sweeps"


class Digests(msgspec.Struct, frozen=True, omit_defaults=True):
    input: str
    job: str
    settings: str
    built_in: str | None = None  # its name and a digest of its parameters; "" for a user's job


class _Report(msgspec.Struct):
    """What every release's report has."""

    format: int
    functions: int
    inputs: list[str]
    files: list[str]
    digests: Digests


class _Sweep(msgspec.Struct):
    format: int
    seeds: list[int]
    cases: list[Any]
    figure: str | None


class _Reproduction(msgspec.Struct):
    format: int
    quick: bool


def is_free_name(name: object) -> bool:
    """Whether a job may give one of its own files this name."""
    return (
        isinstance(name, str)
        and bool(re.fullmatch(r"[^/\\\0\ud800-\udfff]+", name))
        and len(name.encode()) <= MAX_NAME_BYTES
        and name.lower() not in (".", "..", REPORT, RECORDINGS, CHECKPOINT, LOCK)
        and not PART.fullmatch(name.lower())
    )


def own_report(folder: Path) -> dict[str, Any] | None:
    """Give the folder's report, if a run of hcmr wrote it."""
    return _read_as(folder / REPORT, _Report)


def own_results(folder: Path) -> list[str]:
    """List a finished run's files that are still there, its report first."""
    if not (report := own_report(folder)):
        return []
    present = {path.name for path in folder.iterdir() if path.is_file()}
    files = sorted(present.intersection(report["files"]))
    return [REPORT, *files, *_own_page(folder), *own_plots(folder)]


def own_plots(folder: Path) -> list[str]:
    """List the plots that `hcmr report --figures` wrote."""
    files = (file for suffix in PLOT_FORMATS for file in folder.glob(f"plot-*.{suffix}"))
    return [f.name for f in files if f.is_file() and PLOT_MARK.encode() in f.read_bytes()]


def own_recordings(names: Collection[str]) -> list[str]:
    """Pick the nodes' recordings from the names in a folder. Each has a log of calls."""
    found = [name for name in names if _RECORDED.fullmatch(name)]
    return found if any(name.endswith(".jsonl") for name in found) else []


def written_by_hcmr(folder: Path, names: Collection[str]) -> set[str]:
    """Pick what runs, sweeps and `reproduce` wrote from the names in a folder."""
    written = {*own_results(folder), *own_recordings(names), *own_plots(folder)}
    if sweep := _read_as(folder / SWEEP_PLAN, _Sweep):
        written |= {SWEEP_PLAN, SWEEP_JOURNAL, *SWEEP_TABLES}
        written |= {*figure_files(sweep["figure"]), *_own_page(folder)}
    if _read_as(folder / REPRODUCTION, _Reproduction):
        plans = (folder / SWEEPS).glob(f"*/{SWEEP_PLAN}")
        figures = (name for plan in plans for name in figure_files(plan.parent.name))
        written |= {REPRODUCTION, *figures, *_own_page(folder)}
    return written


def figure_files(name: str | None) -> list[str]:
    return [f"{name}.{suffix}" for suffix in ("png", "pdf", "csv")] if name else []


def _own_page(folder: Path) -> list[str]:
    with suppress(OSError), (folder / PAGE).open("rb") as file:
        return [PAGE] if _PAGE_MARK in file.read(1000) else []
    return []


def _read_as(path: Path, shape: type) -> dict[str, Any] | None:
    try:
        stored = json.loads(path.read_bytes()) if path.is_file() else None
        msgspec.convert(stored, shape)
    except OSError, ValueError, RecursionError, msgspec.ValidationError:
        return None
    return stored
