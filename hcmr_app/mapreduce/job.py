"""A job: found by name, file or object, given its parameters, and run stage by stage."""

import hashlib
import inspect
import math
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from numbers import Integral, Real
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from hcmr_app.inputs.datasets import Dataset
from hcmr_app.inputs.formats import FORMATS
from hcmr_app.mapreduce import JOB_NAMES
from hcmr_app.mapreduce.fingerprint import fingerprint, reached_code
from hcmr_app.mapreduce.stages import HOOK_ARGUMENTS, HOOKS, SHARED, AnyStage, Stage
from hcmr_app.mapreduce.user_code import note_used
from hcmr_app.storage.ownership import is_free_name
from hcmr_app.values.codec import Pair
from hcmr_app.values.job_errors import JobError, blame, brief
from hcmr_app.values.parameters import Binder
from phy.errors import BadInput, unknown_name
from phy.plugins.files import importing_from, is_own, run_file
from phy.plugins.shipping import sent_whole

# Takes a stage, its dataset and whether that stays on the nodes. Gives each function's output.
type RunStage = Callable[[AnyStage, Dataset, bool], list[bytes]]
type Record = Callable[[dict[str, float | None]], None]  # None stands for NaN or an infinity


class JobInput:
    """What a job's `stages` function may ask about its input."""

    def __init__(self, dataset: Dataset, shares: Sequence[float], record: Record) -> None:
        self._dataset = dataset
        self._record = record
        self.shares = tuple(shares)  # of the keys, for each reduce function, to load nodes evenly
        self.shapes: list[tuple[int, int]] = getattr(dataset, "shapes", [])

    def sample(self, count: int) -> list[Any]:
        """Draw up to `count` lines, long ones more often, or pairs. Every run draws the same."""
        return self._dataset.sample(count)

    def records(self) -> Iterator[Pair]:
        return zip(*self._dataset.whole().records(), strict=True)

    def record(self, **numbers: float) -> None:
        """Keep numbers, such as a loss, in the report's `job_metrics`."""
        self._record({name: _as_metric(name, number) for name, number in numbers.items()})


def _as_metric(name: str, number: Any) -> float | None:
    if isinstance(number, np.ndarray | np.generic) and number.size == 1:
        number = number.item()
    if not isinstance(number, Real):
        raise JobError(f"data.record takes real numbers, but {name} is {brief(number)}.")
    if isinstance(number, Integral):
        return int(number)
    return float(number) if math.isfinite(number) else None


@dataclass(frozen=True)
class Outcome:
    stage: AnyStage  # the last one
    outputs: list[bytes]  # of each reduce function
    files: Mapping[str, bytes]  # what `stages` returned


@dataclass(frozen=True)
class Job:
    name: str
    input_format: str
    stages: Callable[[JobInput], Any] | list[AnyStage]
    digest: str  # of its code and parameters
    folder: str  # of its file, or else the working folder
    built_in: str  # its name and a digest of its parameters, which outlast its code; or else ""

    def execute(
        self,
        dataset: Dataset,
        shares: Sequence[float],
        run_stage: RunStage,
        record: Record = lambda numbers: None,
    ) -> Outcome:
        """Run the stages in turn, each on its `source` or else on the output of the one before.

        A source gives the very same dataset each time, for as long as the job can name it.
        """
        data = JobInput(dataset, shares, record)
        last: _Output | None = None
        function = self.stages if callable(self.stages) else None
        with blame("stages", function):
            steps = _as_generator(function(data) if function else self.stages)
        while True:
            with blame("stages", function):
                try:
                    stage = steps.send(last)
                except StopIteration as stop:
                    files = _checked_files(stop.value or {})
                    break
            if not isinstance(stage, AnyStage):
                raise BadInput(f"The job's stages must be Stage objects, not {stage!r}.")
            if isinstance(stage, Stage) and (source := stage.source) is not None:
                stage = replace(stage, source=None)
                outputs = run_stage(stage, _dataset_of(source), True)
            else:
                outputs = run_stage(stage, dataset if last is None else last._dataset, False)
            stage.check(outputs)
            last = _Output(stage, outputs)
        if last is None:
            raise BadInput(f"The job {self.name} has no stages. Give it at least one.")
        return Outcome(last._stage, last._outputs, files)


def _dataset_of(source: Any) -> Dataset:
    if not isinstance(source, JobInput | _Output):
        raise JobError(
            "A stage's source must be the job's input, or what an earlier yield gave back, "
            f"unchanged. It cannot be {brief(source)}."
        )
    return source._dataset


def _checked_files(returned: Any) -> dict[str, bytes]:
    """Check the further files that `stages` returned, before anything is written."""
    if not isinstance(returned, Mapping):
        raise JobError(f"The job's stages may return {{file name: bytes}}, not {brief(returned)}.")
    for name, data in returned.items():
        if not is_free_name(name):
            raise JobError(
                f"The job's stages cannot write a file named {brief(name)}. Give a plain name "
                "with no folder, other than those of the parts, the report and the recording."
            )
        if not isinstance(data, bytes | bytearray | memoryview):
            raise JobError(
                f"The job's stages gave {type(data).__name__} for the file {name}, not bytes. "
                "For text, use .encode()."
            )
    return dict(returned)


def _as_generator(steps: Any) -> Generator[AnyStage, Any, Any]:
    return steps if isinstance(steps, Generator) else (stage for stage in steps)


class _Output(Sequence[Pair]):
    """What a `yield` gives back: a stage's pairs, decoded only if the job looks at them."""

    def __init__(self, stage: AnyStage, outputs: list[bytes]) -> None:
        self._stage = stage
        self._outputs = outputs

    @cached_property
    def _dataset(self) -> Dataset:
        return self._stage.as_input(self._outputs)

    @cached_property
    def _pairs(self) -> list[Pair]:
        return self._stage.read(self._outputs)

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, index: Any) -> Any:
        return self._pairs[index]

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._pairs)


@contextmanager
def load_job(job: Any, params: Mapping[str, Any]) -> Iterator[Job]:
    """Load a built-in name, a path, stages, or an object that has a job file's attributes."""
    if isinstance(job, str) and job in JOB_NAMES:
        module = import_module(f"hcmr_app.jobs.{job.replace('-', '_')}")
        yield _build(job, module, params, inspect.getsource(module).encode())
    elif isinstance(job, str | os.PathLike):
        path = Path(job)
        if path.suffix != ".py":
            raise unknown_name("built-in job", str(job), JOB_NAMES, ", or give a .py file")
        with importing_from(path.resolve().parent) as imported:
            module, code = run_file(path, "job")
            beside = [helper for helper in imported() if _lies_in(path.resolve().parent, helper)]
            with sent_whole(beside):
                yield _build(str(path), module, params, code + fingerprint(beside))
    else:
        name = getattr(job, "__name__", type(job).__name__)
        modules, code = _own_modules(job), fingerprint(job)
        for reached in reached_code(job):
            note_used(reached)
        if isinstance(job, AnyStage | list | tuple) or inspect.isroutine(job):
            job = SimpleNamespace(stages=[job] if isinstance(job, AnyStage) else job)
        with importing_from(), sent_whole(modules):
            yield _build(name, job, params, code)


def _lies_in(folder: Path, module: ModuleType) -> bool:
    file, package = Path(str(module.__file__)), module.__name__.partition(".")[0]
    return file == folder / f"{package}.py" or file.is_relative_to(folder / package)


def _build(name: str, source: Any, params: Mapping[str, Any], code: bytes) -> Job:
    attributes = _attributes(source)
    input_format = attributes.get("input_format", "text")
    if input_format not in FORMATS:
        raise unknown_name("input_format", str(input_format), FORMATS)
    binder = Binder(name, params)
    stages = attributes.get("stages")
    if stages is None:
        hooks = {hook: attributes[hook] for hook in HOOKS if attributes.get(hook)}
        if not hooks.keys() & {"map", "map_batch"}:
            raise BadInput(f"The job {name} has no map. Define map(key, value), or stages.")
        if "reduce" not in hooks:
            raise BadInput(f"The job {name} has no reduce. Define reduce(key, values).")
        stages = [Stage(**hooks)]
    if callable(stages):
        stages = binder.bind(stages, 1)
    else:
        stages = [_bind_stage(binder, stage) for stage in stages]
    binder.check()
    used = fingerprint(sorted(binder.used.items()))
    digest = hashlib.sha256(code + used).hexdigest()
    built_in = f"{name} {used.hex()}" if name in JOB_NAMES else ""
    folder = Path(name).resolve().parent if name.endswith(".py") else Path.cwd()
    return Job(name, input_format, stages, digest, str(folder), built_in)


def _attributes(source: Any) -> dict[str, Any]:
    names = (*HOOKS, "stages", "input_format")
    if isinstance(source, Mapping):
        return {name: source[name] for name in names if name in source}
    return {name: getattr(source, name) for name in names if hasattr(source, name)}


def _bind_stage(binder: Binder, stage: Any) -> Any:
    if not isinstance(stage, Stage):
        return stage
    hooks = stage.hooks().items()
    return replace(stage, **{name: binder.bind(f, HOOK_ARGUMENTS, [SHARED]) for name, f in hooks})


def _own_modules(job: Any) -> list[ModuleType]:
    """Find the user's modules that define a job's functions."""
    parts = job if isinstance(job, list | tuple) else [job]
    hooks = [hook for part in parts for hook in (part, *_attributes(part).values())]
    found = (inspect.getmodule(getattr(hook, "func", hook)) for hook in hooks)  # through partials
    return [module for module in found if module and is_own(module)]
