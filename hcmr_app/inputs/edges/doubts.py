"""Refusals of tables that would pass for edge lists, but may mean something else."""

import re
from itertools import chain

from hcmr_app.inputs.edges.columns import (
    NUMBERED,
    columns_of,
    holds_numbers,
    is_named_weight,
    names_columns,
)
from hcmr_app.inputs.edges.reading import Reading, fields_of
from hcmr_app.inputs.remarks import Remarks
from hcmr_app.inputs.table import ASK_FOR_HEADING, Line, is_number
from hcmr_app.values.job_errors import brief
from phy.errors import BadInput

_WORDS = re.compile(r"[^\W\d][\w ()-]*")
_ARROWS = ("->", "-->", "=>", "→", "--", "<->", "<-", "|", "-", ":")
_BRACKETS = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\]),?")


def check_shape(name: str, text: str, lines: list[Line], separator: str) -> None:
    """Refuse tables with no heading that would pass for edges, but mean something else."""
    place, first = f"{name}, line {lines[0][0]}", fields_of(lines[0][1], separator)
    if len(first) > 1 and (first[1] in _ARROWS or _BRACKETS.fullmatch(lines[0][1])):
        raise BadInput(
            f"{place} has more than names: {brief(lines[0][1])}. Separate the source from the "
            "target by a space, a tab, a comma or a semicolon alone, with no arrow or brackets."
        )
    if _lists_neighbours([fields_of(line, separator) for _, line in lines]):
        raise BadInput(
            f"{name} looks like an adjacency list or matrix. Write one edge a line, "
            "or name the columns in a heading."
        )
    for number, comment in enumerate(text.split("\n", lines[0][0] - 1)[:-1], 1):
        names = fields_of(comment.lstrip("#% \ufeff").rstrip(), separator)
        if len(names) == len(first) and names_columns(names):
            columns = columns_of(names, [])
            if not columns or columns[:3] not in ((0, 1, None), (0, 1, 2)):
                raise BadInput(
                    f"{name}, line {number} is a comment, but names the columns in another order "
                    "than source, target, weight. Remove its mark, to make it a heading."
                )


def _lists_neighbours(rows: list[list[str]]) -> bool:
    """Whether rows of whole numbers are an adjacency matrix, or a node and its neighbours each."""
    rows = [[field.rstrip(":") for field in row if field] for row in rows]
    numbers, lengths = set(chain.from_iterable(rows)), set(map(len, rows))
    if not all(map(str.isdecimal, numbers)) or max(lengths) < 3:
        return False
    if len(lengths) > 2 or (min(lengths) > 3 and numbers <= {"0", "1"}):
        return True
    sources = {field for row in rows for field in row[:1]}
    if len(sources) < len(rows) or any(len(set(row[1:])) < len(row) - 1 for row in rows):
        return False
    if len(lengths) > 1:
        return True
    # These could also be edges with weights and times, unless those are spread among the nodes.
    nodes, further = sources | {row[1] for row in rows}, {n for row in rows for n in row[2:]}
    inside = max(map(float, further)) <= max(map(float, nodes))
    return inside and 3 * len(further) > len(rows) and all(row[0] not in row[1:] for row in rows)


def check_headings(name: str, reading: Reading, heading: bool | None, remarks: Remarks) -> None:
    """Refuse a heading that may be an edge."""
    nodes = reading.nodes() if reading.headings else set()
    for index, (number, columns) in enumerate(reading.headings.items()):
        names = {columns.heading[columns.source], columns.heading[columns.target]}
        stems = tuple(name[:-1] for name in names if NUMBERED.fullmatch(name))
        if heading is None and any(node in names or node.startswith(stems) for node in nodes):
            raise BadInput(
                f"{name}, line {number} looks like a heading, but names nodes. {ASK_FOR_HEADING}"
            )
        if index:
            remarks.note(f"{name}, line {number} was taken for a new heading")
        if not is_named_weight(columns):
            remarks.note(f"{name}: the column {columns.heading[columns.weight or 0]} gave weights")


def check_first_edge(name: str, reading: Reading, remarks: Remarks) -> None:
    """Refuse an edge that may be a heading, or the graph's sizes."""
    number, (source, (target, weight)) = next(iter(reading.edges.items()))
    row, ends, count = f"{name}, line {number}", {source, target}, len(reading.edges) - 1
    if min(reading.headings, default=number) < number:
        return
    others = reading.nodes(apart_from=(source, target))
    if not others or ends <= others:
        return
    sizes = target == str(count) or (source == target and weight == count)
    if sizes and count > 2 and source.isdecimal() and len(others) <= float(source) <= 2 * count:
        raise BadInput(
            f"{row} could count the nodes and edges. If so, put # before it. {ASK_FOR_HEADING}"
        )
    if not ends.isdisjoint(others):
        return
    numeric, words = sum(map(is_number, ends)), all(map(_WORDS.fullmatch, ends))
    if numeric:
        doubtful = ends == {"0", "1"} and not any(map(is_number, others))  # as from pandas
    else:
        doubtful = holds_numbers(others) or (words and len(others) < 2 * count)
    if doubtful:
        raise BadInput(
            f"{row} looks like a heading, since no other edge has {brief(source)} or "
            f"{brief(target)}. {ASK_FOR_HEADING}"
        )
    if words:
        remarks.note(f"{row} was taken for an edge; if it is a heading, set heading=true")
