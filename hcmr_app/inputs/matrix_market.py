"""Matrix Market files, read and written by SciPy. Rows and columns count from 1, as there."""

import io
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np
from scipy.io import mmread, mmwrite
from scipy.sparse import coo_array

from hcmr_app.codec import Pair
from phy.errors import BadInput


def parse_rows(name: str, text: bytes) -> tuple[list[Pair], tuple[int, int]]:
    """Give (row, ((column, value), ...)) for each row that has entries, and the shape."""
    try:
        matrix = coo_array(mmread(io.BytesIO(text)))
    except (ValueError, OverflowError, RuntimeError, MemoryError) as error:
        cause = str(error).rstrip(".")
        raise BadInput(f"{name} is not a Matrix Market file: {cause}. Check the file.") from None
    matrix.sum_duplicates()  # also sorts by row and column
    rows, columns = (matrix.row + 1).tolist(), (matrix.col + 1).tolist()
    entries = zip(rows, columns, matrix.data.tolist(), strict=True)
    return [
        (row, tuple(entry[1:] for entry in group)) for row, group in groupby(entries, itemgetter(0))
    ], matrix.shape


def format_matrix(entries: list[tuple[tuple[int, int], Any]], shape: tuple[int, int]) -> bytes:
    """Write ((row, column), value) pairs as a general matrix."""
    places = np.array([place for place, _ in entries], np.int64).reshape(-1, 2) - 1
    values = np.array([value for _, value in entries])
    if values.dtype == object:
        values = values.astype(float)  # integers past 64 bits
    file = io.BytesIO()
    mmwrite(file, coo_array((values, tuple(places.T)), shape), symmetry="general")
    return file.getvalue()
