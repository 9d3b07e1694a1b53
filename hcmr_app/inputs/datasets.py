"""A stage's input, and its division into chunks.

The input is cut into many small blocks of whole records, which are dealt out like cards. Chunks
are therefore alike even if the input is sorted, and no stream of a slot waits long for another.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, repeat, starmap
from operator import itemgetter
from typing import Any, Literal

import numpy as np

from hcmr_app.inputs.web_log import Place, parse_requests, parse_urls
from hcmr_app.values.codec import Pair, decode_columns, encode_pairs
from hcmr_app.values.job_errors import brief
from phy.arrays import Indices

type LineFormat = Literal["text", "bytes", "log", "urls"]
type Records = tuple[Iterable[Any], Any]  # keys, and a list or an array of values

NEWLINE = ord("\n")  # a search for one byte is quicker than for bytes
MIN_BLOCKS = 32_768
MIN_BLOCKS_A_CHUNK = 16
SAMPLES_A_LINE = 4  # more would add nothing


@dataclass(frozen=True)
class LineChunk:
    format: LineFormat
    data: bytes  # whole lines, each with its newline
    runs: list[tuple[str, int, int]]  # file, first line's number, count of lines
    omitted: frozenset[Place]  # unreadable lines that were skipped

    def records(self) -> Records:
        files = chain.from_iterable(starmap(repeat, map(itemgetter(0, 2), self.runs)))
        numbers = chain.from_iterable(range(first, first + count) for _, first, count in self.runs)
        keys: Iterable[Place] = zip(files, numbers, strict=True)
        values: list[Any]
        if self.format == "bytes":
            values = self.data.split(b"\n")[:-1]
        elif self.format == "text":
            values = self.data.decode().split("\n")[:-1]
        else:
            parse = parse_requests if self.format == "log" else parse_urls
            keys, values = parse(keys, self.data.decode())
        if not self.omitted:
            return keys, values
        kept = [pair for pair in zip(keys, values, strict=True) if pair[0] not in self.omitted]
        return [key for key, _ in kept], [value for _, value in kept]

    @staticmethod
    def locate(key: tuple[str, int]) -> str:
        return f"{key[0]}, line {key[1]}"


@dataclass(frozen=True)
class PairChunk:
    data: bytes

    def records(self) -> Records:
        keys, values = decode_columns(self.data)
        return keys, values

    @staticmethod
    def locate(key: Any) -> str:
        return brief(key)


@dataclass(frozen=True, eq=False)
class RowChunk:
    numbers: Indices  # [row], counted from 0 through the whole input
    rows: np.ndarray  # [row, column]

    def records(self) -> Records:
        self.numbers.flags.writeable = self.rows.flags.writeable = False  # they are mapped again
        return self.numbers, self.rows

    @staticmethod
    def locate(key: int) -> str:
        return f"row {key}"


class Lines:
    """The lines of several files, end to end."""

    def __init__(self, format: LineFormat) -> None:
        self.format = format
        self.data = bytearray()
        self.files: list[tuple[str, int]] = []  # name, and where the file ends in `data`
        self.omitted: set[Place] = set()

    def append(self, name: str, pieces: Iterable[bytes]) -> None:
        for piece in pieces:
            self.data += piece
        if self.data and not self.data.endswith(b"\n"):
            self.data += b"\n"
        self.files.append((name, len(self.data)))

    @property
    def size_bytes(self) -> int:
        return len(self.data)

    def whole(self) -> LineChunk:
        return next(self.split([1.0]))

    def split(self, shares: Sequence[float]) -> Iterator[LineChunk]:
        spans, runs = self._blocks(self.size_bytes // _block_count(shares))
        omitted = frozenset(self.omitted)
        for hand in deal([span.stop - span.start for span in spans], shares):
            with memoryview(self.data) as view:
                data = b"".join([view[spans[block]] for block in hand])
            yield LineChunk(self.format, data, [runs[block] for block in hand], omitted)

    def sample(self, count: int) -> list[Any]:
        """Draw the line at a random byte in each of `count` equal stretches of the input."""
        count = min(count, SAMPLES_A_LINE * self.data.count(b"\n"))
        fractions = (np.arange(count) + np.random.default_rng(0).random(count)) / max(count, 1)
        lines, line, stop = [], b"", -1
        for position in (fractions * (self.size_bytes - 1)).astype(int).tolist():
            if position > stop:
                stop = self.data.find(b"\n", position)
                line = bytes(self.data[self.data.rfind(b"\n", 0, position) + 1 : stop])
            lines.append(line)
        if self.format == "bytes":
            return lines
        texts = {line: line.decode() for line in set(lines)}
        return [texts[line] for line in lines]

    def _blocks(self, size: int) -> tuple[list[slice], list[tuple[str, int, int]]]:
        spans, runs, start = [], [], 0
        find, count_in = self.data.find, self.data.count
        for name, end in self.files:
            line = 1
            while start < end:
                stop = find(NEWLINE, start + size, end) + 1 or end
                count = count_in(NEWLINE, start, stop)
                spans.append(slice(start, stop))
                runs.append((name, line, count))
                start, line = stop, line + count
        return spans, runs


@dataclass(frozen=True, eq=False)
class Pairs:
    """Records that are keys and values already: edges, matrix rows, or a stage's output."""

    pairs: list[Pair]
    size_bytes: int
    shapes: list[tuple[int, int]] = field(default_factory=list)  # of matrices

    def whole(self) -> PairChunk:
        return PairChunk(encode_pairs(self.pairs))

    def split(self, shares: Sequence[float]) -> Iterator[PairChunk]:
        size = len(self.pairs) // _block_count(shares) + 1
        blocks = [self.pairs[start : start + size] for start in range(0, len(self.pairs), size)]
        for hand in deal(list(map(len, blocks)), shares):
            yield PairChunk(encode_pairs([pair for block in hand for pair in blocks[block]]))

    def sample(self, count: int) -> list[Any]:
        return [self.pairs[index] for index in _chosen(count, len(self.pairs))]


@dataclass(frozen=True, eq=False)
class Rows:
    """Rows of numbers. All are of one size, so they are dealt out singly."""

    rows: np.ndarray  # [row, column]
    shapes: list[tuple[int, int]]  # of each file or array

    @property
    def size_bytes(self) -> int:
        return self.rows.nbytes

    def whole(self) -> RowChunk:
        return RowChunk(np.arange(len(self.rows)), self.rows.view())

    def split(self, shares: Sequence[float]) -> Iterator[RowChunk]:
        order = np.random.default_rng(0).permutation(len(self.rows))
        stops = np.cumsum(shares) / sum(shares) * len(order)
        for hand in map(np.sort, np.split(order, stops[:-1].round().astype(int))):
            yield RowChunk(hand, self.rows[hand])

    def sample(self, count: int) -> list[Any]:
        return list(self.rows[_chosen(count, len(self.rows))])


Chunk = LineChunk | PairChunk | RowChunk
Dataset = Lines | Pairs | Rows


def _chosen(count: int, among: int) -> Indices:
    return np.sort(np.random.default_rng(0).choice(among, min(count, among), replace=False))


def deal(sizes: Sequence[int], shares: Sequence[float]) -> list[list[int]]:
    """Give each block in turn to the chunk that is furthest behind its share.

    Each round's blocks are shuffled, or a pattern that repeats could always meet the same chunk.
    """
    hands: list[list[int]] = [[] for _ in shares]
    head_start = min(sizes, default=0) / 2
    filled = sorted((head_start / share, chunk) for chunk, share in enumerate(shares))
    rounds = np.arange(len(sizes)) // len(shares)
    for block in np.argsort(rounds + np.random.default_rng(0).random(len(sizes))).tolist():
        level, chunk = filled[0]
        hands[chunk].append(block)
        heapq.heapreplace(filled, (level + sizes[block] / shares[chunk], chunk))
    return list(map(sorted, hands))


def _block_count(shares: Sequence[float]) -> int:
    return max(MIN_BLOCKS, MIN_BLOCKS_A_CHUNK * len(shares))
