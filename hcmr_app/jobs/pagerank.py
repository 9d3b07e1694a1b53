"""PageRank by power iteration. The graph stays on the nodes, and only ranks cross the air.

With damping d and N pages, rank(p) = (1 - d + d u) / N + d Σ rank(q) P(q → p), where u is the rank
of the dead ends, the pages with no links. Two stages turn the edges into each page's incoming
links. Then each iteration maps those where they lie, and shares the new ranks.
"""

from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping
from functools import partial
from itertools import count, repeat
from math import fsum, sumprod
from typing import Any

from hcmr_app import BadInput, JobInput, Stage

input_format = "edges"

DEAD_ENDS = 0  # the key under which u is shared; pages' names are text

type Link = tuple[str, float]
type Pairs = Iterator[tuple[Any, Any]]


def stages(
    data: JobInput,
    damping: float = 0.85,
    tolerance: float = 1e-6,
    iterations: int | None = None,
    weighted: bool = False,
    undirected: bool = False,
) -> Generator[Stage, list[tuple[Any, Any]]]:
    if not (0 <= damping < 1 and tolerance >= 1e-14 and (iterations is None or iterations > 0)):
        raise BadInput("pagerank needs 0 <= damping < 1, tolerance >= 1e-14 and iterations >= 1.")
    yield Stage(partial(list_links, undirected), partial(follow_links, weighted))
    graph = yield Stage(reduce=gather_links)
    if not (pages := len(graph)):
        return
    step = partial(new_rank, damping, pages, sum(is_dead for _, (is_dead, _, _) in graph))
    ranks, change = {page: 1 / pages for page, _ in graph}, 2.0
    for iteration in count(1):
        if iteration == iterations or change < tolerance:
            yield Stage(step, without_dead_ends, source=graph)
            return
        before, ranks = ranks, dict((yield Stage(step, add, source=graph, share=True)))
        moved = fsum(abs(ranks[page] - before[page]) for page, _ in graph)
        change = min(moved, damping * change)  # which rounding cannot stall
        data.record(change=change)


def list_links(undirected: bool, source: str, link: Link) -> Pairs:
    target, weight = link
    yield source, link
    if undirected and source != target:
        yield target, (source, weight)


def follow_links(weighted: bool, page: str, links: list[Link]) -> Pairs:
    """Tell each target how likely a reader of `page` is to go there."""
    weights: defaultdict[str, float] = defaultdict(float)
    for target, weight in links:
        if weighted and weight < 0:
            raise BadInput(f"The link from {page} to {target} has a negative weight, {weight}.")
        weights[target] = weights[target] + weight if weighted else 1.0
    total = fsum(weights.values())
    yield page, ("", total)  # no page has that name
    for target, weight in weights.items():
        yield target, (page, weight and weight / total)


def gather_links(page: str, links: list[Link]) -> Pairs:
    """Give whether the page is a dead end, the pages that lead to it, and their probabilities."""
    sources = dict(links)
    is_dead = not sources.pop("", 0)
    yield page, (is_dead, tuple(sources), tuple(sources.values()))


def new_rank(
    damping: float, pages: int, dead_ends: int, page: str, links: Any, shared: Mapping[Any, float]
) -> Pairs:
    is_dead, sources, probabilities = links
    inflow = sumprod(map(shared.get, sources, repeat(1 / pages)), probabilities)
    stranded = shared.get(DEAD_ENDS, dead_ends / pages)
    rank = (1 - damping + damping * stranded) / pages + damping * inflow
    yield page, rank
    if is_dead:
        yield DEAD_ENDS, rank


def add(key: str | int, ranks: list[float]) -> Pairs:
    yield key, fsum(ranks)


def without_dead_ends(key: str | int, ranks: list[float]) -> Pairs:
    if key != DEAD_ENDS:
        yield key, ranks[0]
