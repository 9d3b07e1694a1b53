"""The error for bytes that no attempt could deliver."""

from collections.abc import Set

from mac.link import Link
from phy.errors import RunFailed

LINKS_NAMED = 8


def undeliverable(
    link: Link, needed: Set[tuple[int, int]], size_bytes: int, attempts: int
) -> RunFailed:
    """`needed` has the (sender, listener) pairs that could have carried the bytes."""
    dead = sorted(needed & set(link.dead_links()))
    links = dead or sorted(needed)
    names = ", ".join(f"{sender}->{listener}" for sender, listener in links[:LINKS_NAMED])
    if len(links) > LINKS_NAMED:
        names += f" and {len(links) - LINKS_NAMED} more"
    if dead:
        return RunFailed(
            f"{size_bytes:,} bytes cannot be delivered. Dead links: {names}. "
            "Raise the SNR (--snr, or the radios' gain), or move the nodes closer."
        )
    return RunFailed(
        f"{size_bytes:,} bytes were still lost after attempt {attempts}, on links {names}. "
        "Raise the SNR, rate_margin_db or max_attempts."
    )
