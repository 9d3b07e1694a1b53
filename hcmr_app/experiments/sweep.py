"""Running sweeps: check everything first, measure what is missing, and write the tables."""

import os
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from hcmr_app.experiments.cases import Contents, Run, build, identify
from hcmr_app.experiments.execution import Executor
from hcmr_app.experiments.metrics import SPEEDS
from hcmr_app.experiments.points import Outcome, Point
from hcmr_app.experiments.spec import Source, Sweep, read_sweep
from hcmr_app.experiments.store import Journal, Outcomes, claimed
from hcmr_app.experiments.table import Table
from hcmr_app.experiments.tally import Tally
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.provenance import source_digest
from hcmr_app.settings import SEAMS
from phy.errors import RunFailed, unknown_name

type PathLike = str | os.PathLike[str]


def run_sweep(
    file: Source,
    out: PathLike,
    *,
    workers: int | None = None,
    dask: str | None = None,
    quick: bool = False,
    overwrite: bool = False,
    rerun: bool = False,
    progress: bool = False,
) -> Table:
    """Run a sweep, or the rest of it, and write its CSV files.

    `file` is a TOML file, or a dict with the same entries. A dict's paths start from the working
    folder, and its job, scheme, precoder, estimator and radio may be objects. With `rerun`,
    points that ran a file which has since changed are measured again.
    """
    sweep = load(file, quick)
    with closing(Executor(workers, dask)) as executor, claimed(Path(out)):
        return finish(Journal(Path(out), sweep, overwrite, rerun), executor, progress)


def load(file: Source, quick: bool) -> Sweep:
    sweep = identify(read_sweep(file, quick))
    schemes = dict.fromkeys(
        [*SEAMS["scheme"].names, *(c.values.get("scheme") for c in sweep.cases)]
    )
    if sweep.baseline not in schemes:
        raise unknown_name("baseline", sweep.baseline, filter(None, schemes))
    return sweep


def finish(journal: Journal, executor: Executor, progress: bool) -> Table:
    """Measure each point that has not succeeded yet."""
    sweep = journal.sweep
    cases = _cases(sweep)
    # A seed at a time, so that an unfinished sweep has whole curves.
    points = [
        replace(point, seed=seed)
        for seed in sweep.seeds
        for key, point in cases.items()
        if not journal.is_done(key, seed)
    ]
    total = len(cases) * len(sweep.seeds)
    tally = Tally(sweep.figure or sweep.title, total - len(points), total, progress)

    def record(outcome: Outcome) -> None:
        journal.record(outcome)
        tally.add(failed=bool(outcome.error))

    if points:
        executor.start()
    journal.begin()
    try:
        with tally:
            while points:
                now, points = _at_kept_speeds(points, cases, journal.outcomes)
                executor.run(now, record)
    except BaseException:
        with suppress(RunFailed):  # on a full disk, the first failure is the one to name
            Table(sweep, journal.outcomes).write(journal.folder)
        raise
    table = Table(sweep, journal.outcomes)
    table.write(journal.folder)
    return table


def _cases(sweep: Sweep) -> dict[str, Point]:
    """Give a point of each case, by its key."""
    contents, points = Contents(), {}
    for case in sweep.cases:
        values = sweep.located(case)
        task, settings = build(values, 0)
        digest = source_digest() + contents.digest(task, settings)
        point = Point(case.key, 0, values, digest, Backend(settings).exclusive)
        if isinstance(task, Run):
            job = repr((case.values.get("job", task.job), settings.params, task.columns))
            point = replace(point, job=job, needs_speeds=settings.needs_speeds or task.tune)
        points[case.key] = point
    return points


def _at_kept_speeds(
    points: list[Point], cases: dict[str, Point], outcomes: Outcomes
) -> tuple[list[Point], list[Point]]:
    """Split off the points to run now: one to measure each job's speeds if need be, or else all.

    Every case of a job then has those speeds, unless it has been begun without them.
    """
    begun = {
        key: one.speeds for (key, _), one in outcomes.items() if key in cases and not one.error
    }
    kept: dict[str, dict[str, float]] = {}
    for key, speeds in begun.items():
        kept[cases[key].job] = speeds | kept.get(cases[key].job, {})
    points = [replace(p, speeds=begun.get(p.key, kept.get(p.job, {}))) for p in points]
    firsts: dict[str, Point] = {}
    for point in sorted(points, key=lambda point: -(point.values.get("megabytes") or 0)):
        if point.needs_speeds and not all(map(point.settings.get, SPEEDS)):
            firsts.setdefault(point.job, point)
    if not firsts:
        return points, []
    return list(firsts.values()), [point for point in points if point is not firsts.get(point.job)]
