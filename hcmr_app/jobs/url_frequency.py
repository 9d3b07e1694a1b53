"""Count the requests for each URL in web logs."""

from collections import Counter
from collections.abc import Iterable, Iterator

input_format = "urls"


def map_batch(places: Iterable[tuple[str, int]], urls: list[str]) -> Counter[str]:
    return Counter(urls)


def reduce(url: str, counts: list[int]) -> Iterator[tuple[str, int]]:
    yield url, sum(counts)
