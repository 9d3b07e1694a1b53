"""Edge lists, by the rules of docs/inputs.md. What the rules leave in doubt is refused."""

import re
from collections.abc import Collection
from itertools import chain
from typing import NamedTuple

from hcmr_app.inputs import table
from hcmr_app.inputs.remarks import Remarks
from hcmr_app.inputs.table import SEPARATORS, SPACES, Columns
from hcmr_app.mapreduce.job_errors import brief
from phy.errors import BadInput

type Edge = tuple[str, tuple[str, float]]  # source, (target, weight)
type Line = tuple[int, str]  # with its number

SAMPLED_LINES = 1000  # which settle the separator and the columns
MARKS = ("#", "%")
_COMMENT = re.compile(r'\s*"?(?:[#%](?:[\s#%!=*-]|$)|//\s|sep=."?$)')  # the last is Excel's
_TRAILING_COMMENT = re.compile(r'\s#(?:\s[^"]*)?$')
_TABLE_NAME = re.compile(r"\.(csv|tsv|tab)(\.\w+)?$", re.IGNORECASE)
_WORDS = re.compile(r"[^\W\d][\w ()-]*")
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")
_ARROWS = ("->", "-->", "=>", "→", "--", "<->", "<-", "|", "-", ":")
_BRACKETS = re.compile(r"\s*(\([^()]*\)|\[[^\[\]]*\]),?")
_ASK = "Say whether the first row names the columns, with --set heading=true or heading=false."


class _Reading(NamedTuple):
    """Lines, as read with one separator."""

    edges: dict[int, Edge]  # by line
    bad: list[Line]
    headings: dict[int, Columns]

    def nodes(self, apart_from: tuple[str, ...] = ()) -> set[str]:
        pairs = ((source, target) for source, (target, _) in self.edges.values())
        return set(chain.from_iterable(pair for pair in pairs if pair != apart_from))


def parse_edges(
    name: str, text: str, heading: bool | None, remarks: Remarks, omitted: Collection[int] = ()
) -> list[Edge]:
    """Give (source, (target, weight)) for each line that is not `omitted`. Names stay text."""
    lines = [
        (number, line)
        for number, line in enumerate(map(str.rstrip, text.replace("\ufeff", "").split("\n")), 1)
        if line.strip(',; \t"') and number not in omitted
    ]
    marked: list[Line] = []  # comments, or edges from a node such as #radio
    cut: list[int] = []
    if any(mark in text for mark in (*MARKS, "//", "sep=")):
        lines, marked, cut = _without_comments(lines)
    if not (lines or marked):
        return []
    separator = _separator(name, (lines or marked)[:SAMPLED_LINES], heading)
    if cut and separator != SPACES:
        remarks.note(f"{name}, line {cut[0]}: what follows # was taken for a comment")
    reading = _read(lines, separator, heading)
    if marked and (more := _marked_edges(name, marked, reading, separator, remarks)):
        reading = _read(sorted(lines + more), separator, heading)
    if lines and not reading.headings:
        _check_shape(name, text, lines[:SAMPLED_LINES], separator)
    if reading.bad and reading.bad[0][0] == 1 and len(reading.bad) == 1 and heading is None:
        cure = "If it is a heading, add --set heading=true; if a title, put # before it"
    else:
        cure = "Write a source, a target and perhaps a weight, or name the columns in a heading"
    for number, line in reading.bad:
        remarks.skip(name, number, f"is not an edge: {brief(line)}", cure)
    _check_headings(name, reading, heading, remarks)
    if reading.edges and heading is None:
        _check_first_edge(name, reading, remarks)
    edges = list(reading.edges.values())
    return _without_points(edges, reading.nodes()) if ".0" in text else edges


def _without_comments(lines: list[Line]) -> tuple[list[Line], list[Line], list[int]]:
    """Give plain lines, those that begin like `#name`, and where a comment ended a line."""
    plain: list[Line] = []
    marked: list[Line] = []
    cut = []
    for number, line in lines:
        if _COMMENT.match(line):
            continue
        if "#" in line and (comment := _TRAILING_COMMENT.search(line)):
            line = line[: comment.start()].rstrip()
            cut.append(number)
        (marked if line.lstrip().startswith(MARKS) else plain).append((number, line))
    return plain, marked, cut


def _separator(name: str, lines: list[Line], heading: bool | None) -> str:
    """Choose the separator that leaves the fewest bad lines."""
    counts = {mark: sum(mark in line for _, line in lines) for mark in "\t;,"}
    marks = [mark for mark, count in counts.items() if 2 * count >= len(lines)]
    if not (marks and _TABLE_NAME.search(name)):
        marks.append(SPACES)
    if len(marks) == 1:
        return marks[0]
    readings = {mark: _read(lines, mark, heading) for mark in marks}
    fewest = min(len(reading.bad) for reading in readings.values())
    fitting = [mark for mark in marks if len(readings[mark].bad) == fewest]
    if fitting == [SPACES]:  # names with spaces may hide a table's faulty lines
        everywhere = (mark for mark in marks[:-1] if counts[mark] == len(lines))
        fitting[:0] = [mark for mark in everywhere if 2 * len(readings[mark].bad) < len(lines)]
    first = readings[fitting[0]]
    if 2 * fewest > len(lines) or all(readings[mark].edges == first.edges for mark in fitting):
        return fitting[0]
    clean = [m for m in fitting if not re.search("[\t;, ]", "".join(readings[m].nodes()))]
    if len(clean) == 1 and not (clean == [SPACES] and "\t" in fitting):
        return clean[0]
    if not clean and "\t" in fitting:  # names hold commas and spaces far more often than tabs
        return "\t"
    raise BadInput(
        f"{name} could be separated by {' or by '.join(SEPARATORS[mark] for mark in fitting)}, as "
        f"in line {lines[0][0]}: {brief(lines[0][1])}. Separate with tabs in a .tsv file, or put "
        "the names in double quotes."
    )


def _read(lines: list[Line], separator: str, heading: bool | None) -> _Reading:
    reading = _Reading({}, [], {})
    source, target, weight, names = Columns()
    for index, (number, line) in enumerate(lines):
        fields = table.split(line, separator)
        if heading is not False and _is_heading(fields, index, names, heading):
            if tuple(fields) != names:
                rows = (table.split(row, separator) for _, row in lines[index + 1 : index + 100])
                if not (columns := table.columns_of(fields, list(rows))):
                    reading.bad.append((number, line))
                    continue
                source, target, weight, names = reading.headings[number] = columns
            continue
        try:
            ends = fields[source], fields[target]
            if not all(ends) or (names and any(fields[len(names) :])):
                raise ValueError
            text = fields[weight] if weight is not None and weight < len(fields) else ""
            reading.edges[number] = ends[0], (ends[1], table.to_weight(text) if text else 1.0)
        except IndexError, ValueError:
            reading.bad.append((number, line))
    return reading


def _is_heading(fields: list[str], index: int, last: tuple[str, ...], told: bool | None) -> bool:
    """A later heading begins the next of several files that were joined."""
    if index == 0:
        return told or table.names_columns(fields)
    if tuple(fields) == last:
        return not any(map(table.is_number, fields))
    return table.names_columns(fields) and not any(map(table.NUMBERED.fullmatch, fields))


def _marked_edges(
    name: str, marked: list[Line], plain: _Reading, separator: str, remarks: Remarks
) -> list[Line]:
    """Take `#name` for a node if some edge leads to a node that begins with the same mark."""
    first_heading = [
        (0, separator.join(f'"{name}"' for name in c.heading)) for c in plain.headings.values()
    ][:1]
    rows = [
        (number, line)
        for number, line in marked
        if not table.names_columns(table.split(line.lstrip("#% "), separator))
    ]
    possible = _read(first_heading + rows, separator, bool(first_heading)).edges
    targets = (target for _, (target, _) in (*plain.edges.values(), *possible.values()))
    in_names = tuple({target[0] for target in targets}.intersection(MARKS))
    doubtful = [(number, line) for number, line in rows if number in possible]
    edges = [(number, line) for number, line in doubtful if line.lstrip().startswith(in_names)]
    comments = sorted(set(doubtful) - set(edges))
    if len(comments) > len(plain.edges) + len(edges):
        raise BadInput(
            f"{name}, line {comments[0][0]} could be a comment or an edge: {brief(comments[0][1])}."
            " Put such names in double quotes, or a space after a comment's mark."
        )
    for kind, found in (("an edge", edges), ("a comment", comments)):
        if found:
            others = f", as were {len(found) - 1} more like it" if len(found) > 1 else ""
            remarks.note(
                f"{name}, line {found[0][0]} was taken for {kind}{others}: {brief(found[0][1])}"
            )
    return edges


def _check_shape(name: str, text: str, lines: list[Line], separator: str) -> None:
    """Refuse tables with no heading that would pass for edges, but mean something else."""
    rows = [table.split(line, separator) for _, line in lines]
    place, first = f"{name}, line {lines[0][0]}", rows[0]
    if len(first) > 1 and (first[1] in _ARROWS or _BRACKETS.fullmatch(lines[0][1])):
        raise BadInput(
            f"{place} has more than names: {brief(lines[0][1])}. Separate the source from the "
            "target by a space, a tab, a comma or a semicolon alone, with no arrow or brackets."
        )
    lengths = {len(row) for row in rows if all(field.rstrip(":").isdigit() for field in row)}
    if len(lengths) > 2 or (len(first) > 3 and set(chain.from_iterable(rows)) <= {"0", "1"}):
        raise BadInput(
            f"{name} looks like an adjacency list or matrix. Write one edge a line, "
            "or name the columns in a heading."
        )
    for number, comment in enumerate(text.split("\n", lines[0][0] - 1)[:-1], 1):
        names = table.split(comment.lstrip("#% \ufeff").rstrip(), separator)
        if len(names) == len(first) and table.names_columns(names):
            columns = table.columns_of(names, [])
            if not columns or columns[:3] not in ((0, 1, None), (0, 1, 2)):
                raise BadInput(
                    f"{name}, line {number} is a comment, but names the columns in another order "
                    "than source, target, weight. Remove its mark, to make it a heading."
                )


def _check_headings(name: str, reading: _Reading, heading: bool | None, remarks: Remarks) -> None:
    """Refuse a heading that may be an edge."""
    nodes = reading.nodes() if reading.headings else set()
    for index, (number, columns) in enumerate(reading.headings.items()):
        names = {columns.heading[columns.source], columns.heading[columns.target]}
        stems = tuple(name[:-1] for name in names if table.NUMBERED.fullmatch(name))
        if heading is None and any(node in names or node.startswith(stems) for node in nodes):
            raise BadInput(f"{name}, line {number} looks like a heading, but names nodes. {_ASK}")
        if index:
            remarks.note(f"{name}, line {number} was taken for a new heading")
        if not table.is_named_weight(columns):
            remarks.note(f"{name}: the column {columns.heading[columns.weight or 0]} gave weights")


def _check_first_edge(name: str, reading: _Reading, remarks: Remarks) -> None:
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
        raise BadInput(f"{row} could count the nodes and edges. If so, put # before it. {_ASK}")
    if not ends.isdisjoint(others):
        return
    numeric, words = sum(map(table.is_number, ends)), all(map(_WORDS.fullmatch, ends))
    if numeric:
        doubtful = ends == {"0", "1"} and not any(map(table.is_number, others))  # as from pandas
    else:
        doubtful = table.holds_numbers(others) or (words and len(others) < 2 * count)
    if doubtful:
        raise BadInput(
            f"{row} looks like a heading, since no other edge has {brief(source)} or "
            f"{brief(target)}. {_ASK}"
        )
    if words:
        remarks.note(f"{row} was taken for an edge; if it is a heading, set heading=true")


def _without_points(edges: list[Edge], names: set[str]) -> list[Edge]:
    """Spreadsheets write node 7 as 7.0, sometimes in one column only."""
    if not all(map(_WHOLE_NUMBER.fullmatch, names)):
        return edges
    plain = {name: name.partition(".")[0] for name in names}
    return [(plain[source], (plain[target], weight)) for source, (target, weight) in edges]
