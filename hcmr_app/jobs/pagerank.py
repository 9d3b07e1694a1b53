"""PageRank by power iteration. The graph stays on the nodes, and only ranks cross the air.

With damping d and N pages, rank(p) = (1 - d + d u) / N + d Σ rank(q) P(q → p), where u is the rank
of the dead ends, the pages with no links. Pages are numbered, and page p is in block p % blocks.
Three stages give each block the links into it. Each iteration then maps those where they lie.
"""

from collections.abc import Generator, Iterator, Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np

from hcmr_app import BadInput, JobInput, Stage

input_format = "edges"

MAX_BLOCKS = 128  # enough to deal out evenly, and few enough to cost little
LINK = np.dtype([("source", "<i4"), ("target", "<i4"), ("weight", "<f8")])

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
    names = yield Stage(map_batch=list_pages, reduce=once, source=data, share=True)
    if not (pages := len(names)):
        return
    blocks = min(pages, MAX_BLOCKS)
    numbering = partial(number_links, blocks, undirected)
    yield Stage(map_batch=numbering, reduce=partial(normalise, blocks, weighted), source=data)
    graph = yield Stage(map_batch=partial(send_to_targets, blocks), reduce=gather)
    dead_ends = sum(int(is_dead.sum()) for _, (_, is_dead, _) in graph)
    step = partial(new_ranks, damping, pages, dead_ends)
    ranks, change = np.full(pages, 1 / pages), 2.0
    for iteration in count(1):
        if iteration == iterations or change < tolerance:
            yield Stage(map_batch=partial(step, True), source=graph)
            return
        pairs = yield Stage(map_batch=partial(step, False), source=graph, share=True)
        before, ranks = ranks, joined(pages, dict(pairs))
        change = min(abs(ranks - before).sum(), damping * change)  # which rounding cannot stall
        data.record(change=change)


def list_pages(sources: list[str], links: list[tuple[str, float]]) -> dict[str, None]:
    return dict.fromkeys([*sources, *(target for target, _ in links)])


def once(page: str, values: list[None]) -> Pairs:
    yield page, None


def number_links(blocks: int, undirected: bool, sources: Any, links: Any, shared: Mapping) -> Pairs:
    number = dict(zip(shared, count()))
    edges = [(number[a], number[b], weight) for a, (b, weight) in zip(sources, links, strict=True)]
    if undirected:
        edges += [(b, a, weight) for a, b, weight in edges if a != b]
    return by_block(blocks, np.array(edges, LINK), "source")


def by_block(blocks: int, links: np.ndarray, end: str) -> Pairs:
    order = np.argsort(block := links[end] % blocks, kind="stable")
    pieces = np.split(links[order], np.searchsorted(block[order], range(1, blocks)))
    return enumerate(piece.tobytes() for piece in pieces)


def normalise(blocks: int, weighted: bool, block: int, pieces: Any, shared: Mapping) -> Pairs:
    """Turn the weights of the links out of a block into probabilities."""
    pages, links = tuple(shared), in_order(pieces)
    if not weighted:
        links["weight"] = 1
        links = np.unique(links)
    for a, b, weight in links[links["weight"] < 0]:
        raise BadInput(f"The link from {pages[a]} to {pages[b]} has a negative weight, {weight}.")
    names, links = pages[block::blocks], links[links["weight"] > 0]
    totals = np.bincount(links["source"] // blocks, links["weight"], len(names))
    links["weight"] /= totals[links["source"] // blocks]
    yield block, (names, totals == 0, links.tobytes())


def send_to_targets(blocks: int, numbers: list[int], records: list[Any]) -> Pairs:
    yield from by_block(blocks, np.frombuffer(b"".join(r[2] for r in records), LINK), "target")
    yield from zip(numbers, (record[:2] for record in records), strict=True)


def gather(block: int, values: list[Any]) -> Pairs:
    *pieces, (names, is_dead) = values  # tuples come after bytes
    yield block, (names, is_dead, in_order(pieces).tobytes())


def in_order(pieces: list[bytes]) -> np.ndarray:
    """Sort links, so that sums are alike in every scheme."""
    links = np.frombuffer(b"".join(pieces), LINK)
    return links[np.lexsort([links["weight"], links["target"], links["source"]])]


def new_ranks(
    damping: float, pages: int, dead_ends: int, by_name: bool, numbers: Any, graph: Any, shared: Any
) -> Pairs:
    """Give each block's ranks, and the sum of those of its dead ends."""
    blocks = min(pages, MAX_BLOCKS)
    ranks, stranded = np.full(pages, 1 / pages), dead_ends / pages
    if 0 in shared:  # rather than the names
        ranks, stranded = joined(pages, shared), sum(part for _, part in shared.values())
    for block, (names, is_dead, data) in zip(numbers, graph, strict=True):
        links = np.frombuffer(data, LINK)
        flows = ranks[links["source"]] * links["weight"]
        inflows = np.bincount(links["target"] // blocks, flows, len(names))
        new = (1 - damping + damping * stranded) / pages + damping * inflows
        if by_name:
            yield from zip(names, new.tolist(), strict=True)
        else:
            yield block, (new, float(new[is_dead].sum()))


def joined(pages: int, blocks: Mapping[int, Any]) -> np.ndarray:
    ranks = np.empty(pages)
    for block, (own, _) in blocks.items():
        ranks[block :: len(blocks)] = own
    return ranks
