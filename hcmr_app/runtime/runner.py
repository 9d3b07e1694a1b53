"""A whole run: check, read, start the nodes, run the stages, and publish the results."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from hcmr_app.inputs.files import PathLike, find_inputs
from hcmr_app.inputs.formats import open_reader, read_dataset
from hcmr_app.inputs.remarks import Remarks
from hcmr_app.mapreduce import user_code
from hcmr_app.mapreduce.fingerprint import reached_code
from hcmr_app.mapreduce.job import Outcome, load_job
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import Placement, place
from hcmr_app.resuming.accounts import MAX_LISTED
from hcmr_app.resuming.checkpoint import Checkpoint
from hcmr_app.resuming.identity import Choices, Identity
from hcmr_app.resuming.results import ResultsFolder
from hcmr_app.runtime.air import Air
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.coordinator import Coordinator
from hcmr_app.runtime.nodes.start import started_nodes
from hcmr_app.runtime.progress import show_progress
from hcmr_app.runtime.provenance import users_parts
from hcmr_app.runtime.run_report import build_report, settings_as_data
from hcmr_app.runtime.stage_run import run_stage
from hcmr_app.settings import AUTO, SEAMS, Settings, settings_from
from hcmr_app.storage.ownership import RECORDINGS, Digests
from hcmr_app.storage.parts import part_name
from hcmr_app.storage.report import Report
from hcmr_app.values.codec import Pair
from phy.errors import BadInput
from phy.plugins import Plugin
from phy.plugins.files import importing_from

MAX_VALUES = 5_000_000  # of a stage that goes in waves
_USUAL = {"reduce_shares": "even", "waves": 1}


@dataclass(frozen=True)
class Result:
    out: Path | None
    parts: list[Path]
    report: Report = field(repr=False)  # what report.json holds
    _outcome: Outcome | None = field(repr=False)

    def pairs(self) -> list[Pair]:
        """Give the output with its types, sorted by key. `sort` gives (line, None)."""
        if self._outcome is None:
            raise BadInput(f"This run had finished before it was resumed. Read {self.out}.")
        return self._outcome.stage.read(self._outcome.outputs)


def run(
    job: Any,
    inputs: Any,
    out: PathLike | None = None,
    *,
    config: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
    **settings: Any,
) -> Result:
    """Run a job over the coded shuffle. With no `out`, nothing is written.

    `job` is a built-in name, a path to a job file, a Stage or a list of them, a `stages`
    function, or a module or object with `map` and `reduce`. `inputs` is a path, an array of rows
    or several of either. The keywords are the settings of
    docs/settings.md, such as `scheme="packed"` or `link={"feedback_bits": 6}`.
    Raises BadInput or RunFailed.
    """
    checked = settings_from(settings, config)
    return run_with(checked, job, inputs, out, overwrite, resume, progress)


def run_with(
    settings: Settings,
    job: Any,
    inputs: Any,
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> Result:
    """As `run`, with settings that are built already."""
    path = None if out is None else Path(out)
    _check_out(settings, path, resume)
    folder = path and ResultsFolder(path, overwrite, resume, settings.checkpoint_interval_s)
    remarks = Remarks(settings.max_bad_records)

    with ExitStack() as stack:
        code = stack.enter_context(_watching_code(settings))
        is_auto = settings.scheme == AUTO
        cluster = Cluster.from_settings(settings, least_if_open=is_auto)
        _check_against_cluster(settings, cluster.nodes)
        choices = _choices(settings, cluster.nodes)
        placement = None if is_auto else _place(settings, cluster)
        backend = Backend(settings)
        backend.check(cluster.nodes)
        files = find_inputs(inputs, path, remarks)
        loaded = stack.enter_context(load_job(job, settings.params))
        reader = open_reader(files, loaded.input_format, settings, remarks)
        if folder:
            stack.enter_context(folder.claimed(settings.record))
        dataset = read_dataset(files, loaded.input_format, reader)
        digests = Digests(
            reader.digest.hexdigest(), loaded.digest, choices.digest(), loaded.built_in
        )
        identity = Identity(digests=digests, choices=choices, code=code, folder=loaded.folder)
        if folder and (finished := folder.begin(identity)):
            return _result(path, finished, None)

        checkpoint = folder.checkpoint if folder else Checkpoint(None, 0)
        recordings = folder.new_recordings() if folder and settings.record else None
        with (
            backend.open_medium(cluster.nodes) as medium,
            started_nodes(settings, cluster.nodes, medium, recordings) as network,
            show_progress(progress) as bar,
        ):
            air = Air(network, cluster.nodes, settings, checkpoint.accounts())
            way = settings
            if settings.needs_speeds:
                from hcmr_app.runtime.choosing import settle

                settings, way = settle(settings, loaded, dataset, air)
            cluster, waves = Cluster.from_settings(way), way.waves or 1
            placement = placement or _place(way, cluster)
            if warning := placement.warning(dataset.size_bytes, waves):
                print(f"hcmr: {warning}", file=sys.stderr, flush=True)
            coordinator = Coordinator(
                air, dataset, cluster, placement, waves, settings, checkpoint, bar
            )
            run = partial(run_stage, coordinator)
            outcome = loaded.execute(dataset, coordinator.shares, run, coordinator.record)
            report = build_report(
                coordinator,
                medium,
                job=loaded.name,
                inputs=[str(file) for file in files[:MAX_LISTED]],
                input_bytes=reader.size_bytes,
                files=[*map(part_name, range(len(outcome.outputs))), *outcome.files],
                digests=digests,
                code=dict(sorted(code.items())),
                bad_records=remarks.bad_records,
            )
        report["notes"] += [*remarks.notes(), *filter(None, [warning])]
        if folder:
            report["notes"] += folder.notes
            folder.publish(_files(outcome), report)
    return _result(path, report, outcome)


@contextmanager
def _watching_code(settings: Settings) -> Iterator[user_code.Code]:
    """Log the user's files, from those of the parts on. These too may import helpers late."""
    named = (attrgetter(setting)(settings) for setting in SEAMS)
    plugins = [part for part in named if isinstance(part, Plugin)]
    folders = dict.fromkeys(folder for plugin in plugins for folder in plugin.folders)
    with importing_from(*folders), user_code.watching() as code:
        for plugin in plugins:
            for reached in (
                *reached_code(plugin.source),
                *(plugin.helpers if plugin.digest else ()),
            ):
                user_code.note_used(reached)
        yield code


def _place(settings: Settings, cluster: Cluster) -> Placement:
    placement = place(settings.scheme, cluster, settings.functions, settings.max_listeners)
    waves, chunks, functions = settings.waves or 1, placement.chunk_count, placement.functions
    if waves > 1 and (count := waves * chunks * functions) > MAX_VALUES:
        raise BadInput(
            f"{waves:,} waves of {chunks:,} chunks for {functions:,} functions make {count:,} "
            f"values; the limit is {MAX_VALUES:,}. Use fewer waves."
        )
    return placement


def _check_against_cluster(settings: Settings, nodes: int) -> None:
    if settings.functions is not None and settings.functions < nodes:
        raise BadInput(
            f"Each of the {nodes} nodes needs a reduce function, so --functions must be at least "
            f"{nodes}, not {settings.functions}."
        )
    for option, named in (("fail", settings.failures()), ("slow", settings.delays_s())):
        for node in named:
            if not 1 <= node <= nodes:
                raise BadInput(f"--{option} names node {node}, but the nodes are 1 to {nodes}.")


def _check_out(settings: Settings, out: Path | None, resume: bool) -> None:
    if out is None and (resume or settings.record):
        raise BadInput("Resuming and recording need a results folder. Give `out`.")
    replayed = settings.replay and Path(settings.replay).resolve()
    if out and settings.record and replayed in (out.resolve(), (out / RECORDINGS).resolve()):
        raise BadInput(f"Recording in {out} would replace what is replayed. Name another --out.")


def _choices(settings: Settings, nodes: int) -> Choices:
    derived = {"functions": settings.functions or nodes, **users_parts(settings)}
    values = settings_as_data(settings)
    if settings.scheme != AUTO:  # for which alone a default differs from the same value given
        values |= {name: None for name, usual in _USUAL.items() if values[name] == usual}
    return Choices.of(values, derived)


def _files(outcome: Outcome) -> Iterator[tuple[str, bytes]]:
    for function, output in enumerate(outcome.outputs):
        yield part_name(function), outcome.stage.render(output)
    yield from outcome.files.items()


def _result(out: Path | None, report: Report, outcome: Outcome | None) -> Result:
    parts = [out / part_name(function) for function in range(report["functions"])] if out else []
    return Result(out, parts, report, outcome)
