"""Seeded inputs: lines for `sort`, and labelled rows for the jobs that learn."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np

from hcmr_app.storage.files import writing_whole
from phy.errors import BadInput

RECORD_BYTES = 100
BATCH_BYTES = 10_000_000
FIRST_CHARACTER, LAST_CHARACTER = ord("!"), ord("~")


def write_sort_records(
    path: str | PathLike[str], size_bytes: int, seed: int = 0, overwrite: bool = False
) -> Path:
    """Write as many lines of 99 random characters as fit. The same seed gives the same file."""
    random = np.random.default_rng(seed)
    with _writing(path, overwrite) as file:
        for count in _batches(size_bytes, RECORD_BYTES):
            records = random.integers(
                FIRST_CHARACTER, LAST_CHARACTER, (count, RECORD_BYTES), np.uint8, endpoint=True
            )
            records[:, -1] = ord("\n")
            file.write(records.data)
    return Path(path)


def write_labelled_rows(
    path: str | PathLike[str], size_bytes: int, columns: int, seed: int = 0, overwrite: bool = False
) -> Path:
    """Write a .npy file of as many rows as fit, each with a label of 0 or 1 in its last column.

    The two classes are Gaussian, with unit variance and means that are 2 apart.
    """
    row_bytes = columns * np.dtype(float).itemsize
    if columns < 2 or size_bytes < row_bytes:
        raise BadInput(f"Rows need 2 columns or more, and room for one row of {row_bytes} bytes.")
    random = np.random.default_rng(seed)
    direction = random.normal(size=columns - 1)
    direction /= np.linalg.norm(direction)
    shape = size_bytes // row_bytes, columns
    with _writing(path, overwrite) as file:
        header = {"descr": np.dtype(float).str, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for count in _batches(size_bytes, row_bytes):
            labels = random.integers(2, size=(count, 1))
            features = random.normal((2 * labels - 1) * direction)
            file.write(np.hstack([features, labels]).data)
    return Path(path)


def _writing(path: str | PathLike[str], overwrite: bool) -> AbstractContextManager[BinaryIO]:
    if Path(path).exists() and not overwrite:
        raise BadInput(f"{path} exists already. Name another file, or add --overwrite.")
    return writing_whole(Path(path))


def _batches(size_bytes: int, record_bytes: int) -> Iterator[int]:
    """Give each batch's number of records."""
    total, most = size_bytes // record_bytes, max(BATCH_BYTES // record_bytes, 1)
    return (min(most, total - done) for done in range(0, total, most))
