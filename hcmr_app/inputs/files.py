"""Which files an input names. Results that lie among a user's files are not input."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any

from hcmr_app.inputs.remarks import Remarks
from hcmr_app.storage import ownership
from hcmr_app.storage.parts import part_name
from hcmr_app.storage.report import REPORT
from phy.errors import BadInput

type PathLike = str | os.PathLike[str]

# What Hadoop, Spark, macOS and Windows leave beside data
_HOUSEKEEPING = re.compile(
    r"\..*|_(SUCCESS|logs|temporary|(common_|spark_)?metadata|(started|committed)_.*)"
    r"|__MACOSX|__pycache__|Thumbs\.db|desktop\.ini"
)


@dataclass(frozen=True, eq=False)
class Array:
    """Rows that were given in place of a path."""

    name: str
    values: Any

    def __str__(self) -> str:
        return self.name


type Input = Path | Array


def find_inputs(
    inputs: Any, out: Path | None = None, remarks: Remarks | None = None
) -> list[Input]:
    """List what a run was given: a path or an array, or several of either."""
    single = isinstance(inputs, str | os.PathLike) or hasattr(inputs, "shape")
    items = [inputs] if single or not isinstance(inputs, Iterable) else list(inputs)
    if all(isinstance(item, str | os.PathLike) for item in items):
        return list(find_files(items, out, remarks))
    if all(isinstance(item, list | tuple | Number) for item in items):  # one array, as a list
        items = [items]
    found: list[Input] = []
    for number, item in enumerate(items, 1):
        is_path = isinstance(item, str | os.PathLike)
        found += find_files([item], out, remarks) if is_path else [Array(f"array {number}", item)]
    return found


def find_files(
    inputs: Iterable[PathLike], out: Path | None = None, remarks: Remarks | None = None
) -> list[Path]:
    """List the files named, with each folder's in order of name. `out` is not searched."""
    files, named, remarks = [], list(map(Path, inputs)), remarks or Remarks()
    for path in named:
        if len(named) > 1:
            _check_one_of_several(path, named, out, remarks)
        if path.is_dir():
            files += _folder_files(path, out, remarks)
        elif path.exists():
            files.append(path)
        else:
            raise BadInput(f"The input {path} does not exist. Check its name.")
    if not files:
        raise BadInput("No input was given. Name at least one file or folder.")
    return files


def _check_one_of_several(
    path: Path, named: list[Path], out: Path | None, remarks: Remarks
) -> None:
    """A shell's `*` names earlier results along with the user's files."""
    is_folder = path.is_dir()
    if not (is_folder or (path.name == REPORT and path.with_name(part_name(0)) in named)):
        return
    if not ownership.own_report(folder := path if is_folder else path.parent):
        return
    if not is_folder or (out and out.resolve() == folder.resolve()):
        raise BadInput(
            f"The input includes {path}, from an earlier run. Name a whole folder, in which "
            "results are told from other files, or name just the files to read."
        )
    remarks.note(f"{folder} holds the results of an earlier run, and was named as input")


def _folder_files(folder: Path, out: Path | None, remarks: Remarks) -> list[Path]:
    """Give the user's files or, if there are none, the parts of earlier runs."""
    files: list[Path] = []
    parts: list[Path] = []
    _walk(folder, {out.resolve()} if out else set(), files, parts)
    if not (files or parts):
        raise BadInput(f"The input folder {folder} holds no files. Name another input.")
    if files and parts:
        report = ownership.own_report(folder)
        were_input = {Path(name).name for name in report["inputs"]} if report else None
        is_out = out and out.resolve() == folder.resolve()
        if were_input and not is_out and were_input.isdisjoint(file.name for file in files):
            raise BadInput(
                f"{folder} holds both a run's results and other files, such as {files[0].name}. "
                f"Name the files to read, as in {folder / 'part-*'}."
            )
        remarks.note(f"the results of an earlier run in {parts[0].parent} were not read")
    return files or parts


def _walk(folder: Path, passed_over: set[Path], files: list[Path], parts: list[Path]) -> None:
    try:
        entries = sorted(p for p in folder.iterdir() if not _HOUSEKEEPING.fullmatch(p.name))
    except OSError as error:
        raise BadInput(f"Cannot list the input folder {folder}: {error.strerror}.") from None
    written = ownership.written_by_hcmr(folder, [path.name for path in entries])
    passed_over = passed_over | {folder.resolve()}  # a link may lead back here
    for path in entries:
        if path.name in written:
            parts += [path] if ownership.PART.fullmatch(path.name) else []
        elif path.is_file() or not path.exists():  # a broken link is an error, when it is read
            files.append(path)
        elif path.is_dir() and path.resolve() not in passed_over:
            _walk(path, passed_over, files, parts)
