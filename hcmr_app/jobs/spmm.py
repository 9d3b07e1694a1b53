"""The sparse product C = A·B, in three forms that shuffle different amounts.

naive: every entry goes to each element of C that it could touch.
outer: entries meet at their inner index k, and a second stage adds the products.
rows:  as outer, but the rows of B and C travel whole.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any, Literal

from hcmr_app import BadInput, JobInput, Stage
from hcmr_app.inputs.matrix_market import format_matrix

input_format = "matrix"
A, B = 0, 1  # a record is ((A or B, row number), ((column number, value), ...))
MAX_NAIVE_PAIRS = 20_000_000

Row = tuple[tuple[int, Any], ...]
Pairs = Iterator[tuple[Any, Any]]


def stages(
    data: JobInput, form: Literal["naive", "outer", "rows"] = "rows"
) -> Generator[Stage, list[Any], dict[str, bytes]]:
    if len(data.shapes) != 2 or data.shapes[A][1] != data.shapes[B][0]:
        given = " and ".join(f"{rows}×{columns}" for rows, columns in data.shapes)
        raise BadInput(f"spmm needs two matrices, m×k and k×n, but was given {given}.")
    shape = data.shapes[A][0], data.shapes[B][1]
    if form == "naive":
        pairs = sum(len(row) * shape[1 - side] for (side, _), row in data.records())
        if pairs > MAX_NAIVE_PAIRS:
            raise BadInput(
                f"The naive form would emit {pairs:,} pairs, and its limit is "
                f"{MAX_NAIVE_PAIRS:,}. Use --param form=outer or form=rows."
            )
        product = yield Stage(partial(copy_everywhere, shape), dot)
    elif form == "outer":
        yield Stage(entries_by_inner_index, multiply_entries)
        product = yield Stage(reduce=add_entries)
    else:
        yield Stage(rows_by_inner_index, scale_rows)
        product = yield Stage(reduce=add_rows)
    return {"product.mtx": format_matrix(product, shape)}


def copy_everywhere(shape: tuple[int, int], key: tuple[int, int], row: Row) -> Pairs:
    side, number = key
    for column, value in row:
        entry = (A, column, value) if side == A else (B, number, value)
        for other in range(1, shape[1 - side] + 1):
            yield (number, other) if side == A else (other, column), entry


def dot(place: tuple[int, int], entries: list[tuple[int, int, Any]]) -> Pairs:
    from_a = {k: value for side, k, value in entries if side == A}
    if terms := [from_a[k] * value for side, k, value in entries if side == B and k in from_a]:
        yield place, sum(terms)


def entries_by_inner_index(key: tuple[int, int], row: Row) -> Pairs:
    side, number = key
    for column, value in row:
        yield (column, (A, number, value)) if side == A else (number, (B, column, value))


def multiply_entries(k: int, entries: list[tuple[int, int, Any]]) -> Pairs:
    from_b = [(j, b) for side, j, b in entries if side == B]
    for side, i, a in entries:
        if side == A:
            yield from (((i, j), a * b) for j, b in from_b)


def add_entries(place: tuple[int, int], terms: list[Any]) -> Pairs:
    yield place, sum(terms)


def rows_by_inner_index(key: tuple[int, int], row: Row) -> Pairs:
    side, number = key
    if side == A:
        yield from entries_by_inner_index(key, row)
    else:
        yield number, (B, number, row)


def scale_rows(k: int, entries: list[tuple[int, int, Any]]) -> Pairs:
    *from_a, (side, _, row) = entries  # values arrive sorted, so B's row is last
    if side == B:
        for _, i, a in from_a:
            yield i, tuple((j, a * b) for j, b in row)


def add_rows(i: int, rows: list[Row]) -> Pairs:
    sums: defaultdict[int, Any] = defaultdict(int)
    for row in rows:
        for j, term in row:
            sums[j] += term
    yield from (((i, j), total) for j, total in sums.items())
