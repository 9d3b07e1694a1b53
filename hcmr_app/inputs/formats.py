"""The formats in which a job may ask for its input."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import cast, get_args

from hcmr_app.inputs.datasets import Dataset, LineFormat, Lines, Pairs
from hcmr_app.inputs.edges.parse import parse_edges
from hcmr_app.inputs.files import Input
from hcmr_app.inputs.reader import Reader
from hcmr_app.inputs.remarks import Remarks
from hcmr_app.inputs.rows import read_rows
from hcmr_app.inputs.web_log import bad_lines
from hcmr_app.settings import Settings
from hcmr_app.values.codec import Pair
from hcmr_app.values.job_errors import brief
from phy.errors import BadInput

PARSED_WHOLE = ("edges", "matrix")
FORMATS = (*get_args(LineFormat.__value__), *PARSED_WHOLE, "rows")
PARSED_GROWTH = 20  # parsed records need about this many times the memory that lines do
PROBED_BYTES = 4096
_MATRIX_BANNER = re.compile(rb"\s*%+MatrixMarket", re.IGNORECASE)


def open_reader(
    files: Sequence[Input], format: str, settings: Settings, remarks: Remarks | None = None
) -> Reader:
    """Refuse input that is too large, before any of it is read."""
    limit_bytes = settings.max_input_bytes // (PARSED_GROWTH if format in PARSED_WHOLE else 1)
    return Reader(files, settings, limit_bytes, remarks or Remarks(settings.max_bad_records))


def read_dataset(inputs: Sequence[Input], format: str, reader: Reader) -> Dataset:
    if format == "rows":
        return read_rows(inputs, reader)
    files = [path for path in inputs if isinstance(path, Path)]
    if len(files) < len(inputs):
        raise BadInput(
            f'This job reads files of {format}. Name them, or give it input_format = "rows".'
        )
    if format == "edges":
        edges = [edge for path in files for edge in _read_edges(path, reader)]
        return Pairs(edges, reader.size_bytes)
    if format == "matrix":
        return _read_matrices(files, reader)
    return _read_lines(files, cast(LineFormat, format), reader)


def _read_lines(files: list[Path], format: LineFormat, reader: Reader) -> Lines:
    lines = Lines(format)
    as_is = format == "bytes" and reader.encoding is None
    for path in files:
        name, start = str(path), lines.size_bytes
        lines.append(name, reader.raw(path) if as_is else reader.text(path))
        if as_is and lines.data.find(0, start, start + PROBED_BYTES) >= 0:
            reader.remarks.note(f"{name} looks binary or UTF-16, and was cut at each LF byte")
        lines.omitted |= {(name, number) for number in reader.undecodable}
        for number, line in bad_lines(lines.data, start) if format in ("log", "urls") else ():
            if number not in reader.undecodable:
                fault = f"is not in Common or Combined Log Format: {brief(line)}"
                reader.remarks.skip(name, number, fault, "Mend or remove the line")
                lines.omitted.add((name, number))
    return lines


def _read_edges(path: Path, reader: Reader) -> list[Pair]:
    text = b"".join(reader.text(path))
    if (banner := _MATRIX_BANNER.match(text)) or ".mtx" in path.suffixes:
        from hcmr_app.inputs.matrix_market import parse_as_edges

        return parse_as_edges(
            str(path), b"%%MatrixMarket" + text[banner.end() :] if banner else text
        )
    return parse_edges(str(path), text.decode(), reader.heading, reader.remarks, reader.undecodable)


def _read_matrices(files: list[Path], reader: Reader) -> Pairs:
    from hcmr_app.inputs.matrix_market import parse_rows

    records: list[Pair] = []
    shapes = []
    for index, path in enumerate(files):
        rows, shape = parse_rows(str(path), b"".join(reader.text(path)))
        records += [((index, row), entries) for row, entries in rows]
        shapes.append(shape)
    return Pairs(records, reader.size_bytes, shapes)
