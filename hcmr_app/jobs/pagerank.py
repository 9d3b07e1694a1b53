"""PageRank by power iteration, with one shuffle an iteration. plain/pagerank.py is simpler.

Pages are numbered, so that links and shares of rank travel as arrays. Ranks are multiplied by the
number of pages, so they start at 1. Pages with no links share their rank among all pages.
"""

from binascii import hexlify, unhexlify
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from itertools import chain, count, pairwise
from typing import Any
from zlib import crc32

import numpy as np

from hcmr_app import BadInput, ByteStage, JobInput, Stage
from hcmr_app.jobs.plain.pagerank import Link, Pairs, gather_links

input_format = "edges"

# A page with no links has one to itself, of probability 0. The rank is that of `page`.
LINK = np.dtype([("page", "<i4"), ("target", "<i4"), ("probability", "<f8"), ("rank", "<f8")])
# To a page: one of its own links with its probability, or else a share of rank.
MESSAGE = np.dtype([("page", "<i4"), ("target", "<i4"), ("value", "<f8")])
NO_TARGET = -1
# Between iterations, links are lines of hexadecimal text: enough of them to deal out evenly.
MIN_LINES, MAX_LINE_LINKS = 1000, 32


def stages(
    data: JobInput,
    damping: float = 0.85,
    tolerance: float = 1e-6,
    iterations: int | None = None,
    weighted: bool = False,
    undirected: bool = False,
) -> Generator[Stage | ByteStage, list[Any]]:
    if not (0 <= damping < 1 and tolerance >= 1e-14 and (iterations is None or iterations > 0)):
        raise BadInput("pagerank needs 0 <= damping < 1, tolerance >= 1e-14 and iterations >= 1.")
    pages = yield Stage(map_batch=partial(list_links, undirected), reduce=partial(gather, weighted))
    if not pages:
        return
    # Each part takes a range of numbers. Names are shuffled, since busy pages have similar ones.
    names = sorted((page for page, _ in pages), key=lambda page: crc32(page.encode()))
    bounds = np.cumsum(data.shares[:-1]) * len(names)
    read: Callable[[Any], np.ndarray] = partial(number_links, dict(zip(names, count())))
    unlinked = sum(not links for _, (_, links) in pages)
    link_count = sum(len(links) or 1 for _, (_, links) in pages)
    line_links = min(link_count // MIN_LINES + 1, MAX_LINE_LINKS)
    ranks, change = np.ones(len(names)), 2.0  # the summed change of all ranks, which sum to 1
    for iteration in count(1):
        split = partial(spread, read, bounds)
        floor = 1 - damping + damping * unlinked / len(names)
        if iteration == iterations or change < tolerance:
            finishing = partial(finish, damping, floor, names)
            yield Stage(map_batch=partial(by_part, split), reduce=finishing, partition=own_part)
            return
        lines = yield ByteStage(split, partial(update, damping, floor, line_links))
        read = read_links
        links, before = read([line for line, _ in lines]), ranks.copy()
        ranks[links["page"]] = links["rank"]
        unlinked = ranks[np.sort(links["page"][links["probability"] == 0])].sum()
        change = min(abs(ranks - before).mean(), damping * change)  # which rounding cannot stall


def list_links(undirected: bool, sources: Iterable[str], links: list[Link]) -> dict[str, Any]:
    found: dict[str, list[Link]] = {target: [] for target, _ in links}
    for source, link in zip(sources, links, strict=True):
        found.setdefault(source, []).append(link)
        if undirected and source != link[0]:
            found[link[0]].append((source, link[1]))
    return dict(zip(found, map(tuple, found.values()), strict=True))


def gather(weighted: bool, page: str, found: list[tuple[Link, ...]]) -> Pairs:
    for _, (_, links) in gather_links(weighted, page, sorted(chain.from_iterable(found))):
        yield page, (page, tuple(link for link in links if link[1]))  # a probability may underflow


def number_links(numbers: dict[str, int], pages: list[tuple[str, tuple[Link, ...]]]) -> np.ndarray:
    rows = [
        (numbers[page], numbers[target], probability, 1.0)
        for page, links in pages
        for target, probability in links or [(page, 0.0)]
    ]
    return np.array(rows, LINK)


def read_links(lines: list[bytes]) -> np.ndarray:
    return np.frombuffer(unhexlify(b"".join(lines)), LINK)


def spread(read: Callable[[Any], np.ndarray], bounds: np.ndarray, records: Any) -> list[bytes]:
    """Send each link to its page's part, and its share of the rank to its target's."""
    links = read(records)
    messages = np.empty(2 * len(links), MESSAGE)
    kept, shares = messages[::2], messages[1::2]
    kept["page"], kept["target"], kept["value"] = (
        links["page"],
        links["target"],
        links["probability"],
    )
    shares["page"], shares["target"] = links["target"], NO_TARGET
    shares["value"] = links["rank"] * links["probability"]
    parts = bounds.searchsorted(messages["page"], "right").astype(np.uint16)
    data = messages.take(parts.argsort(kind="stable")).tobytes()
    stops = np.bincount(parts, minlength=len(bounds) + 1).cumsum() * MESSAGE.itemsize
    return [data[start:stop] for start, stop in pairwise([0, *stops.tolist()])]


def new_links(damping: float, floor: float, pieces: Iterable[bytes]) -> np.ndarray:
    messages = np.frombuffer(b"".join(pieces), MESSAGE)
    is_link = messages["target"] != NO_TARGET
    kept, shares = messages[is_link], np.where(is_link, 0.0, messages["value"])
    order = np.lexsort((shares, messages["page"]))  # so that sums are alike in every scheme
    pages, starts = np.unique(messages["page"][order], return_index=True)
    ranks = floor + damping * np.add.reduceat(shares[order], starts)
    columns = kept["page"], kept["target"], kept["value"], ranks[pages.searchsorted(kept["page"])]
    return np.rec.fromarrays(columns, LINK)


def update(damping: float, floor: float, line_links: int, pieces: Iterable[bytes]) -> bytes:
    links = new_links(damping, floor, pieces)
    return hexlify(links.tobytes(), b"\n", -line_links * LINK.itemsize)


def by_part(split: Callable[[Any], list[bytes]], keys: Any, records: Any) -> dict[int, bytes]:
    return dict(enumerate(split(records)))


def own_part(part: int, count: int) -> int:
    return part


def finish(
    damping: float, floor: float, names: list[str], part: int, pieces: list[bytes]
) -> Iterator[tuple[str, float]]:
    links = new_links(damping, floor, pieces)
    for page, rank in dict(
        zip(links["page"].tolist(), links["rank"].tolist(), strict=True)
    ).items():
        yield names[page], rank / len(names)
