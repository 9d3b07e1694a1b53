"""A job: found by name, file or object, given its parameters, and run stage by stage."""

import hashlib
import inspect
import os
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, time
from functools import partial
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

import msgspec

from hcmr_app.inputs.datasets import Dataset
from hcmr_app.inputs.formats import FORMATS
from hcmr_app.jobs import JOB_NAMES, WITH_PLAIN_VERSION
from hcmr_app.mapreduce.codec import Pair
from hcmr_app.mapreduce.fingerprint import fingerprint, reached_code
from hcmr_app.mapreduce.job_errors import JobError, blame, brief
from hcmr_app.mapreduce.stages import AnyStage, ByteStage, Stage
from hcmr_app.mapreduce.user_code import note_used
from hcmr_app.storage.ownership import is_free_name
from phy.errors import BadInput, unknown_name
from phy.plugins.files import importing_from, is_own, run_file
from phy.plugins.shipping import sent_whole

HOOKS = ("map", "reduce", "combine", "partition", "map_batch")
HOOK_ARGUMENTS = 2  # any further ones are the job's parameters

type RunStage = Callable[[AnyStage, Dataset], list[bytes]]


class JobInput:
    """What a job's `stages` function may ask about its input."""

    def __init__(self, dataset: Dataset, shares: Sequence[float]) -> None:
        self._dataset = dataset
        self.shares = tuple(shares)  # of the keys, for each reduce function, to load nodes evenly
        self.shapes: list[tuple[int, int]] = getattr(dataset, "shapes", [])

    def sample(self, count: int) -> list[Any]:
        """Draw up to `count` lines, long ones more often, or pairs. Every run draws the same."""
        return self._dataset.sample(count)

    def records(self) -> Iterator[Pair]:
        return zip(*self._dataset.whole().records(), strict=True)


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
    former: Job | None = None  # the same job as an earlier release had it

    def execute(self, dataset: Dataset, shares: Sequence[float], run_stage: RunStage) -> Outcome:
        """Run the stages in turn, each on the output of the one before."""
        last: Outcome | None = None

        def advance(stage: AnyStage) -> Outcome:
            if not isinstance(stage, AnyStage):
                raise BadInput(f"The job's stages must be Stage objects, not {stage!r}.")
            data = last.stage.as_input(last.outputs) if last else dataset
            outputs = run_stage(stage, data)
            stage.check(outputs)
            return Outcome(stage, outputs, {})

        if isinstance(self.stages, list):
            for stage in self.stages:
                last = advance(stage)
        else:
            with blame("stages", self.stages):
                steps = _as_generator(self.stages(JobInput(dataset, shares)))
            while True:
                with blame("stages", self.stages):
                    try:
                        stage = steps.send(_LazyPairs(last) if last else None)
                    except StopIteration as stop:
                        last = last and replace(last, files=_checked_files(stop.value or {}))
                        break
                last = advance(stage)
        if last is None:
            raise BadInput(f"The job {self.name} has no stages. Give it at least one.")
        return last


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


class _LazyPairs(Sequence[Pair]):
    """A stage's output, decoded only if the job looks at it."""

    def __init__(self, outcome: Outcome) -> None:
        self._read = partial(outcome.stage.read, outcome.outputs)
        self._pairs: list[Pair] | None = None

    def _all(self) -> list[Pair]:
        if self._pairs is None:
            self._pairs = self._read()
        return self._pairs

    def __len__(self) -> int:
        return len(self._all())

    def __getitem__(self, index: Any) -> Any:
        return self._all()[index]

    def __iter__(self) -> Iterator[Pair]:
        return iter(self._all())


@contextmanager
def load_job(job: Any, params: Mapping[str, Any]) -> Iterator[Job]:
    """Load a built-in name, a path, stages, or an object that has a job file's attributes."""
    if isinstance(job, str) and job in JOB_NAMES:
        former = _built_in(job, "jobs.plain", params) if job in WITH_PLAIN_VERSION else None
        yield replace(_built_in(job, "jobs", params), former=former)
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


def _built_in(name: str, package: str, params: Mapping[str, Any]) -> Job:
    module = import_module(f"hcmr_app.{package}.{name.replace('-', '_')}")
    return _build(name, module, params, inspect.getsource(module).encode())


def _lies_in(folder: Path, module: ModuleType) -> bool:
    file, package = Path(str(module.__file__)), module.__name__.partition(".")[0]
    return file == folder / f"{package}.py" or file.is_relative_to(folder / package)


def _build(name: str, source: Any, params: Mapping[str, Any], code: bytes) -> Job:
    attributes = _attributes(source)
    input_format = attributes.get("input_format", "text")
    if input_format not in FORMATS:
        raise unknown_name("input_format", str(input_format), FORMATS)
    binder = _Binder(name, params)
    stages = attributes.get("stages")
    if stages is None:
        hooks = {hook: attributes[hook] for hook in HOOKS if attributes.get(hook)}
        if not hooks.keys() & {"map", "map_batch"}:
            raise BadInput(f"The job {name} has no map. Define map(key, value), or stages.")
        if "reduce" not in hooks:
            raise BadInput(f"The job {name} has no reduce. Define reduce(key, values).")
        stages = [Stage(**hooks)]
    stages = binder.bind(stages, 1) if callable(stages) else list(map(binder.bind_stage, stages))
    binder.check()
    digest = hashlib.sha256(code + fingerprint(sorted(binder.used.items()))).hexdigest()
    folder = Path(name).resolve().parent if name.endswith(".py") else Path.cwd()
    return Job(name, input_format, stages, digest, str(folder))


def _attributes(source: Any) -> dict[str, Any]:
    names = (*HOOKS, "stages", "input_format")
    if isinstance(source, Mapping):
        return {name: source[name] for name in names if name in source}
    return {name: getattr(source, name) for name in names if hasattr(source, name)}


class _Binder:
    """Gives each of a job's functions the parameters that its signature names."""

    def __init__(self, job: str, params: Mapping[str, Any]) -> None:
        self.job = job
        self.params = params
        self.known: dict[str, bool] = {}  # whether each is needed
        self.used: dict[str, Any] = {}

    def bind_stage(self, stage: Any) -> Any:
        if isinstance(stage, ByteStage) or not isinstance(stage, Stage):
            return stage
        hooks = {hook: getattr(stage, hook) for hook in HOOKS if getattr(stage, hook)}
        return Stage(**{hook: self.bind(f, HOOK_ARGUMENTS) for hook, f in hooks.items()})

    def bind(self, function: Any, arguments: int) -> Any:
        if not callable(function):
            raise BadInput(f"The job {self.job} has {function!r} where a function belongs.")
        signature = inspect.signature(function)
        with suppress(Exception):  # annotations that cannot be evaluated convert nothing
            signature = inspect.signature(function, eval_str=True)
        values = {}
        for name, parameter in list(signature.parameters.items())[arguments:]:
            if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                self.known[name] = self.known.get(name) or parameter.default is parameter.empty
                if name in self.params:
                    values[name] = _convert(parameter, self.params[name])
        self.used |= values
        return partial(function, **values) if values else function

    def check(self) -> None:
        for name in self.params:
            if name not in self.known:
                raise unknown_name(f"parameter of {self.job} named", name, self.known)
        for name, needed in self.known.items():
            if needed and name not in self.params:
                raise BadInput(f"The job {self.job} needs a parameter. Add --param {name}=VALUE.")


def _convert(parameter: inspect.Parameter, value: Any) -> Any:
    """Give text the type of the parameter's annotation, or else of its default."""
    kind = parameter.annotation
    if kind is parameter.empty and parameter.default not in (parameter.empty, None):
        kind = type(parameter.default)
    if kind is parameter.empty or isinstance(kind, str):
        return value
    if kind in (str, str | None) and not isinstance(value, str):
        return _as_text(parameter, value)
    if parameter.annotation in (int, int | None) and isinstance(value, float) and value % 1:
        raise BadInput(f"The parameter {parameter.name} must be int, not {value!r}.")
    if not isinstance(value, str):
        return value
    try:
        if kind in (int, float, Path):
            return kind(value)
        with suppress(msgspec.DecodeError):
            return msgspec.convert(value, kind, strict=False)
        if value.startswith(("[", "{")):
            return msgspec.json.decode(value, type=kind)
        return msgspec.convert(value, kind, strict=False)
    except ValueError, TypeError, msgspec.DecodeError:
        wanted = inspect.formatannotation(kind)
        raise BadInput(f"The parameter {parameter.name} must be {wanted}, not {value!r}.") from None


def _as_text(parameter: inspect.Parameter, value: Any) -> Any:
    """Take back the text that `--set` or TOML read as something else, if its spelling is known."""
    if value is None and parameter.default is None:
        return None
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if type(value) in (float, list, dict) or isinstance(value, date | time):
        raise BadInput(
            f"The parameter {parameter.name} must be text, not {brief(value)}. Put it in quotes, "
            "or give it with --param."
        )
    return str(value) if isinstance(value, int | float) else value


def _own_modules(job: Any) -> list[ModuleType]:
    """Find the user's modules that define a job's functions."""
    parts = job if isinstance(job, list | tuple) else [job]
    hooks = [hook for part in parts for hook in (part, *_attributes(part).values())]
    found = (inspect.getmodule(getattr(hook, "func", hook)) for hook in hooks)  # through partials
    return [module for module in found if module and is_own(module)]
