"""Running sweeps: check everything first, measure what is missing, and write the tables."""

import os
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from msgspec.structs import replace

from hcmr_app.experiments.cases import Contents, build, identify
from hcmr_app.experiments.execution import Executor
from hcmr_app.experiments.points import Outcome, Point
from hcmr_app.experiments.spec import Source, Sweep, read_sweep
from hcmr_app.experiments.store import Journal, claimed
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
    points = list(_waiting_points(journal))
    total = len({case.key for case in sweep.cases}) * len(sweep.seeds)
    tally = Tally(sweep.figure or sweep.title, total - len(points), total, progress)

    def record(outcome: Outcome) -> None:
        journal.record(outcome)
        tally.add(failed=bool(outcome.error))

    if points:
        executor.start()
    journal.begin()
    try:
        with tally:
            executor.run(points, record)
    except BaseException:
        with suppress(RunFailed):  # on a full disk, the first failure is the one to name
            Table(sweep, journal.outcomes).write(journal.folder)
        raise
    table = Table(sweep, journal.outcomes)
    table.write(journal.folder)
    return table


def _waiting_points(journal: Journal) -> Iterator[Point]:
    """Go a seed at a time, so that an unfinished sweep has whole curves."""
    sweep, contents = journal.sweep, Contents()
    points = {}
    for case in sweep.cases:
        values = sweep.located(case)
        task, settings = build(values, 0)
        digest = source_digest() + contents.digest(task, settings)
        points[case.key] = Point(case.key, 0, values, digest, Backend(settings).exclusive)
    for seed in sweep.seeds:
        for key, point in points.items():
            if not journal.is_done(key, seed):
                yield replace(point, seed=seed)
