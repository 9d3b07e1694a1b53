"""Edge lists: a source, a target and perhaps a weight on each line."""

import csv
import math
import re

from hcmr_app.mapreduce.codec import Pair
from hcmr_app.mapreduce.job_errors import brief
from phy.errors import BadInput

SAMPLED_LINES = 1000
_HEADING = re.compile(
    r"(source|src|from|node_?[1a]|id_?1)[ _]?(node)?[ _]?(id)?"
    r"\t(target|dst|dest|destination|to|node_?[2b]|id_?2)[ _]?(node)?[ _]?(id)?",
    re.IGNORECASE,
)
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")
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
    delimiter = _delimiter([line for _, line in lines[:SAMPLED_LINES]])
    rows = [(number, _fields(line, delimiter)) for number, line in lines]
    if _HEADING.fullmatch("\t".join(rows[0][1][:2])):
        del rows[0]
    elif len(rows) > 2 and not _numbered(rows[0][1]) and all(_numbered(r) for _, r in rows[1:]):
        raise BadInput(
            f"{name}, line {lines[0][0]} looks like a heading, not an edge: {brief(lines[0][1])}. "
            "If its columns are source, target and weight, put # before it. If it is an edge, "
            "move it down."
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
    return _without_points(edges) if ".0" in text else edges


def _without_points(edges: list[Pair]) -> list[Pair]:
    """Spreadsheets write node 7 as 7.0, sometimes in one column only."""
    names = {source for source, _ in edges} | {target for _, (target, _) in edges}
    if not all(map(_WHOLE_NUMBER.fullmatch, names)):
        return edges
    plain = {name: name.partition(".")[0] for name in names}
    return [(plain[source], (plain[target], weight)) for source, (target, weight) in edges]


def _delimiter(lines: list[str]) -> str | None:
    """Tabs, semicolons or commas if most lines have them, else any run of white space."""
    lines = [line.partition("{")[0].partition(" #")[0] for line in lines]
    common = (mark for mark in "\t;," if 2 * sum(mark in line for line in lines) > len(lines))
    return next(common, None)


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
