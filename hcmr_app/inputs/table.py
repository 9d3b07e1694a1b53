"""Tables as text: their lines, the fields of those, and the ways in which numbers are written."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence

from hcmr_app.values.job_errors import brief
from phy.errors import BadInput

type Line = tuple[int, str]  # with its number

ASK_FOR_HEADING = (
    "Say whether the first row names the columns, with --set heading=true or heading=false."
)
COMMENT = re.compile(r'\s*"?(?:[#%](?:[\s#%!=*-]|$)|//\s|sep=."?$)')  # the last is Excel's
SPACES = " "  # the separator that stands for any run of spaces with at most one tab
SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", SPACES: "spaces"}

_SPACING = re.compile(r" *\t *| +")
_COMMA = re.compile(r"\S*\d,\d\S*")
_POINT = re.compile(r"\S*\.\d\S*")
# Numbers whose mark cannot stand between thousands
_SURE = r"(?<!\S)(?![+-]?[1-9]\d{{0,2}}({0}\d{{3}})+(?!\S))[+-]?\d*{0}\d"
_SURE_COMMA, _SURE_POINT = re.compile(_SURE.format(",")), re.compile(_SURE.format(r"\."))
_WHOLE = re.compile(r"(?<!\S)[+-]?\d+(?!\S)")


def numbered_lines(name: str, text: str) -> Iterable[Line]:
    """Give the lines. One that leaves a double quote open goes on to where CSV closes it."""
    lines = text.replace("\ufeff", "").split("\n")
    return _joined(name, lines) if '"' in text else enumerate(lines, 1)


def _joined(name: str, lines: list[str]) -> Iterator[Line]:
    start = 0
    while start < len(lines):
        line, count = lines[start], 1
        if line.count('"') % 2 and not line.lstrip().startswith(("#", "%", "//")):
            marks = re.compile("[\t;]" if re.search("[\t;,]", line) else "[\t; ]")
            rest = (marks.sub(",", lines[index]) for index in range(start, len(lines)))
            reader = csv.reader(rest, skipinitialspace=True, strict=True)
            try:
                next(reader)
            except csv.Error:
                raise BadInput(
                    f"{name}, line {start + 1} has a double quote that is not closed at a field's "
                    f"end: {brief(line)}. Close it, and double any quote inside a field."
                ) from None
            count = reader.line_num
        yield start + 1, "\n".join(lines[start : start + count])
        start += count


def split(line: str, separator: str) -> list[str]:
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


def has_decimal_commas(name: str, numbers: Sequence[Line], separator: str) -> bool:
    """Tell how a file writes its numbers, which must be in one way that leaves no doubt."""

    def first(pattern: re.Pattern[str], mark: str = "") -> str | None:
        found = ((line, pattern.search(text)) for line, text in numbers if mark in text)
        return next((f"line {line} has {match[0]}" for line, match in found if match), None)

    cure = "Write all numbers with a decimal point, and with no marks between thousands."
    if comma := first(_COMMA, ","):
        if point := first(_POINT, "."):
            raise BadInput(f"{name} writes numbers in two ways: {comma}, and {point}. {cure}")
        if not first(_SURE_COMMA, ","):
            raise BadInput(f"{name}, {comma}, which may mean thousands. {cure}")
    elif separator == ";":  # where points often mark thousands
        point = first(_POINT, ".")
        if point and not first(_SURE_POINT, ".") and first(_WHOLE):
            raise BadInput(f"{name}, {point}, which may mean thousands. {cure}")
    return bool(comma)


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[+-]?[\d.,]*\d[.]?([eE][+-]?\d+)?", text))
