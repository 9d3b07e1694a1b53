"""A whole run: check, read, start the nodes, run the stages, and publish the results."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from hcmr_app.inputs.files import PathLike, find_files
from hcmr_app.inputs.formats import open_reader, read_dataset
from hcmr_app.mapreduce.codec import Pair
from hcmr_app.mapreduce.job import Outcome, load_job
from hcmr_app.mapreduce.parts import part_name
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import place
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.coordinator import Coordinator
from hcmr_app.runtime.nodes.local import LocalNetwork
from hcmr_app.runtime.nodes.network import Network
from hcmr_app.runtime.progress import show_progress
from hcmr_app.runtime.run_report import MAX_LISTED, build_report, settings_as_data
from hcmr_app.settings import Settings, settings_from
from hcmr_app.storage.checkpoint import Checkpoint, Identity
from hcmr_app.storage.results import ResultsFolder
from phy.errors import BadInput

# These settings change neither results nor airtime unless nodes fail, so may differ on resuming.
_FREE_ON_RESUME = (
    *(
        "fail",
        "slow",
        "dask",
        "dask_workers",
        "processes",
        "liveness_s",
        "straggler_grace_s",
        "max_input_bytes",
    ),
    *("checkpoint_interval_s", "record", "gnuradio_python", "pluto", "params"),
)


@dataclass(frozen=True)
class Result:
    out: Path | None
    parts: list[Path]
    report: dict[str, Any] = field(repr=False)  # what report.json holds
    _outcome: Outcome | None = field(repr=False)

    def pairs(self) -> list[Pair]:
        """Give the output with its types, sorted by key. `sort` gives (line, None)."""
        if self._outcome is None:
            raise BadInput(f"This run had finished before it was resumed. Read {self.out}.")
        return self._outcome.stage.read(self._outcome.outputs)


def run(
    job: Any,
    inputs: PathLike | Iterable[PathLike],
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
    function, or a module or object with `map` and `reduce`. The keywords are the settings of
    docs/settings.md, such as `scheme="packed"` or `link={"feedback_bits": 6}`.
    Raises BadInput or RunFailed.
    """
    checked = settings_from(settings, config)
    return run_with(checked, job, inputs, out, overwrite, resume, progress)


def run_with(
    settings: Settings,
    job: Any,
    inputs: PathLike | Iterable[PathLike],
    out: PathLike | None = None,
    overwrite: bool = False,
    resume: bool = False,
    progress: bool = False,
) -> Result:
    """As `run`, with settings that are built already."""
    cluster = Cluster.from_settings(settings)
    _check_against_cluster(settings, cluster.nodes)
    placement = place(settings.scheme, cluster, settings.functions, settings.max_listeners)
    backend = Backend(settings)
    backend.check(cluster.nodes)
    if out is None and (resume or settings.record):
        raise BadInput("Resuming and recording need a results folder. Give `out`.")
    path = None if out is None else Path(out)
    files = find_files([inputs] if isinstance(inputs, str | os.PathLike) else inputs, path)
    folder = path and ResultsFolder(path, overwrite, resume, settings.checkpoint_interval_s)

    with ExitStack() as stack:
        loaded = stack.enter_context(load_job(job, settings.params))
        reader = open_reader(files, loaded.input_format, settings)
        if folder:
            stack.enter_context(folder.claimed(settings.record))
        dataset = read_dataset(files, loaded.input_format, reader)
        identity = Identity(reader.digest.hexdigest(), loaded.digest, _digest(settings, cluster))
        if folder and (report := folder.begin(identity, settings.record)):
            return _result(path, report, None)

        checkpoint = folder.checkpoint if folder else Checkpoint(None, 0)
        recordings = folder.new_recordings() if folder and settings.record else None
        with (
            backend.open_medium(cluster.nodes) as medium,
            _nodes(settings, cluster.nodes, medium, recordings) as network,
            show_progress(progress) as bar,
        ):
            coordinator = Coordinator(network, placement, settings, checkpoint, bar)
            outcome = loaded.execute(dataset, coordinator.shares, coordinator.run_stage)
            report = build_report(
                coordinator,
                cluster,
                medium,
                job=loaded.name,
                inputs=[str(file) for file in files[:MAX_LISTED]],
                input_bytes=reader.size_bytes,
                files=[*map(part_name, range(len(outcome.outputs))), *outcome.files],
                digests=identity,
            )
        if folder:
            folder.publish(_files(outcome), report)
    return _result(path, report, outcome)


@contextmanager
def _nodes(
    settings: Settings, count: int, medium: Any, recordings: Path | None
) -> Iterator[Network]:
    """Start the nodes and open their radios. Every way out closes them all."""
    nodes = range(1, count + 1)
    with ExitStack() as stack:
        network: Network
        if settings.dask:
            from hcmr_app.runtime.nodes.dask import DaskNetwork

            network = stack.enter_context(closing(DaskNetwork(nodes, settings)))
            medium = medium and network.serve(medium)
        else:
            network = stack.enter_context(closing(LocalNetwork(nodes, settings)))
        network.ask("open", dict.fromkeys(nodes, (medium, recordings)))
        yield network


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


def _digest(settings: Settings, cluster: Cluster) -> str:
    data = settings_as_data(settings)
    kept = {name: value for name, value in data.items() if name not in _FREE_ON_RESUME}
    kept["functions"] = settings.functions or cluster.nodes
    return hashlib.sha256(msgspec.json.encode(kept, order="sorted")).hexdigest()


def _files(outcome: Outcome) -> Iterator[tuple[str, bytes]]:
    for function, output in enumerate(outcome.outputs):
        yield part_name(function), outcome.stage.render(output)
    yield from outcome.files.items()


def _result(out: Path | None, report: dict[str, Any], outcome: Outcome | None) -> Result:
    parts = [out / part_name(function) for function in range(report["functions"])] if out else []
    return Result(out, parts, report, outcome)
