"""List the pages that link to each page of an edge list."""

from collections.abc import Iterator

input_format = "edges"


def map(source: str, link: tuple[str, float]) -> Iterator[tuple[str, str]]:
    target, _weight = link
    yield target, source


def reduce(target: str, sources: list[str]) -> Iterator[tuple[str, list[str]]]:
    yield target, sorted(set(sources))
