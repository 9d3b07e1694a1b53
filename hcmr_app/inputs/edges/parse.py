"""An edge list's text as edges: its comments go, and then a separator is chosen."""

import re
from collections.abc import Collection

from hcmr_app.inputs import table
from hcmr_app.inputs.edges import doubts
from hcmr_app.inputs.edges.columns import names_columns
from hcmr_app.inputs.edges.reading import Edge, Reading, fields_of, read
from hcmr_app.inputs.remarks import Remarks
from hcmr_app.inputs.table import SEPARATORS, SPACES, Line
from hcmr_app.values.job_errors import brief
from phy.errors import BadInput

SAMPLED_LINES = 1000  # which settle the separator
MARKS = ("#", "%")
_TRAILING_COMMENT = re.compile(r'\s#(?:\s[^"]*)?$')
_TABLE_NAME = re.compile(r"\.(csv|tsv|tab)(\.\w+)?$", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"\d+(\.0+)?")


def parse_edges(
    name: str, text: str, heading: bool | None, remarks: Remarks, omitted: Collection[int] = ()
) -> list[Edge]:
    """Give (source, (target, weight)) for each line that is not `omitted`. Names stay text."""
    lines = [
        (number, line.rstrip())
        for number, line in table.numbered_lines(name, text)
        if line.rstrip().strip(',; \t"') and number not in omitted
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
    reading = read(lines, separator, heading)
    if marked and (more := _marked_edges(name, marked, reading, separator, remarks)):
        reading = read(sorted(lines + more), separator, heading)
    if lines and not reading.headings:
        doubts.check_shape(name, text, lines[:SAMPLED_LINES], separator)
    if reading.bad and reading.bad[0][0] == 1 and len(reading.bad) == 1 and heading is None:
        cure = "If it is a heading, add --set heading=true; if a title, put # before it"
    else:
        cure = "Write a source, a target and perhaps a weight, or name the columns in a heading"
    for number, line in reading.bad:
        remarks.skip(name, number, f"is not an edge: {brief(line)}", cure)
    table.has_decimal_commas(name, reading.weights, separator)
    doubts.check_headings(name, reading, heading, remarks)
    if reading.edges and heading is None:
        doubts.check_first_edge(name, reading, remarks)
    edges = list(reading.edges.values())
    return _without_points(edges, reading.nodes()) if ".0" in text else edges


def _without_comments(lines: list[Line]) -> tuple[list[Line], list[Line], list[int]]:
    """Give plain lines, those that begin like `#name`, and where a comment ended a line."""
    plain: list[Line] = []
    marked: list[Line] = []
    cut = []
    for number, line in lines:
        if table.COMMENT.match(line):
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
    readings = {mark: read(lines, mark, heading) for mark in marks}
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


def _marked_edges(
    name: str, marked: list[Line], plain: Reading, separator: str, remarks: Remarks
) -> list[Line]:
    """Take `#name` for a node if some edge leads to a node that begins with the same mark."""
    first_heading = [
        (0, separator.join(f'"{name}"' for name in c.heading)) for c in plain.headings.values()
    ][:1]
    rows = [
        (number, line)
        for number, line in marked
        if not names_columns(fields_of(line.lstrip("#% "), separator))
    ]
    possible = read(first_heading + rows, separator, bool(first_heading)).edges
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


def _without_points(edges: list[Edge], names: set[str]) -> list[Edge]:
    """Spreadsheets write node 7 as 7.0, sometimes in one column only."""
    if not all(map(_WHOLE_NUMBER.fullmatch, names)):
        return edges
    plain = {name: name.partition(".")[0] for name in names}
    return [(plain[source], (plain[target], weight)) for source, (target, weight) in edges]
