"""The settings of one case of a sweep: checking them, and telling cases apart."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from hcmr_app.experiments.spec import PARAMS, Case, Sweep, Values
from hcmr_app.inputs.files import find_files
from hcmr_app.mapreduce import JOB_NAMES
from hcmr_app.mapreduce.job import load_job
from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.provenance import users_parts
from hcmr_app.settings import (
    CODE_FILES,
    SEAMS,
    Settings,
    scheme_parameters,
    setting_names,
    settings_from,
)
from phy.coding.mcs import mcs_named
from phy.errors import BadInput, unknown_name
from phy.radio.settings import idle_settings

type Count = Annotated[int, Meta(ge=1)]


class Run(Struct, frozen=True):
    """A whole job."""

    job: Any = "sort"
    input: str | list[str] | None = None
    megabytes: Annotated[float, Meta(gt=0, le=2000)] | None = None  # of generated sort records
    columns: Count | None = None  # in place of those, labelled rows of so many numbers
    tune: bool = False  # a named scheme gets its best t, reduce shares and waves

    @property
    def inputs(self) -> list[str]:
        return [self.input] if isinstance(self.input, str) else self.input or []


class Link(Struct, frozen=True):
    """Frames on one link."""

    mcs: str = "16qam-1/2"
    awgn: bool = False
    payload_bytes: Count = 1000
    target_errors: Count = 50
    max_frames: Count = 1000


class Model(Struct, frozen=True):
    """The rate model, with no waveform."""

    gap_db: Annotated[float, Meta(ge=0, le=30)] = 2.5
    capped: bool = False


Task = Run | Link | Model
KINDS: dict[str, type[Task]] = {"run": Run, "link": Link, "model": Model}
OWN_NAMES = ("kind", *(name for kind in KINDS.values() for name in kind.__struct_fields__))
NOT_IN_SWEEPS = {
    "record": "A sweep keeps no samples; record one point with hcmr run --record.",
    "dask": "Give hcmr sweep --dask ADDRESS instead.",
    "dask_workers": "Each point runs on one worker.",
    "processes": "Each point runs in one process; give hcmr sweep --workers N instead.",
}


def build(values: Values, seed: int) -> tuple[Task, Settings]:
    """Split a case into what is to be measured, and the settings that any run has."""
    for name in values:
        if name in NOT_IN_SWEEPS:
            raise BadInput(f"A sweep cannot set {name}. {NOT_IN_SWEEPS[name]}")
        if name not in _known_names() and not name.startswith(PARAMS):
            raise unknown_name("setting", name, _known_names())
    kind = str(values.get("kind", "run"))
    if kind not in KINDS:
        raise unknown_name("kind", kind, KINDS)
    try:
        task = msgspec.convert(values, KINDS[kind], strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        raise BadInput(f"Bad {place.rstrip('`')} in the sweep: {cause.replace('`', '')}.") from None
    if isinstance(task, Link):
        if values.get("link.mcs"):
            raise BadInput('With kind = "link", write mcs, not link.mcs.')
        mcs_named(task.mcs)
    if isinstance(task, Run) and bool(task.inputs) == bool(task.megabytes):
        raise BadInput(
            'A run needs one input: either input = "book.txt", or megabytes = 4 for generated '
            "sort records. Give one of them under [settings] or [grid]."
        )
    if isinstance(task, Run) and task.columns and task.inputs:
        raise BadInput("columns shapes generated rows. Give it with megabytes, not with input.")
    common = {name: value for name, value in values.items() if name not in OWN_NAMES}
    settings = settings_from(common | {"seed": seed, "processes": 1})
    if not isinstance(task, Run) and settings.radio != Settings().radio:
        raise BadInput(f'kind = "{kind}" needs radio = "sim", not "{settings.radio}".')
    if isinstance(task, Model) and settings.needs_speeds:
        raise BadInput('kind = "model" needs a named scheme and one wave.')
    if not isinstance(task, Run) and any(getattr(settings, name) for name in CODE_FILES):
        raise BadInput(f'GNU Radio chains run only in whole jobs, not with kind = "{kind}".')
    return task, settings


def identify(sweep: Sweep) -> Sweep:
    """Check every case, and key it by its settings and the contents of its files."""
    contents = Contents()
    cases = {}
    kinds = set()
    idle: dict[tuple[int, str], dict[str, str]] = {}  # by grid and axis, then by its value
    for case in _with_own_parameters(sweep):
        task, settings = build(sweep.located(case), 0)
        kinds.add(type(task))
        for axis in sweep.axes[case.grid - 1]:
            causes = idle.setdefault((case.grid, axis), {})
            value = repr(case.values.get(axis))
            causes[value] = causes.get(value, "unseen") and _why_idle(axis, settings)
        text = spelling(case.values) + contents.digest(task, settings)
        key = hashlib.sha256(text.encode()).hexdigest()[:20]
        cases[case.grid, key] = replace(case, key=key)
    for (_, axis), causes in idle.items():
        if len(causes) > 1 and all(causes.values()):
            raise BadInput(f"The axis {axis} changes nothing, since {max(causes.values())}.")
    for kind, fields in KINDS.items():
        given = {name for case in sweep.cases for name in case.values}
        for name in sorted(given.intersection(fields.__struct_fields__)):
            if fields not in kinds:
                raise BadInput(f'{name} applies only to kind = "{kind}". Set that, or remove it.')
    return replace(sweep, cases=list(cases.values()))


def _with_own_parameters(sweep: Sweep) -> Iterator[Case]:
    """Give each scheme only the parameters that it takes, so that baselines can share its grid."""
    seam, table = SEAMS["scheme"], "scheme_params."
    given = {name for case in sweep.cases for name in case.values if name.startswith(table)}
    taken: dict[str | None, set[str]] = {None: set()}
    for case in sweep.cases if given else ():
        if (scheme := case.values.get("scheme")) not in (*taken, *seam.names):
            names = scheme_parameters(seam.load(sweep.located(case)["scheme"]))
            taken[scheme] = {table + name for name in names}
    known = set().union(*taken.values())
    for name in sorted(given - known):
        raise unknown_name("parameter of these schemes named", name, sorted(known))
    for case in sweep.cases:
        others = given - taken.get(case.values.get("scheme"), set())
        yield replace(case, values={n: v for n, v in case.values.items() if n not in others})


def _why_idle(name: str, settings: Settings) -> str:
    """Give the reason that a setting of the channel makes no difference, if there is one."""
    if name not in ("snr", "preset") and not name.startswith("channel."):
        return ""
    if not Backend(settings).carries_samples:
        return f"the {settings.radio} link has no radio channel"
    return idle_settings(settings.channel_settings()).get(name.removeprefix("channel."), "")


class Contents:
    """Digests of the job's code and the files that a case reads, each worked out once."""

    def __init__(self) -> None:
        self._jobs: dict[str, str] = {}
        self._files = cache(lambda paths: _files_digest(find_files(paths)))
        self._stored = cache(_stored_digest)

    def digest(self, task: Task, settings: Settings) -> str:
        channel = settings.channel.get("measured_channel")
        read = (path for path in (channel, settings.replay) if isinstance(path, str))
        digest = "".join(map(self._stored, read)) + "".join(users_parts(settings).values())
        if isinstance(task, Run):
            name = repr((task.job, settings.params))
            if name not in self._jobs:
                with load_job(task.job, settings.params) as job:
                    self._jobs[name] = "" if task.job in JOB_NAMES else job.digest
            digest += self._jobs[name] + (self._files(tuple(task.inputs)) if task.inputs else "")
        return digest


def _stored_digest(name: str) -> str:
    """Digest a file, or all that a run left in a folder but its page."""
    path = Path(name)
    files = (file for file in path.rglob("*") if file.is_file() and file.suffix != ".html")
    return _files_digest([path] if path.is_file() else sorted(files))


def _files_digest(files: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for file in files:
        state = file.stat()
        digest.update(_file_digest(file, state.st_size, state.st_mtime_ns))
    return digest.hexdigest()


@lru_cache(maxsize=100_000)
def _file_digest(file: Path, size_bytes: int, modified_ns: int) -> bytes:
    if not file.is_file():
        raise BadInput(f"A sweep reads its input many times, so {file} must be a regular file.")
    try:
        with file.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").digest()
    except OSError as error:
        raise BadInput(f"Cannot read {file}: {error.strerror}.") from None


@cache
def _known_names() -> list[str]:
    return [*OWN_NAMES, *setting_names()]


def spelling(values: Values) -> str:
    """Give equal settings as equal text. 10 and 10.0 are one setting."""
    whole = {name: int(v) for name, v in values.items() if isinstance(v, float) and v.is_integer()}
    return json.dumps(values | whole, sort_keys=True, default=repr)
