"""A sweep's folder. sweep.json says what is to be measured, and points.jsonl what has been."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec.structs import replace

from hcmr_app.experiments.cases import spelling
from hcmr_app.experiments.points import Outcome
from hcmr_app.experiments.spec import FORMAT, Case, Sweep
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
    own_plots,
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

    def __init__(self, folder: Path, sweep: Sweep, overwrite: bool, rerun: bool = False) -> None:
        """Refuse to lose earlier results unasked, and write nothing yet."""
        self.folder, self.sweep = folder, sweep
        self._version = version("hcmr")
        refuse_to_replace(folder, [PLAN, JOURNAL, *PRODUCTS, *figure_files(sweep.figure)])
        stored = {} if overwrite else read_outcomes(folder)
        earlier = read_plan(folder).cases if (folder / PLAN).exists() and not overwrite else []
        stale = self._stale([one for one in stored.values() if not one.error], earlier, rerun)
        self.outcomes: Outcomes = {
            point: one for point, one in stored.items() if point not in stale
        }
        self._drops = overwrite or bool(stale)
        # Each user's file, as the points so far ran it.
        self._code = {name: d for one in self.outcomes.values() for name, d in one.code.items()}

    def _stale(self, done: list[Outcome], earlier: list[Case], rerun: bool) -> set[tuple[str, int]]:
        """Find the points that ran a file which has changed. Two versions never meet in a mean."""
        cure = "Name another --out, or add --overwrite."
        if other := {
            f"{o.version} {o.source}".strip() for o in done if o.source != source_digest()
        }:
            raise BadInput(
                f"{self.folder} holds points that were measured with other code (hcmr itself, "
                f"then {min(other)}). {cure}"
            )
        # A case's key covers its files' contents, and its spelling does not.
        keys, seeds = {case.key for case in self.sweep.cases}, set(self.sweep.seeds)
        spellings = {spelling(case.values) for case in self.sweep.cases}
        kept = keys | {case.key for case in earlier if spelling(case.values) in spellings}
        if dropped := sum(one.key not in kept or one.seed not in seeds for one in done):
            raise BadInput(
                f"{self.folder} holds results that this sweep would drop ({dropped} points), as "
                f"its settings or seeds differ. {cure}"
            )
        edited = {
            (name, digest)
            for name, digest in {file for one in done for file in one.code.items()}
            if user_code.changed({str(Path(self.sweep.folder, name)): digest})
        }
        stale = {(o.key, o.seed) for o in done if o.key not in keys or edited & o.code.items()}
        if stale and not rerun:
            names = "; ".join(sorted({name for name, _ in edited}))
            raise BadInput(
                f"{len(stale)} of the {len(done)} points in {self.folder} were measured with "
                + (f"other code ({names})" if names else "a file that has since changed")
                + ". Add --rerun to measure those again, or --overwrite to start afresh."
            )
        return stale

    def begin(self) -> None:
        if self._drops:
            for name in (*own_plots(self.folder), *PRODUCTS, *figure_files(self.sweep.figure)):
                (self.folder / name).unlink(missing_ok=True)
            if (self.folder / JOURNAL).exists():
                lines = (msgspec.json.encode(one) + b"\n" for one in self.outcomes.values())
                write_whole(self.folder / JOURNAL, b"".join(lines))
            self._drops = False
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
                    f"{name} changed while the sweep ran. Give the same command with --rerun."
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
