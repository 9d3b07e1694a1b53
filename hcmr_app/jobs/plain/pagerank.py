"""PageRank by power iteration, with one shuffle an iteration.

A page's record is (rank, links), where each link is (target, probability). Pages with no links
share their rank among all pages.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator
from functools import partial
from itertools import count
from math import fsum
from typing import Any

from hcmr_app import BadInput, JobInput, Stage

input_format = "edges"

Link = tuple[str, float]
Pairs = Iterator[tuple[str, Any]]


def stages(
    data: JobInput,
    damping: float = 0.85,
    tolerance: float = 1e-6,
    iterations: int | None = None,
    weighted: bool = False,
    undirected: bool = False,
) -> Generator[Stage, list[tuple[str, Any]]]:
    if not (0 <= damping < 1 and tolerance >= 1e-14 and (iterations is None or iterations > 0)):
        raise BadInput("pagerank needs 0 <= damping < 1, tolerance >= 1e-14 and iterations >= 1.")
    pages = yield Stage(partial(list_links, undirected), partial(gather_links, weighted))
    change = 2.0  # the summed change of all ranks, which sum to 1
    for iteration in count(1):
        if not pages:
            return
        # Ranks travel multiplied by the number of pages, so that they start at 1.
        unlinked = fsum(rank for _, (rank, links) in pages if not links) / len(pages)
        floor = 1 - damping + damping * unlinked
        if iteration == iterations or change < tolerance:
            yield Stage(spread, partial(finish, damping, floor, len(pages)))
            return
        before, pages = pages, (yield Stage(spread, partial(update, damping, floor)))
        ranks = zip(before, pages, strict=True)
        change = fsum(abs(old - new) for (_, (old, _)), (_, (new, _)) in ranks) / len(pages)


def list_links(undirected: bool, source: str, link: Link) -> Pairs:
    target, weight = link
    yield source, link
    yield target, (source, weight) if undirected and source != target else ()


def gather_links(weighted: bool, page: str, links: list[Link]) -> Pairs:
    weights: defaultdict[str, float] = defaultdict(float)
    for target, weight in filter(None, links):
        if weighted and weight < 0:
            raise BadInput(f"The link from {page} to {target} has a negative weight, {weight}.")
        weights[target] = weights[target] + weight if weighted else 1.0
    total = fsum(weights.values())
    yield page, (1.0, tuple((to, weight / total) for to, weight in weights.items() if weight))


def spread(page: str, record: tuple[float, tuple[Link, ...]]) -> Pairs:
    rank, links = record
    yield page, (0.0, links)
    for target, probability in links:
        yield target, (rank * probability, ())


def update(damping: float, floor: float, page: str, values: list[Any]) -> Pairs:
    shares, links = zip(*values, strict=True)
    yield page, (floor + damping * fsum(shares), max(links))  # all but one are empty


def finish(damping: float, floor: float, page_count: int, page: str, values: list[Any]) -> Pairs:
    for _, (rank, _) in update(damping, floor, page, values):
        yield page, rank / page_count
