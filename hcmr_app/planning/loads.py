"""Exact loads: shuffle time as a fraction of T_shuf, when all values are equally large."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate
from math import floor
from typing import NamedTuple

from mac.schemes.paper import Setting

Mixture = dict[tuple[int, int], Fraction]  # the share of the input that each (t1, t2) takes


class Part(NamedTuple):
    """A fraction of the input, and each node's share of it. The shares add up to an integer."""

    size: Fraction
    shares: tuple[Fraction, ...]


def uncoded_load(nodes: int, redundancy: Fraction) -> Fraction:
    return 1 - redundancy / nodes


def paper_load(setting: Setting) -> Fraction:
    """The shuffle terms of Eq. 4."""
    k1, t1, k2, t2 = setting
    first = Fraction(k1 - t1, t1)
    second = (k2 - Fraction(t2 * k1, t1)) / min(k2, t1 + t2) if k2 else 0
    return (first + second) / (k1 + k2)


def mixture_load(k1: int, k2: int, mixture: Mixture) -> Fraction:
    loads = (
        share * paper_load(Setting.ordered(k1, t1, k2, t2)) for (t1, t2), share in mixture.items()
    )
    return sum(loads, Fraction())


def share_memory(k1: int, t1: Fraction, k2: int, t2: Fraction) -> Mixture:
    """Split the input between the integer settings around (t1, t2), for the least load.

    The four corners' shares have one degree of freedom, and the load is linear in it.
    """
    low1, low2 = floor(t1), floor(t2)
    up1, up2 = t1 - low1, t2 - low2
    mixtures = []
    for both_up in (max(Fraction(), up1 + up2 - 1), min(up1, up2)):
        corners = {
            (low1, low2): 1 - up1 - up2 + both_up,
            (low1 + 1, low2): up1 - both_up,
            (low1, low2 + 1): up2 - both_up,
            (low1 + 1, low2 + 1): both_up,
        }
        if not corners.get((0, 0)):
            mixtures.append({corner: share for corner, share in corners.items() if share})
    return min(mixtures, key=lambda mixture: mixture_load(k1, k2, mixture))


def one_shot_bound(shares: Sequence[Fraction]) -> Fraction:
    """max((K-t)/t, 1-γ_min)/K: a slot serves t listeners at most, and each takes one piece."""
    nodes, redundancy = len(shares), sum(shares, Fraction())
    return max((nodes - redundancy) / redundancy, 1 - min(shares)) / nodes


def packed_load(parts: Sequence[Part], max_listeners: int | None = None) -> Fraction:
    """Each part meets its own one-shot bound."""
    load = Fraction()
    for size, shares in parts:
        nodes, holders = len(shares), sum(shares, Fraction())
        listeners = min(holders, max_listeners or holders)
        load += size * max((nodes - holders) / listeners, 1 - min(shares)) / nodes
    return load


def whole_parts(shares: Sequence[Fraction]) -> tuple[Part, ...]:
    """Split the input into a part with ⌊t⌋ holders and one with ⌈t⌉, for the least load.

    What a node lacks is divided between the two. Each part sets a limit on that: the length
    of its lanes, or more where the nodes could not otherwise lack all that they must.
    """
    nodes = len(shares)
    fewer, upper = divmod(sum(shares, Fraction()), 1)
    if not upper:
        return (Part(Fraction(1), tuple(shares)),)
    lower = 1 - upper
    lacks = [1 - share for share in shares]
    limits = []
    for size, holders in (lower, fewer), (upper, fewer + 1):
        total = size * (nodes - holders)
        limits.append(max(min(total / holders, size), _level(lacks, total)))
    lower_limit = min(lower, max(limits[0], max(lacks) - limits[1]))
    upper_limit = max(limits[1], max(lacks) - lower_limit)

    # Of the lower part, each node lacks the same proportion of the way from least to most.
    least = [max(lack - upper_limit, Fraction()) for lack in lacks]
    room = [min(lack, lower_limit) - low for lack, low in zip(lacks, least, strict=True)]
    way = (lower * (nodes - fewer) - sum(least)) / (sum(room) or 1)
    in_lower = [low + way * more for low, more in zip(least, room, strict=True)]
    in_upper = [lack - part for lack, part in zip(lacks, in_lower, strict=True)]
    return (
        Part(lower, tuple(1 - lack / lower for lack in in_lower)),
        Part(upper, tuple(1 - lack / upper for lack in in_upper)),
    )


def _level(amounts: Sequence[Fraction], total: Fraction) -> Fraction:
    """Find the least level at which the amounts, cut off there, still add up to the total."""
    below = accumulate(sorted(amounts), initial=Fraction())
    counts = range(len(amounts), 0, -1)
    return max((total - whole) / cut for whole, cut in zip(below, counts, strict=False))
