"""Rows of numbers, from arrays, .npy files and CSV files."""

import io
from collections.abc import Sequence
from numbers import Number
from typing import Any

import numpy as np

from hcmr_app.inputs.csv_rows import parse_csv
from hcmr_app.inputs.datasets import Rows
from hcmr_app.inputs.files import Array, Input
from hcmr_app.inputs.reader import Reader
from hcmr_app.inputs.signatures import NPY
from hcmr_app.values.job_errors import brief
from phy.errors import BadInput


def read_rows(inputs: Sequence[Input], reader: Reader) -> Rows:
    """Join the inputs' rows, which must have the same columns."""
    names = list(map(str, inputs))
    arrays, headings = zip(*(_read(given, reader) for given in inputs), strict=True)
    if not (filled := [rows for rows in arrays if rows.size]):
        raise BadInput(f"{names[0]} holds no rows of numbers. Name another input.")
    _check_alike(names, [f"rows of {rows.shape[1]}" if rows.size else "" for rows in arrays])
    _check_alike(names, [f"the heading {', '.join(row)}" if row else "" for row in headings])
    joined = np.concatenate(filled) if len(filled) > 1 else filled[0]
    return Rows(joined, [rows.shape for rows in arrays])


def _read(given: Input, reader: Reader) -> tuple[np.ndarray, list[str]]:
    """Give the rows, and the heading if there is one."""
    if isinstance(given, Array):
        rows = np.ascontiguousarray(_checked(given.name, given.values))
        reader.count(rows.ravel().view(np.uint8).data)
        reader.digest.update(f"{rows.dtype} {rows.shape}".encode())
        return rows, []
    if not (data := b"".join(reader.unpacked(given))).startswith(NPY):
        return parse_csv(str(given), b"".join(reader.text(given, [data])).decode(), reader)
    try:
        values = np.load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # a damaged header raises all kinds
        raise BadInput(f"Cannot read {given}: {error}. Save an array of numbers.") from None
    return _checked(str(given), values), []


def _check_alike(names: list[str], traits: list[str]) -> None:
    known = [(name, trait) for name, trait in zip(names, traits, strict=True) if trait]
    for name, trait in known:
        if trait != known[0][1]:
            raise BadInput(
                f"{name} has {trait[:200]}, but {known[0][0]} has {known[0][1][:200]}. "
                "Give inputs with the same columns."
            )


def _checked(name: str, values: Any) -> np.ndarray:
    """Give finite numbers, [row, column], in the type that they have."""
    try:
        rows = np.asarray(values)
    except ValueError:
        sizes = [len(row) if hasattr(row, "__len__") else 1 for row in values]
        row = next((row for row, size in enumerate(sizes) if size != sizes[0]), 0)
        raise BadInput(
            f"{name}, row {row} has a length of {sizes[row]}, and row 0 of {sizes[0]}. "
            "Give rows of numbers that are all of one length."
        ) from None
    if rows.ndim != 2:
        raise BadInput(
            f"{name} has the shape {rows.shape}, but rows need a dense array of two dimensions, "
            "[row, column]. Use reshape, or numpy.column_stack to add a column of labels."
        )
    if rows.dtype.kind not in "biufc":
        rows = np.asarray(values, object)  # in which a list's numbers have not become text
        for (row, _), item in np.ndenumerate(rows):
            if not isinstance(item, Number | np.bool_):
                raise BadInput(f"{name}, row {row} has {brief(item)} in a number's place. Mend it.")
        rows = rows.astype(complex if any(type(item) is complex for item in rows.flat) else float)
    if (unusable := ~np.isfinite(rows) | np.ma.getmask(values)).any():
        row, column = divmod(int(unusable.argmax()), rows.shape[1])
        raise BadInput(
            f"{name}, row {row} has NaN, an infinity or no value in column {column}, counting "
            "from 0. Fill it in, or leave the row out."
        )
    return rows.astype(rows.dtype.newbyteorder("="), copy=False)
