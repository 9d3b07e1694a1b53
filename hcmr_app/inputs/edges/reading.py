"""Lines as edges, given their separator."""

import math
import re
from itertools import chain
from typing import NamedTuple

from hcmr_app.inputs.edges.columns import NUMBERED, Columns, columns_of, names_columns
from hcmr_app.inputs.table import Line, is_number, split

type Edge = tuple[str, tuple[str, float]]  # source, (target, weight)

_ATTRIBUTES = re.compile(r"""(?<=[\s,;])"?\{(?:\}|['"].*\})"?$""")  # as NetworkX writes them
_ATTRIBUTE_WEIGHT = re.compile(r"""['"]weight['"]+:\s*(?:np\.\w+\()?([^,})]+)""")


class Reading(NamedTuple):
    edges: dict[int, Edge]  # by line
    bad: list[Line]
    headings: dict[int, Columns]
    weights: list[Line]  # as they are written

    def nodes(self, apart_from: tuple[str, ...] = ()) -> set[str]:
        pairs = ((source, target) for source, (target, _) in self.edges.values())
        return set(chain.from_iterable(pair for pair in pairs if pair != apart_from))


def fields_of(line: str, separator: str) -> list[str]:
    """Give a line's fields. A dict of attributes at its end stands for the weight in it."""
    if not (line.endswith(("}", '}"')) and (attributes := _ATTRIBUTES.search(line))):
        return split(line, separator)
    weight = _ATTRIBUTE_WEIGHT.search(attributes[0])
    fields = split(line[: attributes.start()].rstrip(), separator)
    return [*fields[: -1 if fields[-1:] == [""] else None], weight[1] if weight else ""]


def read(lines: list[Line], separator: str, heading: bool | None) -> Reading:
    reading = Reading({}, [], {}, [])
    source, target, weight, names = Columns()
    for index, (number, line) in enumerate(lines):
        fields = fields_of(line, separator)
        if heading is not False and _is_heading(fields, index, names, heading):
            if tuple(fields) != names:
                rows = (fields_of(row, separator) for _, row in lines[index + 1 : index + 100])
                if not (columns := columns_of(fields, list(rows))):
                    reading.bad.append((number, line))
                    continue
                source, target, weight, names = reading.headings[number] = columns
            continue
        try:
            ends = fields[source], fields[target]
            if not all(ends) or (names and any(fields[len(names) :])):
                raise ValueError
            text = fields[weight] if weight is not None and weight < len(fields) else ""
            reading.edges[number] = ends[0], (ends[1], _weight(text) if text else 1.0)
            if text:
                reading.weights.append((number, text))
        except IndexError, ValueError:
            reading.bad.append((number, line))
    return reading


def _is_heading(fields: list[str], index: int, last: tuple[str, ...], told: bool | None) -> bool:
    """A later heading begins the next of several files that were joined."""
    if index == 0:
        return told or names_columns(fields)
    if tuple(fields) == last:
        return not any(map(is_number, fields))
    return names_columns(fields) and not any(map(NUMBERED.fullmatch, fields))


def _weight(text: str) -> float:
    if not math.isfinite(weight := float(text.replace(",", "."))):
        raise ValueError(text)
    return weight
