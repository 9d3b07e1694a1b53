"""Lines as rows of fields, and headings as columns, for edge lists."""

import csv
import math
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

SPACES = " "  # the separator that stands for any run of spaces with at most one tab
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", SPACES: "spaces"}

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
_SPACING = re.compile(r" *\t *| +")
_ATTRIBUTES = re.compile(r"""(?<=[\s,;])"?\{(?:\}|['"].*\})"?$""")  # as NetworkX writes them
_ATTRIBUTE_WEIGHT = re.compile(r"""['"]weight['"]+:\s*(?:np\.\w+\()?([^,})]+)""")
_DECIMAL_COMMA = re.compile(r"(?![+-]?[1-9]\d{0,2},\d{3}$)[+-]?\d*,\d+([eE][+-]?\d+)?")


class Columns(NamedTuple):
    source: int = 0
    target: int = 1
    weight: int | None = 2
    heading: tuple[str, ...] = ()


def split(line: str, separator: str) -> list[str]:
    """Give a line's fields. A dict of attributes at its end stands for the weight in it."""
    if line.endswith(("}", '}"')) and (attributes := _ATTRIBUTES.search(line)):
        weight = _ATTRIBUTE_WEIGHT.search(attributes[0])
        fields = split(line[: attributes.start()].rstrip(), separator)
        return [*fields[: -1 if not fields[-1] else None], weight[1] if weight else ""]
    if '"' in line:
        spaced = _SPACING.sub(" ", line.strip()) if separator == SPACES and "\t" in line else line
        try:
            fields = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return []
    elif separator == SPACES:
        return _SPACING.split(line.lstrip(" ")) if "\t" in line else line.split()
    else:
        fields = line.split(separator)
    return [field.strip() for field in fields]


def to_weight(text: str) -> float:
    """Read 0.5 or 0,5, but not 1,234, which may be either. Raises ValueError."""
    if "," in text and _DECIMAL_COMMA.fullmatch(text):
        text = text.replace(",", ".")
    weight = float(text or 1)
    if not math.isfinite(weight):
        raise ValueError(text)
    return weight


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[\d.,]*\d[.]?([eE][+-]?\d+)?", text))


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
