"""Count each word. Words are what `str.split` gives."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain


def map_batch(places: Iterable[tuple[str, int]], lines: list[str]) -> Counter[str]:
    return Counter(chain.from_iterable(map(str.split, lines)))


def reduce(word: str, counts: list[int]) -> Iterator[tuple[str, int]]:
    yield word, sum(counts)
