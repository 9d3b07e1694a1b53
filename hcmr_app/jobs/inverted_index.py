"""List the files in which each word occurs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator


def map_batch(places: Iterable[tuple[str, int]], lines: list[str]) -> Iterator[tuple[str, str]]:
    words_of: defaultdict[str, set[str]] = defaultdict(set)
    for (file, _), line in zip(places, lines, strict=True):
        words_of[file].update(line.split())
    for file, words in words_of.items():
        for word in words:
            yield word, file


def reduce(word: str, files: list[str]) -> Iterator[tuple[str, list[str]]]:
    yield word, sorted(set(files))
