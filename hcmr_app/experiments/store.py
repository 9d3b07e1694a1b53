"""A sweep's folder. sweep.json says what is to be measured, and points.jsonl what has been."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hcmr_app.experiments.points import Outcome
from hcmr_app.experiments.spec import FORMAT, Sweep
from hcmr_app.mapreduce import user_code
from hcmr_app.runtime.provenance import source_digest
from hcmr_app.storage.files import write_whole
from hcmr_app.storage.lock import locked
from hcmr_app.storage.ownership import (
    PAGE,
    SWEEP_JOURNAL,
    SWEEP_PLAN,
    SWEEP_TABLES,
    figure_files,
    written_by_hcmr,
)
from hcmr_app.storage.report import REPORT, read_stored
from phy.errors import BadInput, RunFailed

PLAN = SWEEP_PLAN
JOURNAL = SWEEP_JOURNAL
PRODUCTS = (*SWEEP_TABLES, PAGE)

type Outcomes = dict[tuple[str, int], Outcome]  # by key and seed


def read_plan(folder: Path) -> Sweep:
    return msgspec.convert(read_stored(folder / PLAN, FORMAT, Sweep), Sweep)


def read_outcomes(folder: Path) -> Outcomes:
    """A later line replaces an earlier one. A line that a kill cut short is passed over."""
    outcomes = {}
    decoder = msgspec.json.Decoder(Outcome)
    with suppress(FileNotFoundError):
        for line in (folder / JOURNAL).read_bytes().splitlines():
            with suppress(msgspec.DecodeError, UnicodeDecodeError):
                outcome = decoder.decode(line)
                outcomes[outcome.key, outcome.seed] = outcome
    return outcomes


@contextmanager
def claimed(folder: Path) -> Iterator[None]:
    """Keep other commands out of a folder."""
    with locked(folder):
        if (folder / REPORT).exists():
            raise BadInput(f"{folder} holds the results of a run. Name another --out.")
        yield


def refuse_to_replace(folder: Path, names: list[str]) -> None:
    """Refuse those of these files that exist, unless hcmr can show that it wrote them."""
    own = written_by_hcmr(folder, names)
    for name in names:
        if name not in own and (folder / name).exists():
            raise BadInput(
                f"{folder / name} exists, and nothing shows that hcmr wrote it, so it is never "
                "replaced. Move it, or name another --out."
            )


class Journal:
    """The outcomes of a sweep in a claimed folder."""

    def __init__(self, folder: Path, sweep: Sweep, overwrite: bool) -> None:
        """Refuse to lose earlier results, and write nothing yet."""
        self.folder, self.sweep, self._overwrite = folder, sweep, overwrite
        self.outcomes: Outcomes = {} if overwrite else read_outcomes(folder)
        self._version = version("hcmr")
        self._code: dict[str, str] = {}  # as the points so far ran it
        refuse_to_replace(folder, [PLAN, JOURNAL, *PRODUCTS, *figure_files(sweep.figure)])
        if overwrite:
            return
        if (folder / PLAN).exists():
            read_plan(folder)  # a later format is refused
        self._refuse_other_code()
        keys, seeds = {case.key for case in sweep.cases}, set(sweep.seeds)
        if dropped := sum(
            not outcome.error and not (key in keys and seed in seeds)
            for (key, seed), outcome in self.outcomes.items()
        ):
            raise BadInput(
                f"{folder} holds results that this sweep would drop ({dropped} points), as its "
                "settings, seeds, job or input differ. Name another --out, or add --overwrite."
            )

    def _refuse_other_code(self) -> None:
        """Points from two versions of any code must never meet in one mean."""
        changed = set()
        for outcome in self.outcomes.values():
            if not outcome.error:
                self._code |= outcome.code
                if outcome.source != source_digest():
                    changed.add(f"hcmr itself, then {outcome.version} {outcome.source}".strip())
        for name, digest in self._code.items():
            if user_code.changed({str(Path(self.sweep.folder, name)): digest}):
                changed.add(name)
        if changed:
            raise BadInput(
                f"{self.folder} holds points that were measured with other code "
                f"({'; '.join(sorted(changed))}). Name another --out, or add --overwrite."
            )

    def begin(self) -> None:
        if self._overwrite:
            for name in (JOURNAL, *PRODUCTS, *figure_files(self.sweep.figure)):
                (self.folder / name).unlink(missing_ok=True)
            self._overwrite = False
        plan = msgspec.to_builtins(replace(self.sweep, objects={}), enc_hook=repr)
        del plan["objects"]
        write_whole(self.folder / PLAN, json.dumps(plan) + "\n")

    def is_done(self, key: str, seed: int) -> bool:
        return (key, seed) in self.outcomes and not self.outcomes[key, seed].error

    def record(self, outcome: Outcome) -> None:
        # Paths start from the sweep file, so that its folder can be moved as a whole.
        code = {os.path.relpath(path, self.sweep.folder): d for path, d in outcome.code.items()}
        for name, digest in code.items():
            if self._code.setdefault(name, digest) != digest:
                raise RunFailed(
                    f"{name} changed while the sweep ran. Undo the change and run the same "
                    "command again, or add --overwrite."
                )
        outcome = replace(outcome, version=self._version, source=source_digest(), code=code)
        _append_line(self.folder / JOURNAL, msgspec.json.encode(outcome))
        self.outcomes[outcome.key, outcome.seed] = outcome


def _append_line(path: Path, line: bytes) -> None:
    """Add a whole line or nothing, also after one that a kill cut short."""
    size_bytes = path.stat().st_size if path.exists() else 0
    try:
        with path.open("a+b") as file:
            file.seek(max(size_bytes - 1, 0))
            file.write((b"" if file.read(1) in (b"", b"\n") else b"\n") + line + b"\n")
    except OSError as error:
        with suppress(OSError):
            os.truncate(path, size_bytes)
        raise RunFailed(
            f"Cannot write {path}: {error.strerror}. Make room, and repeat the command."
        ) from None
