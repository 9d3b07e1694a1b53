"""A sweep's folder. sweep.json says what is to be measured, and points.jsonl what has been."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from hcmr_app.experiments.points import Outcome
from hcmr_app.experiments.spec import FORMAT, Sweep
from phy.errors import BadInput

PLAN = "sweep.json"
JOURNAL = "points.jsonl"
PRODUCTS = ("results.csv", "timings.csv", "summary.csv", "report.html")
FIGURE_SUFFIXES = (".png", ".pdf", ".csv")

Outcomes = dict[tuple[str, int], Outcome]  # by key and seed


def read_stored(path: Path, readable_format: int) -> dict[str, Any]:
    """Read a JSON file that has a `format`."""
    try:
        stored = json.loads(path.read_bytes())
        found = stored["format"]
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{path} is damaged, or was not written by hcmr.") from None
    if found != readable_format:
        raise BadInput(f"{path} has format {found!r}, which needs a newer release of hcmr.")
    return stored


def write_whole(path: Path, text: str) -> None:
    """Leave either the old file or the new one, whenever the writer is killed."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_text(text, encoding="utf-8", errors="replace", newline="")
    draft.replace(path)


def read_plan(folder: Path) -> Sweep:
    try:
        return msgspec.convert(read_stored(folder / PLAN, FORMAT), Sweep)
    except msgspec.ValidationError as error:
        raise BadInput(f"{folder / PLAN} is damaged: {error}.") from None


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
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise BadInput(f"Cannot write in {folder}: {error.strerror}. Name another --out.") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BadInput(f"Another command is using {folder}. Name another --out.") from None
        if (folder / "report.json").exists():
            raise BadInput(f"{folder} holds the results of a run. Name another --out.")
        yield
    finally:
        os.close(descriptor)


def refuse_to_replace(folder: Path, names: list[str]) -> None:
    for name in names:
        if (folder / name).exists():
            raise BadInput(
                f"{folder / name} exists already. Name another --out, or add --overwrite."
            )


def figure_files(name: str | None) -> list[str]:
    return [name + suffix for suffix in FIGURE_SUFFIXES] if name else []


class Journal:
    """The outcomes of a sweep in a claimed folder."""

    def __init__(self, folder: Path, sweep: Sweep, overwrite: bool) -> None:
        """Refuse to lose earlier results, and write nothing yet."""
        self.folder, self.sweep, self._overwrite = folder, sweep, overwrite
        self.outcomes: Outcomes = {} if overwrite else read_outcomes(folder)
        self._version = version("hcmr")
        if overwrite:
            return
        if (folder / PLAN).exists():
            if read_plan(folder).figure != sweep.figure:
                refuse_to_replace(folder, figure_files(sweep.figure))
        else:
            refuse_to_replace(folder, [JOURNAL, *PRODUCTS, *figure_files(sweep.figure)])
        keys, seeds = {case.key for case in sweep.cases}, set(sweep.seeds)
        if dropped := sum(
            not outcome.error and not (key in keys and seed in seeds)
            for (key, seed), outcome in self.outcomes.items()
        ):
            raise BadInput(
                f"{folder} holds results that this sweep would drop ({dropped} points), as its "
                "settings, seeds, job or input differ. Name another --out, or add --overwrite."
            )

    def begin(self) -> None:
        if self._overwrite:
            for name in (JOURNAL, *PRODUCTS, *figure_files(self.sweep.figure)):
                (self.folder / name).unlink(missing_ok=True)
            self._overwrite = False
        plan = msgspec.to_builtins(self.sweep)
        write_whole(self.folder / PLAN, json.dumps(plan) + "\n")

    def is_done(self, key: str, seed: int) -> bool:
        return (key, seed) in self.outcomes and not self.outcomes[key, seed].error

    def record(self, outcome: Outcome) -> None:
        outcome = replace(outcome, version=self._version)
        with (self.folder / JOURNAL).open("a+b") as file:
            whole = not file.tell() or os.pread(file.fileno(), 1, file.tell() - 1) == b"\n"
            file.write((b"" if whole else b"\n") + msgspec.json.encode(outcome) + b"\n")
        self.outcomes[outcome.key, outcome.seed] = outcome
