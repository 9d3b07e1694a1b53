"""The error for bytes that no attempt could deliver."""

from collections.abc import Sequence, Set

from mac.link import Link
from phy.errors import RunFailed

MOST_NAMED = 8


class Undeliverable(RunFailed):
    """No attempt was left, or no link."""


def undeliverable(
    link: Link, nodes: Set[int], needed: Set[tuple[int, int]], size_bytes: int, attempts: int
) -> Undeliverable:
    """`needed` has the (sender, listener) pairs that could have carried the bytes."""
    dead = set(link.dead_links())
    links = sorted(needed & dead or needed)
    names = _some([f"{sender}->{listener}" for sender, listener in links])
    fact = f"{size_bytes:,} bytes were still lost after attempt {attempts}, on links {names}."
    if needed & dead:
        fact = f"{size_bytes:,} bytes cannot be delivered. Dead links: {names}."
        cut_off = [
            n
            for n in sorted(nodes)
            if {(m, n) for m in nodes - {n}} <= dead or {(n, m) for m in nodes - {n}} <= dead
        ]
        if 0 < len(cut_off) < len(nodes):
            who = "Node {} is" if len(cut_off) == 1 else "Nodes {} are"
            fact += f" {who.format(_some(list(map(str, cut_off))))} cut off."
    return Undeliverable(f"{fact} {link.explain(links)}")


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - MOST_NAMED} more" * (len(names) > MOST_NAMED)
    return ", ".join(names[:MOST_NAMED]) + more
