"""A CSV file as rows of numbers, by the rules of docs/inputs.md."""

import re
from contextlib import suppress

import numpy as np

from hcmr_app.inputs import table
from hcmr_app.inputs.reader import Reader
from hcmr_app.inputs.table import SPACES, Line
from hcmr_app.values.job_errors import brief
from phy.errors import BadInput

MAX_COUNTING_COLUMNS = 8  # a wider first row of 0, 1, 2... is hardly data
_QUOTED = re.compile(r'"[^"]*"')
_SPACED_NUMBERS = re.compile(r"\d +[-+.\d]")


def parse_csv(name: str, text: str, reader: Reader) -> tuple[np.ndarray, list[str]]:
    """Give the rows, [row, column], and the heading if there is one."""
    lines = [
        (number, line)
        for number, line in table.numbered_lines(name, text)
        if line.strip(" ") and not table.COMMENT.match(line) and number not in reader.undecodable
    ]
    while lines and not lines[-1][1].strip(",; \t"):  # a spreadsheet's unused rows
        lines.pop()
    if not lines:
        return np.empty((0, 0)), []
    separator = _separator(lines[:2][-1][1])
    if all(line.endswith(separator) for _, line in lines):
        lines = [(number, line.removesuffix(separator)) for number, line in lines]
    heading = table.split(lines[0][1], separator)
    if not _is_heading(name, heading, lines, reader):
        heading = []
    elif any(map(_is_float, heading)):
        lines = lines[1:]
    else:
        lines = [line for line in lines if line[1] != lines[0][1]]  # files may have been joined
    if has_index := bool(heading) and not heading[0]:  # as pandas and R write their rows' names
        reader.remarks.note(f"{name}: the first column has no name, and was left out")
    lines = [(number, _tabbed(line, separator, has_index)) for number, line in lines]
    if table.has_decimal_commas(name, lines, separator):
        lines = [(number, line.replace(",", ".")) for number, line in lines]
    if not lines:
        return np.empty((0, 0)), []
    heading = heading[has_index:]
    width = len(heading) if heading and not reader.heading else lines[0][1].count("\t") + 1
    return _numbers(name, lines, width, reader), heading


def _separator(line: str) -> str:
    bare = _QUOTED.sub("0", line)
    if marks := [mark for mark in ";\t" if mark in bare]:
        return "," if marks == ["\t"] and re.search(r",\s", bare) else marks[0]
    return SPACES if _SPACED_NUMBERS.search(bare) and ", " not in bare else ","


def _is_heading(name: str, first: list[str], lines: list[Line], reader: Reader) -> bool:
    if reader.heading is not None:
        return reader.heading
    if first[:1] == [""] and first[1:] == list(map(str, range(len(first) - 1))):
        return True  # as pandas writes a table whose columns have no names
    if len(first) > 1 and first == list(map(str, range(len(first)))):
        place = f"{name}, line {lines[0][0]} counts from 0"
        if len(first) > MAX_COUNTING_COLUMNS or any("." in line for _, line in lines[1:100]):
            raise BadInput(f"{place}, as a heading from pandas does. {table.ASK_FOR_HEADING}")
        reader.remarks.note(f"{place}, and was taken for a row; if not, set heading=true")
    return any(first) and not any(_is_float(field) or table.is_number(field) for field in first)


def _is_float(field: str) -> bool:
    with suppress(ValueError):
        float(field)
        return True
    return False


def _tabbed(line: str, separator: str, has_index: bool) -> str:
    if has_index or separator == SPACES or '"' in line or (separator != "\t" and "\t" in line):
        return "\t".join(table.split(line, separator)[has_index:]) or " "
    return line.replace(separator, "\t")


def _load(lines: list[Line], width: int) -> np.ndarray | None:
    with suppress(ValueError):
        rows = np.loadtxt([line for _, line in lines], delimiter="\t", comments=None, ndmin=2)
        if rows.shape == (len(lines), width) and np.isfinite(rows).all():
            return rows
    return None


def _numbers(name: str, lines: list[Line], width: int, reader: Reader) -> np.ndarray:
    """Convert all the lines at once or, to find those that are no rows, each half of them."""
    if (rows := _load(lines, width)) is not None:
        return rows
    if half := len(lines) // 2:
        halves = lines[:half], lines[half:]
        return np.concatenate([_numbers(name, part, width, reader) for part in halves])
    number, fields = lines[0][0], lines[0][1].split("\t")
    if len(fields) != width:
        fault = f"is a row of {len(fields)}, where the first line has {width} columns"
    else:
        column = next(n for n, field in enumerate(fields) if _load([(0, f"0\t{field}")], 2) is None)
        fault = f"has {brief(fields[column].strip())} in column {column + 1}, not a finite number"
    heading = " (if it is a heading, add --set heading=true)" if number == 1 else ""
    reader.remarks.skip(name, number, fault, f"Mend or remove the row{heading}")
    return np.empty((0, width))
