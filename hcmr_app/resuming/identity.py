"""What must be unchanged for saved work to be valid, also under a later release.

Only settings that differ from their defaults count. A release may therefore add settings and
change defaults, and still resume what an earlier one began.
"""

import hashlib
import os
from collections.abc import Iterator, Mapping
from itertools import product, starmap
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from hcmr_app.mapreduce.user_code import Code, changed
from hcmr_app.settings import Settings, flatten
from hcmr_app.storage.ownership import Digests

REWRITTEN = ("pagerank", "url-frequency")  # since a release whose checkpoints do not name their job
type Values = dict[str, Any]  # by dotted name, as JSON has them

# These change neither results nor airtime unless nodes fail. The job's digest covers `params`.
_FREE = {
    *("fail", "slow", "dask", "dask_workers", "processes", "liveness_s", "straggler_grace_s"),
    *("max_input_bytes", "checkpoint_interval_s", "record", "gnuradio_python", "pluto", "params"),
}

# Release 0.1.0 digested every setting. These are the ones that it had, with its defaults.
_FIRST_DEFAULTS: Values = {
    **dict.fromkeys(("k1", "gamma1", "k2", "gamma2", "speeds", "redundancy", "functions")),
    **dict.fromkeys(("max_listeners", "snr", "replay", "encoding")),
    "scheme": "hcmr",
    "radio": "sim",
    "preset": "indoor",
    "seed": 0,
    "link.control_rate_bps": 24e6,
    "link.wired_rate_bps": 100e6,
    "link.max_attempts": 12,
    "link.fft_size": 64,
    "link.prefix_samples": 16,
    "link.round_samples": 28_000,
    "link.feedback_bits": 8,
    "link.feedback_delay_s": 0.0,
    "link.rate_margin_db": 0.0,
}


class Choices(Struct, frozen=True):
    """A run's settings, and the names of those that were not left at their defaults."""

    values: Values
    chosen: list[str]

    @classmethod
    def of(cls, settings: Mapping[str, Any], derived: Values) -> Choices:
        """`derived` holds what follows from the settings, and counts even if they are defaults."""
        values, defaults = _binding(settings) | derived, _binding(msgspec.to_builtins(Settings()))
        chosen = [name for name in values if name not in defaults or values[name] != defaults[name]]
        return cls(values, sorted(chosen))

    def digest(self) -> str:
        return _digest({name: self.values[name] for name in self.chosen})

    def differing(self, earlier: Choices) -> list[str]:
        names = sorted({*self.chosen, *earlier.chosen})
        return [name for name in names if self.values.get(name) != earlier.values.get(name)]

    def first_release_digests(self) -> Iterator[str]:
        """Give the digests that 0.1.0 may have taken of the same command."""
        given = {name: self.values[name] for name in self.chosen}
        # A value that is a default today may have been spelled out then.
        options = (
            [given[name]] if name in given else _distinct(default, self.values.get(name, default))
            for name, default in _FIRST_DEFAULTS.items()
        )
        for values in product(*options):
            nested: Values = {"link": {}, "channel": {}}
            for name, value in (given | dict(zip(_FIRST_DEFAULTS, values, strict=True))).items():
                table, _, rest = name.rpartition(".")
                (nested.setdefault(table, {}) if table else nested)[rest] = value
            yield _digest(nested)


class Identity(Struct, frozen=True, kw_only=True):
    """Of a run. A report gives no `choices`, and what 0.1.0 wrote gives only `digests`."""

    digests: Digests
    choices: Choices | None = None
    code: Code = field(default_factory=dict)  # which grows during the run
    folder: str = ""  # of the job, which may move together with its helpers

    def change_since(self, earlier: Identity) -> str | None:
        """Say what has changed, if anything has."""
        assert self.choices
        now, then = self.digests, earlier.digests
        if now.input != then.input:
            return "the input has changed"
        if now.job != then.job:
            return "the job or its parameters have changed"
        if earlier.choices:
            if names := self.choices.differing(earlier.choices):
                return f"the settings have changed ({', '.join(names)})"
        elif then.settings not in (now.settings, *self.choices.first_release_digests()):
            return "the settings have changed"
        # Release 0.2.0 logged only code, so data that a job reads are new to its checkpoints.
        logged = {path.endswith(".py") for path in earlier.code}
        new = [path for path in _lacking(self.code, earlier.code) if path.endswith(".py") in logged]
        if files := changed(self.inherited_code(earlier)) + new:
            return f"the {'code' if files[0].endswith('.py') else 'data'} in {files[0]} has changed"
        return None

    def updates(self, earlier: Identity) -> bool:
        """Whether all that has changed is the code of a built-in job, as after an upgrade."""
        now, then = self.digests, earlier.digests
        if not now.built_in or now.job == then.job:
            return False
        same = (
            now.built_in.startswith(REWRITTEN)
            if then.built_in is None
            else now.built_in == then.built_in
        )
        return same and not self.change_since(replace(earlier, digests=replace(then, job=now.job)))

    def inherited_code(self, earlier: Identity) -> Code:
        """Give the files that the earlier run used and this one has not yet, where they are now."""
        code = {}
        for path, digest in _lacking(earlier.code, self.code).items():
            if earlier.folder and not path.startswith("//"):
                moved = os.path.join(self.folder, os.path.relpath(path, earlier.folder))
                path = os.path.normpath(moved) if os.path.exists(moved) else path
            code[path] = digest
        return code


def _lacking(files: Code, others: Code) -> Code:
    """Give the files that are not among the others. Code may be renamed, and any file moved."""

    def mark(path: str, digest: str) -> tuple[str, str]:
        return "" if path.endswith(".py") else os.path.basename(path), digest

    known = set(starmap(mark, others.items()))
    return {path: digest for path, digest in files.items() if mark(path, digest) not in known}


def _binding(settings: Mapping[str, Any]) -> Values:
    kept = flatten({name: value for name, value in settings.items() if name not in _FREE})
    return msgspec.json.decode(msgspec.json.encode(kept))


def _distinct(first: Any, second: Any) -> list[Any]:
    return [first] if first == second else [first, second]


def _digest(values: Values) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()
