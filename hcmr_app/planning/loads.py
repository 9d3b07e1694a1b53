"""Exact loads: shuffle time as a fraction of T_shuf, when all values are equally large."""

from collections.abc import Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from math import floor

from mac.schemes.paper import Setting

Mixture = dict[tuple[int, int], Fraction]  # the share of the input that each (t1, t2) takes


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


def packed_load(shares: Sequence[Fraction], max_listeners: int | None = None) -> Fraction:
    """The one-shot bound for integer t. Otherwise ⌈t⌉ and ⌊t⌋ lanes are scheduled apart."""
    nodes = len(shares)
    ends = [Fraction(), *accumulate(shares)]
    lanes, extra = divmod(ends[-1], 1)  # the first `extra` of the input has one more holder
    extra_ends = [floor(end) * extra + min(end % 1, extra) for end in ends]
    in_extra = [stop - start for start, stop in pairwise(extra_ends)]
    in_rest = [share - held for share, held in zip(shares, in_extra, strict=True)]
    length = Fraction()
    for holders, size, held in ((lanes + 1, extra, in_extra), (lanes, 1 - extra, in_rest)):
        listeners = min(holders, max_listeners or holders)
        length += max(size * (nodes - holders) / listeners, size - min(held))
    return length / nodes
