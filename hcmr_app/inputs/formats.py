"""The formats in which a job may ask for its input."""

from pathlib import Path

from hcmr_app.inputs.datasets import Dataset, Lines, Pairs
from hcmr_app.inputs.edge_list import parse_edges
from hcmr_app.inputs.files import Reader
from hcmr_app.mapreduce.codec import Pair
from hcmr_app.settings import Settings

FORMATS = ("text", "bytes", "log", "edges", "matrix")
PARSED_WHOLE = ("edges", "matrix")
PARSED_GROWTH = 20  # parsed records need about this many times the memory that lines do


def open_reader(files: list[Path], format: str, settings: Settings) -> Reader:
    """Refuse input that is too large, before any of it is read."""
    growth = PARSED_GROWTH if format in PARSED_WHOLE else 1
    return Reader(files, settings.encoding, settings.max_input_bytes // growth)


def read_dataset(files: list[Path], format: str, reader: Reader) -> Dataset:
    if format == "edges":
        edges: list[Pair] = []
        for path in files:
            edges += parse_edges(str(path), b"".join(reader.text(path)).decode())
        return Pairs(edges, reader.size_bytes)
    if format == "matrix":
        return _read_matrices(files, reader)
    lines = Lines("bytes" if format == "bytes" else "log" if format == "log" else "text")
    as_is = format == "bytes" and reader.encoding is None
    for path in files:
        lines.append(str(path), reader.raw(path) if as_is else reader.text(path))
    return lines


def _read_matrices(files: list[Path], reader: Reader) -> Pairs:
    from hcmr_app.inputs.matrix_market import parse_rows

    records: list[Pair] = []
    shapes = []
    for index, path in enumerate(files):
        rows, shape = parse_rows(str(path), b"".join(reader.text(path)))
        records += [((index, row), entries) for row, entries in rows]
        shapes.append(shape)
    return Pairs(records, reader.size_bytes, shapes)
