"""A sweep's results: a row a point, gains over the baseline, and summaries over seeds."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from pathlib import Path
from statistics import fmean
from typing import Any

import msgspec

from hcmr_app.experiments.cases import Link
from hcmr_app.experiments.estimates import Estimate, estimate, estimate_loss
from hcmr_app.experiments.metrics import GAINS, HOST, METRICS, SPEEDS, TEXTS, TIMES
from hcmr_app.experiments.points import HISTORIES, Measured
from hcmr_app.experiments.spec import Case, Sweep, Values
from hcmr_app.experiments.store import Outcomes, read_outcomes, read_plan
from hcmr_app.planning.cluster import Cluster
from hcmr_app.settings import ClusterSettings, Settings
from hcmr_app.storage.files import write_whole
from phy.coding.mcs import mcs_named

type Conditions = frozenset[tuple[str, Any]]

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DEFAULTS = {"kind": "run", "scheme": Settings().scheme}
STRONGEST_BASELINE = "zf"  # the same radios and nulls, with no coding
CHOICES = ("scheme", "max_listeners", "redundancy", "reduce_shares", "waves", "tune")
PLOTTED = ("bits_per_sample", "gain", "gain_over_zf", "airtime_s", "total_time_s")
PLOTTED_FOR_LINKS = ("frame_loss", "raw_ber", "evm_db")
ESTIMATE_COLUMNS = ("seeds", "mean", "ci_low", "ci_high", "median")


@dataclass(frozen=True, eq=False)
class Cell:
    """One case, over all its seeds."""

    case: Case
    runs: dict[int, Measured]  # by seed, those that succeeded
    errors: dict[int, str]

    def __getitem__(self, name: str) -> Any:
        """Give a setting as the sweep file does, or one that follows from those, or None."""
        match name:
            case "nodes":
                return self.cluster.nodes
            case "speed_ratio":
                return float(min(self.cluster.speeds))
            case "modulation" | "code_rate":
                return mcs_named(self["mcs"] or Link().mcs).name.split("-")[name == "code_rate"]
        return self.case.values.get(name, DEFAULTS.get(name))

    @cached_property
    def cluster(self) -> Cluster:
        given = {n: self[n] for n in ClusterSettings.__struct_fields__ if self[n] is not None}
        if "speeds" in given:
            given.setdefault("redundancy", 1)
        return Cluster.from_settings(msgspec.convert(given, ClusterSettings, strict=False))

    @cached_property
    def conditions(self) -> tuple[Conditions, Conditions]:
        """What a baseline must share with this case: with its choices, and without them.

        They are one where all is left to `tune`, so such a case meets the quickest baseline.
        """
        ignored = {"scheme": None if self["tune"] else "any", "max_listeners": None, "tune": None}
        values = DEFAULTS | self.case.values | ignored
        given = frozenset((name, hashable(v)) for name, v in values.items() if v is not None)
        return given, frozenset(pair for pair in given if not is_choice(pair[0]))

    def samples(self, metric: str) -> list[float]:
        return [run[metric] for run in self.runs.values() if metric in run]

    def mean(self, metric: str) -> float:
        return fmean(self.samples(metric))

    def histories(self, metric: str) -> list[list[tuple[float, float]]]:
        """Give each run's times and values of a number that its job recorded."""
        return [run[HISTORIES][metric] for run in self.runs.values() if metric in run]

    @property
    def rescheduled_share(self) -> float:
        """The share of delivered bytes that left the scheme's own slots."""
        delivered_bytes = sum(self.samples("delivered_bytes"))
        return delivered_bytes and sum(self.samples("rescheduled_bytes")) / delivered_bytes

    def estimate(self, metric: str) -> Estimate | None:
        if not (samples := self.samples(metric)):
            return None
        if metric == "frame_loss":
            counts = (list(map(int, self.samples(name))) for name in ("frame_errors", "frames"))
            return estimate_loss(*counts)
        if metric == "raw_ber" and len(samples) == 1:  # one seed's frames give an interval too
            ends = self.mean("raw_ber_low"), self.mean("raw_ber_high")
            return Estimate(1, samples[0], *ends, samples[0])
        return estimate(samples)


class Table:
    def __init__(self, sweep: Sweep, outcomes: Outcomes) -> None:
        self.sweep, self._outcomes = sweep, outcomes
        self.axes = list(dict.fromkeys(name for axes in sweep.axes for name in axes))
        self.cells = [self._cell(case) for case in sweep.cases]
        self.baselines = {
            gain: STRONGEST_BASELINE if gain.endswith("_over_zf") else sweep.baseline
            for gain in GAINS
        }
        for gain, scheme in self.baselines.items():
            self._add_ratios(gain, GAINS[gain], scheme)
        self._add_ratios("load_ratio", "load", sweep.baseline)
        found = {name for cell in self.cells for run in cell.runs.values() for name in run}
        self.metrics = [name for name in METRICS if name in found]
        self.metrics += sorted(name for name in found if name.startswith("job."))
        self.kept_speeds = any(outcome.speeds for outcome in outcomes.values())
        self.failed = sum(len(cell.errors) for cell in self.cells)
        self.succeeded = sum(len(cell.runs) for cell in self.cells)
        self.missing = len(self.cells) * len(sweep.seeds) - self.failed - self.succeeded

    @classmethod
    def read(cls, folder: Path) -> Table:
        return cls(read_plan(folder), read_outcomes(folder))

    @property
    def plotted(self) -> list[str]:
        usual = [*PLOTTED, *(name for name in self.metrics if name.startswith("job."))]
        usual += PLOTTED_FOR_LINKS if "frame_loss" in self.metrics else ()
        return self.sweep.plot.metrics or [name for name in usual if name in self.metrics]

    @property
    def fixed(self) -> Values:
        """The settings that no grid names."""
        return {k: v for c in self.cells for k, v in c.case.values.items() if k not in self.axes}

    def label(self, cell: Cell) -> dict[str, Any]:
        grid = {"grid": cell.case.grid} if len(self.sweep.axes) > 1 else {}
        return grid | {name: cell[name] for name in self.axes}

    def write(self, folder: Path) -> None:
        labels = list(self.label(self.cells[0]))
        steady = all(cell[speed] for cell in self.cells for speed in SPEEDS)
        summed = [name for name in self.metrics if name not in HOST]
        results = [name for name in summed if steady or name not in TIMES]
        rows = [
            self.label(cell)
            | cell.runs.get(seed, {})
            | outcome.speeds
            | {"seed": seed, "status": "failed" if outcome.error else "ok"}
            | {"error": outcome.error, "version": outcome.version, "source": outcome.source}
            for cell in self.cells
            for seed in self.sweep.seeds
            if (outcome := self._outcomes.get((cell.case.key, seed)))
        ]
        results += TEXTS if "chosen.waves" in self.metrics else ()
        columns = [*labels, "seed", "status", *results, "error", "version", "source"]
        write_csv(folder / "results.csv", columns, rows)
        kept = [name for name in SPEEDS if name not in labels and self.kept_speeds]
        write_csv(folder / "timings.csv", [*labels, "seed", *TIMES, *HOST, *kept], rows)
        summary = (
            self.label(cell)
            | {"metric": metric, "failed": len(cell.errors), "seeds": 0}
            | dict(zip(ESTIMATE_COLUMNS, found or (), strict=False))
            for cell in self.cells
            for metric in summed
            if (found := cell.estimate(metric)) or not cell.runs
        )
        write_csv(folder / "summary.csv", [*labels, "metric", "failed", *ESTIMATE_COLUMNS], summary)

    def _cell(self, case: Case) -> Cell:
        found = [o for seed in self.sweep.seeds if (o := self._outcomes.get((case.key, seed)))]
        runs = {one.seed: dict(one.measured) for one in found if not one.error}
        return Cell(case, runs, {one.seed: one.error for one in found if one.error})

    def _add_ratios(self, ratio: str, metric: str, scheme: str) -> None:
        """Divide the baseline's time by each run's, for the same seed and conditions.

        The baseline is the one that made the same choices or, if none did, the quickest.
        """
        baselines: dict[Conditions, Cell] = {}
        candidates = (cell for cell in self.cells if cell["scheme"] == scheme)
        for cell in sorted(candidates, key=lambda cell: fmean(cell.samples(metric) or [inf])):
            for conditions in cell.conditions:
                baselines.setdefault(conditions, cell)
        for cell in self.cells:
            baseline = next(filter(None, map(baselines.get, cell.conditions)), None)
            for seed, run in cell.runs.items():
                if baseline and run.get(metric) and metric in baseline.runs.get(seed, ()):
                    run[ratio] = baseline.runs[seed][metric] / run[metric]


def is_choice(name: str) -> bool:
    """Whether a setting is a way to do the job, in which a baseline may differ."""
    return name in CHOICES or name.startswith("scheme_params.")


def hashable(value: Any) -> Any:
    return (
        json.dumps(value, ensure_ascii=False, default=str)
        if isinstance(value, list | dict)
        else value
    )


def shown(value: Any) -> str:
    """Spell a setting as TOML does, but text without quotes."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(hashable(value))


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_csv_field, columns))
    writer.writerows([_csv_field(row.get(name)) for name in columns] for row in rows)
    write_whole(path, text.getvalue().encode(errors="replace"))


def _csv_field(value: Any) -> Any:
    """Keep numbers whole, and put an apostrophe before text that a spreadsheet would run."""
    if isinstance(value, float):
        return f"{value:.12g}"
    if isinstance(value, str) and (value.startswith(FORMULA_STARTS) or value.lstrip()[:1] == "="):
        return f"'{value}"
    return shown(value)
