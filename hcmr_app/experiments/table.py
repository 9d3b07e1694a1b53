"""A sweep's results: a row a point, gains over the baseline, and summaries over seeds."""

import csv
import io
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hcmr_app.experiments.estimates import Estimate, estimate, estimate_loss
from hcmr_app.experiments.metrics import METRICS, RESULTS, TIMINGS
from hcmr_app.experiments.points import Measured
from hcmr_app.experiments.spec import Case, Sweep, Values
from hcmr_app.experiments.store import Outcomes, read_outcomes, read_plan
from hcmr_app.settings import Settings
from hcmr_app.storage.files import write_whole

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DEFAULTS = {"kind": "run", "scheme": Settings().scheme}
STRONGEST_BASELINE = "zf"  # the same radios and nulls, with no coding
SCHEME_SETTINGS = ("scheme", "max_listeners")  # a run and its baseline differ only in these
ESTIMATE_COLUMNS = ("seeds", "mean", "ci_low", "ci_high", "median")


@dataclass(frozen=True)
class Cell:
    """One case, over all its seeds."""

    case: Case
    runs: dict[int, Measured]  # by seed, those that succeeded
    errors: dict[int, str]

    def __getitem__(self, name: str) -> Any:
        """Give a setting as the sweep file does, or None."""
        return self.case.values.get(name, DEFAULTS.get(name))

    def samples(self, metric: str) -> list[float]:
        return [run[metric] for run in self.runs.values() if metric in run]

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
        return estimate(samples)


class Table:
    def __init__(self, sweep: Sweep, outcomes: Outcomes) -> None:
        self.sweep, self._outcomes = sweep, outcomes
        self.axes = list(dict.fromkeys(name for axes in sweep.axes for name in axes))
        self.cells = [self._cell(case) for case in sweep.cases]
        self._add_gains("gain", sweep.baseline)
        self._add_gains("gain_over_zf", STRONGEST_BASELINE)
        found = {name for cell in self.cells for run in cell.runs.values() for name in run}
        self.metrics = [name for name in METRICS if name in found]
        self.failed = sum(len(cell.errors) for cell in self.cells)
        self.succeeded = sum(len(cell.runs) for cell in self.cells)
        self.missing = len(self.cells) * len(sweep.seeds) - self.failed - self.succeeded

    @classmethod
    def read(cls, folder: Path) -> Table:
        return cls(read_plan(folder), read_outcomes(folder))

    @property
    def headline(self) -> list[str]:
        """The metrics to show when there is room for few."""
        wanted = self.sweep.plot.metrics or [
            "bits_per_sample",
            "gain",
            "gain_over_zf",
            "airtime_s",
            "frame_loss",
        ]
        return [name for name in wanted if name in self.metrics]

    @property
    def fixed(self) -> Values:
        """The settings that no grid names."""
        return {k: v for k, v in self.cells[0].case.values.items() if k not in self.axes}

    def label(self, cell: Cell) -> dict[str, Any]:
        grid = {"grid": cell.case.grid} if len(self.sweep.axes) > 1 else {}
        return grid | {name: cell[name] for name in self.axes}

    def write(self, folder: Path) -> None:
        labels = list(self.label(self.cells[0]))
        results = [name for name in self.metrics if name in RESULTS]
        rows = [
            self.label(cell)
            | cell.runs.get(seed, {})
            | {"seed": seed, "status": "failed" if outcome.error else "ok"}
            | {"error": outcome.error, "version": outcome.version, "source": outcome.source}
            for cell in self.cells
            for seed in self.sweep.seeds
            if (outcome := self._outcomes.get((cell.case.key, seed)))
        ]
        columns = [*labels, "seed", "status", *results, "error", "version", "source"]
        write_csv(folder / "results.csv", columns, rows)
        write_csv(folder / "timings.csv", [*labels, "seed", *TIMINGS], rows)
        summary = (
            self.label(cell)
            | {"metric": metric, "failed": len(cell.errors), "seeds": 0}
            | dict(zip(ESTIMATE_COLUMNS, found or (), strict=False))
            for cell in self.cells
            for metric in results
            if (found := cell.estimate(metric)) or not cell.runs
        )
        write_csv(folder / "summary.csv", [*labels, "metric", "failed", *ESTIMATE_COLUMNS], summary)

    def _cell(self, case: Case) -> Cell:
        found = [o for seed in self.sweep.seeds if (o := self._outcomes.get((case.key, seed)))]
        runs = {one.seed: dict(one.measured) for one in found if not one.error}
        return Cell(case, runs, {one.seed: one.error for one in found if one.error})

    def _add_gains(self, metric: str, scheme: str) -> None:
        """Divide the baseline's airtime by each run's, for the same seed and other settings."""
        candidates = (cell for cell in self.cells if cell["scheme"] == scheme)
        # Of several, the last is kept: the one with the most listeners.
        ranked = sorted(candidates, key=lambda cell: float(cell["max_listeners"] or "inf"))
        baselines = {_conditions(cell): cell.runs for cell in ranked}
        for cell in self.cells:
            baseline = baselines.get(_conditions(cell), {})
            for seed, run in cell.runs.items():
                if run.get("airtime_s") and seed in baseline:
                    run[metric] = baseline[seed]["airtime_s"] / run["airtime_s"]


def _conditions(cell: Cell) -> frozenset[tuple[str, Any]]:
    values = DEFAULTS | cell.case.values
    return frozenset(
        (name, hashable(value)) for name, value in values.items() if name not in SCHEME_SETTINGS
    )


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
