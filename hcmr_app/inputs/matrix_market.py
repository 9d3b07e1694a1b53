"""Matrix Market files, read and written by SciPy. Rows and columns count from 1, as there."""

import io
import math
import re
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.io import mminfo, mmread, mmwrite
from scipy.sparse import coo_array

from hcmr_app.values.codec import Pair
from hcmr_app.values.job_errors import brief
from phy.errors import BadInput

_HEADER = re.compile(rb"(?:[ \t]*(?:%.*)?\n)*.*\n")  # comments, then the line of sizes
_INTEGER = rb"[+-]?\d+"
_REAL = rb"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:[ed][+-]?\d+)?|nan|inf(?:inity)?)"
_VALUES = {"pattern": [], "integer": [_INTEGER], "complex": [_REAL, _REAL]}


def parse_rows(name: str, text: bytes) -> tuple[list[Pair], tuple[int, int]]:
    """Give (row, ((column, value), ...)) for each row that has entries, and the shape."""
    try:
        matrix = coo_array(mmread(io.BytesIO(_checked(text)), spmatrix=False))
    except (ValueError, OverflowError, RuntimeError, MemoryError) as error:
        cause = str(error).rstrip(".")
        raise BadInput(f"{name} is not valid Matrix Market: {cause}. Check the file.") from None
    matrix.sum_duplicates()  # also sorts by row and column
    rows, columns = (matrix.row + 1).tolist(), (matrix.col + 1).tolist()
    entries = zip(rows, columns, matrix.data.tolist(), strict=True)
    return [
        (row, tuple(entry[1:] for entry in group)) for row, group in groupby(entries, itemgetter(0))
    ], matrix.shape


def parse_as_edges(name: str, text: bytes) -> list[Pair]:
    """Give an edge from each entry's row to its column, with its value as the weight."""
    rows, _ = parse_rows(name, text)
    edges = [(str(row), (str(column), value)) for row, entries in rows for column, value in entries]
    if not all(not isinstance(w, complex) and math.isfinite(w) for _, (_, w) in edges):
        raise BadInput(f"{name} has complex or infinite entries, which cannot be an edge's weight.")
    return [(source, (target, float(weight))) for source, (target, weight) in edges]


def _checked(text: bytes) -> bytes:
    """Refuse entries that SciPy would cut short in silence, reading 1,5 as 1 or 1.5D2 as 1.5."""
    text = text.lstrip() + b"\n"  # SciPy may crash on a last line that has no end
    *_, layout, field, _ = mminfo(io.BytesIO(text))
    indices = [_INTEGER] * (2 if layout == "coordinate" else 0)
    entry = rb"[ \t]+".join(indices + _VALUES.get(field, [_REAL]))
    header = _HEADER.match(text)
    start = header.end() if header else 0
    not_an_entry = re.compile(rb"^(?![ \t]*(?:%s[ \t]*)?$).*" % entry, re.MULTILINE | re.IGNORECASE)
    if bad := not_an_entry.search(text, start):
        line = text.count(b"\n", 0, bad.start()) + 1
        raise ValueError(f"line {line}, {brief(bad[0].decode())}, is no {field} entry")
    return text[:start] + text[start:].translate(bytes.maketrans(b"dD", b"ee"), b"+")


def format_matrix(entries: list[tuple[tuple[int, int], Any]], shape: tuple[int, int]) -> bytes:
    """Write ((row, column), value) pairs as a general matrix."""
    places = np.array([place for place, _ in entries], np.int64).reshape(-1, 2) - 1
    values = np.array([value for _, value in entries])
    if values.dtype == object:
        values = values.astype(float)  # integers past 64 bits
    file = io.BytesIO()
    mmwrite(file, coo_array((values, tuple(places.T)), shape), symmetry="general")
    return file.getvalue()
