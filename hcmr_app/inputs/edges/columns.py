"""Which of an edge list's columns are the source, the target and the weight."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from hcmr_app.inputs.table import is_number

_SUFFIX = r"[ _.-]?(node|vertex)?[ _.-]?(id)?"
_SOURCE = re.compile(rf"(source|src|from|(node|id)[ _]?[1a]){_SUFFIX}", re.IGNORECASE)
_TARGET = re.compile(
    rf"(target|dst|dest|destination|to|(node|id)[ _]?[2b]){_SUFFIX}", re.IGNORECASE
)
NUMBERED = re.compile(r"(node|id)[ _]?[12ab]", re.IGNORECASE)  # which may well be a node's name
_WEIGHT = re.compile(r"(?<![a-z])weights?(?![a-z])", re.IGNORECASE)
_NO_WEIGHT = re.compile(
    r"((start|end)?[ _]?(timestamp|datetime|date|year)|time|ts|.*_at|(.*[ _])?id|key|label|type)",
    re.IGNORECASE,
)


class Columns(NamedTuple):
    source: int = 0
    target: int = 1
    weight: int | None = 2
    heading: tuple[str, ...] = ()


def names_columns(fields: Sequence[str]) -> bool:
    """Whether a row names a source column and a target column."""
    return (
        any(map(_SOURCE.fullmatch, fields))
        and any(map(_TARGET.fullmatch, fields))
        and not any(map(is_number, fields))
    )


def columns_of(heading: Sequence[str], rows: Sequence[Sequence[str]]) -> Columns | None:
    """Take columns by their names, or else in order. Give None if that leaves a doubt."""
    free = [index for index, name in enumerate(heading) if name]  # pandas' index has no name
    named = [[i for i in free if kind.fullmatch(heading[i])] for kind in (_SOURCE, _TARGET)]
    if len(free) < 2:
        return None
    ends = [found[0] if found else None for found in named]
    if any(len(found) > 1 for found in named) and set(ends) != set(free[:2]):
        return None
    free = [index for index in free if index not in ends]
    source, target = (free.pop(0) if end is None else end for end in ends)
    weights = [index for index in free if _WEIGHT.search(heading[index])] or [
        index
        for index in free
        if index > max(source, target)
        and not _NO_WEIGHT.fullmatch(heading[index])
        and holds_numbers([row[index] for row in rows if len(row) > index and row[index]])
    ]
    return Columns(source, target, weights[0] if weights else None, tuple(heading))


def is_named_weight(columns: Columns) -> bool:
    return columns.weight is None or bool(_WEIGHT.search(columns.heading[columns.weight]))


def holds_numbers(cells: Collection[str]) -> bool:
    return 2 * sum(map(is_number, cells)) >= max(len(cells), 1)
