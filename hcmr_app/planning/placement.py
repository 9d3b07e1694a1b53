"""Each scheme's chunks: which nodes map which share of the input."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from difflib import get_close_matches
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, combinations, pairwise, product
from math import ceil, floor, lcm
from typing import NamedTuple

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.loads import (
    Mixture,
    Part,
    mixture_load,
    packed_load,
    share_memory,
    uncoded_load,
    whole_parts,
)
from mac.schemes import SCHEME_NAMES, Groups, Scheme
from mac.schemes.paper import Setting
from phy.errors import BadInput

MAX_PIECES = 2_000_000  # in a schedule


class Chunk(NamedTuple):
    holders: frozenset[int]
    size: Fraction


@dataclass(frozen=True)
class Placement:
    """A scheme on a cluster. Only `chunks` takes time that grows with their number."""

    scheme: Scheme
    shares: tuple[Fraction, ...]  # what each node maps under this scheme
    load: Fraction
    groups: Groups | None = None  # the paper's placement; None for wrap-around
    mixture: tuple[Fraction, ...] = ()  # the share of the input in each of its settings

    @property
    def nodes(self) -> int:
        return len(self.shares)

    @property
    def redundancy(self) -> Fraction:
        return sum(self.shares, Fraction())

    @property
    def settings(self) -> list[Setting]:
        if not self.groups:
            return []
        strong, weak, settings = self.groups
        return [Setting.ordered(len(strong), t1, len(weak), t2) for t1, t2 in settings]

    @cached_property
    def chunk_count(self) -> int:
        if self.groups:
            return sum(setting.chunk_count for setting in self.settings)
        parts = whole_parts(self.shares)
        return sum(len({end % 1 for end in accumulate(part.shares)}) for part in parts)

    @cached_property
    def chunks(self) -> tuple[Chunk, ...]:
        if self.groups:
            return tuple(_paper_chunks(self.groups, self.mixture))
        parts = whole_parts(self.shares)
        return tuple(chunk for part in parts for chunk in _wrap_around_chunks(part))

    def piece_count(self, functions: int | None = None) -> int:
        """Bound the pieces in the schedule, whatever the values' sizes."""
        repetitions = ceil((functions or self.nodes) / self.nodes)
        if self.scheme.groups:
            return repetitions * sum(
                sum(setting.slot_counts) * (setting.t1 + setting.t2) + setting.chunk_count
                for setting in self.settings
            )
        values = repetitions * self.chunk_count * (self.nodes - floor(self.redundancy))
        return values if self.scheme.name in ("mr", "uncoded") else values * ceil(self.redundancy)

    def check_size(self, functions: int | None = None) -> None:
        """Refuse a schedule that is too large to build."""
        pieces = self.piece_count(functions)
        if pieces > MAX_PIECES:
            cure = (
                "Use --scheme packed, which needs only about one chunk a node."
                if self.scheme.groups and self.piece_count() > MAX_PIECES
                else "Use fewer functions, nodes or distinct speeds, or less redundancy."
            )
            raise BadInput(
                f"{self.scheme.name} would need {count(self.chunk_count)} chunks and "
                f"{count(pieces)} pieces here; the limit is {MAX_PIECES:,} pieces. {cure}"
            )


def count(number: int) -> str:
    return f"{number:,}" if number < 10**9 else f"{Decimal(number):.1e}"


def place(
    scheme: str, cluster: Cluster, functions: int | None = None, max_listeners: int | None = None
) -> Placement:
    """Place a job that is to be run with so many reduce functions."""
    placement = outline(scheme, cluster, max_listeners)
    placement.check_size(functions)
    return placement


def outline(scheme: str, cluster: Cluster, max_listeners: int | None = None) -> Placement:
    """Place a job of any size, even one whose chunks are too many to list."""
    _check_scheme(scheme, max_listeners)
    nodes, redundancy = cluster.nodes, cluster.redundancy
    if scheme == "mr":
        return Placement(
            Scheme("mr"), (Fraction(1, nodes),) * nodes, uncoded_load(nodes, Fraction(1))
        )
    if scheme == "cmr":
        even = Cluster.of_groups(nodes, redundancy / nodes, 0, Fraction())
        return _paper_placement("cmr", even)
    if scheme == "hcmr":
        if cluster.strong is None:
            raise BadInput(
                f"hcmr knows two kinds of node, and these speeds give {len(set(cluster.shares))}. "
                "Use --scheme packed or --scheme adaptive, which take any speeds."
            )
        return _paper_placement("hcmr", cluster)
    if scheme == "uncoded":
        load = uncoded_load(nodes, redundancy)
        if cluster.strong is not None:
            paper = _paper_placement("hcmr", cluster)
            if paper.piece_count() <= MAX_PIECES:
                return Placement(Scheme(scheme), cluster.shares, load, paper.groups, paper.mixture)
        return Placement(Scheme(scheme), cluster.shares, load)
    load = packed_load(whole_parts(cluster.shares), max_listeners)
    return Placement(Scheme(scheme, max_listeners=max_listeners), cluster.shares, load)


def _check_scheme(scheme: str, max_listeners: int | None) -> None:
    if scheme not in SCHEME_NAMES:
        hint = "".join(
            f" Did you mean {name}?" for name in get_close_matches(scheme, SCHEME_NAMES, 1)
        )
        raise BadInput(
            f"Unknown scheme {scheme!r}.{hint} The schemes are {', '.join(SCHEME_NAMES)}."
        )
    if max_listeners is not None:
        if max_listeners < 1:
            raise BadInput(f"--max-listeners must be at least 1, not {max_listeners}.")
        if scheme in ("cmr", "hcmr"):
            raise BadInput(
                f"{scheme} has fixed slots, so --max-listeners cannot apply. "
                "Use --scheme adaptive or --scheme packed."
            )


def _paper_placement(name: str, cluster: Cluster) -> Placement:
    strong, weak = cluster.strong or (), cluster.weak
    k1, k2 = len(strong), len(weak)
    mixture: Mixture = share_memory(k1, cluster.mapped_by(strong), k2, cluster.mapped_by(weak))
    groups = Groups(strong, weak, tuple(mixture))
    load = mixture_load(k1, k2, mixture)
    return Placement(Scheme(name, groups), cluster.shares, load, groups, tuple(mixture.values()))


def _paper_chunks(groups: Groups, mixture: Sequence[Fraction]) -> Iterator[Chunk]:
    """One chunk for each τ1 and τ2, in each setting."""
    for (t1, t2), share in zip(groups.settings, mixture, strict=True):
        pairs = list(product(combinations(groups.strong, t1), combinations(groups.weak, t2)))
        size = share / len(pairs)
        yield from (Chunk(frozenset(tau1 + tau2), size) for tau1, tau2 in pairs)


def _wrap_around_chunks(part: Part) -> Iterator[Chunk]:
    """Lay the shares end to end over lanes of length 1, and cut wherever any lane changes."""
    unit = lcm(*(share.denominator for share in part.shares))
    lengths = [int(share * unit) for share in part.shares]
    starts = [end % unit for end in accumulate(lengths, initial=0)]
    for cut, next_cut in pairwise([*sorted(set(starts)), unit]):
        holders = frozenset(
            node
            for node, (start, length) in enumerate(zip(starts, lengths, strict=False), 1)
            if (cut - start) % unit < length
        )
        yield Chunk(holders, part.size * Fraction(next_cut - cut, unit))
