"""Edge lists: a source, a target and perhaps a weight on each line."""

import csv
import math
import re

from hcmr_app.codec import Pair
from hcmr_app.job_errors import brief
from phy.errors import BadInput

_HEADING = re.compile(
    r"(source|src|from|node_?[1a]|id_?1)[ _]?(node)?[ _]?(id)?"
    r"\t(target|dst|dest|destination|to|node_?[2b]|id_?2)[ _]?(node)?[ _]?(id)?",
    re.IGNORECASE,
)
_NETWORKX_WEIGHT = re.compile(r"'weight':\s*([^,}]+)")


def parse_edges(name: str, text: str) -> list[Pair]:
    """Give (source, (target, weight)) for each edge. Nodes' names stay text."""
    lines = [
        (number, line)
        for number, line in enumerate(map(str.strip, text.split("\n")), 1)
        if line.strip(",; \t") and not line.startswith(("#", "%"))
    ]
    if not lines:
        return []
    delimiter = _delimiter(lines[0][1])
    rows = [(number, _fields(line, delimiter)) for number, line in lines]
    if _HEADING.fullmatch("\t".join(rows[0][1][:2])):
        del rows[0]
    elif len(rows) > 2 and not _numbered(rows[0][1]) and all(_numbered(r) for _, r in rows[1:]):
        raise BadInput(
            f"{name}, line {lines[0][0]} looks like a heading, not an edge: {brief(lines[0][1])}. "
            "Put # before it or, if it is an edge, move it down."
        )
    edges = []
    for number, row in rows:
        try:
            source, target, *rest = row
            if not source or not target:
                raise ValueError
            edges.append((source, (target, _weight(rest))))
        except ValueError:
            raise BadInput(
                f"{name}, line {number} is not an edge: {brief(' '.join(row))}. "
                "Write a source, a target and perhaps a weight such as 0.5."
            ) from None
    return edges


def _delimiter(line: str) -> str | None:
    """Tabs, semicolons or commas if the first line has them, else any run of white space."""
    line = line.partition("{")[0].partition(" #")[0]
    if "\t" in line:
        return "\t"
    return next((mark for mark in ";," if mark in line and _ends_first_field(line, mark)), None)


def _ends_first_field(line: str, mark: str) -> bool:
    return line.startswith('"') or len(line.partition(mark)[0].split()) < 3


def _fields(line: str, delimiter: str | None) -> list[str]:
    if "#" in line:
        line = re.split(r"\s#(?:\s|$)", line)[0]
    if '"' in line:
        fields = next(csv.reader([line], delimiter=delimiter or " ", skipinitialspace=True))
    elif delimiter is None or (delimiter == "\t" and "\t" not in line):
        return line.split()
    else:
        fields = re.split("\t+", line) if delimiter == "\t" else line.split(delimiter)
    return [field.strip() for field in fields]


def _numbered(row: list[str]) -> bool:
    return any(field.isdigit() for field in row[:2])


def _weight(fields: list[str]) -> float:
    text = fields[0] if fields else ""
    if text.startswith("{"):
        found = _NETWORKX_WEIGHT.search(" ".join(fields))
        text = found[1] if found else ""
    weight = float(text or 1)
    if not math.isfinite(weight):
        raise ValueError
    return weight
