"""A scheme on a cluster: its chunks, its load, and its schedule in the paper's model."""

from collections import Counter
from collections.abc import Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from heapq import heapreplace
from itertools import accumulate, pairwise
from math import ceil, floor, lcm
from operator import itemgetter
from typing import Any, NamedTuple

from hcmr_app.planning.cluster import Cluster
from mac.schemes import SCHEMES, Chunk, Outline, Setup
from mac.schemes.scheme import Scheme
from mac.slots import Slot, Value
from phy.errors import BadInput

MAX_PIECES = 2_000_000  # in a schedule
MANY_VALUES = 5000
SMALL_VALUE_BYTES = 500  # which take about as long as a slot's overhead
EMPTY_SHARE = 1e-12  # too little for a record or a key, and yet safe to divide by
COMMON_GRAIN = 2520  # for a scheme that states none: it divides by all numbers up to 10


class Schedule(NamedTuple):
    """Slots for one function a node, even values and one rate."""

    values: dict[int, Value]
    slots: list[Slot]
    unit: int  # the bytes in a mean node's reduce input, chosen so that every cut is exact

    @property
    def length(self) -> Fraction:
        """K times the load."""
        return Fraction(sum(slot.size for slot in self.slots), self.unit)


class Placement:
    """Where the scheme has an outline, only chunks and slots take time that grows with them."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme
        self.nodes = scheme.setup.nodes
        self.functions = self.nodes
        self.reduce_shares = scheme.setup.reduce_shares
        self.outline = scheme.outline() or self._counted()
        self.shares, self.load, self.chunk_count = self.outline[:3]
        self.redundancy = sum(self.shares, Fraction())

    @property
    def chunks(self) -> tuple[Chunk, ...]:
        return self.scheme.chunks

    @cached_property
    def reducers(self) -> tuple[int, ...]:
        """Each function's node. The next goes to the node with the fewest for its reduce share.

        So a job's own `partition`, which knows nothing of shares, follows them as far as it can.
        """
        turns = [(Fraction(), node, 1 / w) for node, w in enumerate(self.reduce_shares, 1) if w]
        reducers = []
        for _ in range(self.functions):
            dealt, node, step = turns[0]
            heapreplace(turns, (dealt + step, node, step))
            reducers.append(node)
        return tuple(reducers)

    @cached_property
    def function_shares(self) -> tuple[float, ...]:
        """Each function's share of the keys."""
        counts = Counter(self.reducers)
        return tuple(float(self.reduce_shares[node - 1] / counts[node]) for node in self.reducers)

    @cached_property
    def gathered_shares(self) -> tuple[float, ...]:
        """The same with each node's share in its last function, which takes fewer slots."""
        last = {node: function for function, node in enumerate(self.reducers)}
        return tuple(
            float(self.reduce_shares[node - 1]) if last[node] == function else EMPTY_SHARE
            for function, node in enumerate(self.reducers)
        )

    def wave_shares(self, waves: int) -> list[list[float]]:
        """Give each [wave][chunk]'s share of the input. The waves are equally large.

        A fractional t has chunks with fewer holders and chunks with more. The first are quick to
        map and slow to shuffle, so they go first (Johnson's rule), and few waves need both.
        """
        mixed = self.redundancy.denominator > 1
        ranks = [len(holders) * mixed for holders, _ in self.chunks]
        sizes: dict[int, Fraction] = {}
        for rank, (_, size) in sorted(zip(ranks, self.chunks, strict=True), key=itemgetter(0)):
            sizes[rank] = sizes.get(rank, 0) + size
        found, ends = [], pairwise(accumulate(sizes.values(), initial=Fraction()))
        spans = dict(zip(sizes, ends, strict=True))
        for first, last in pairwise(Fraction(wave, waves) for wave in range(waves + 1)):
            taken = {
                r: max(min(b, last) - max(a, first), Fraction()) / (b - a)
                for r, (a, b) in spans.items()
            }
            pairs = zip(ranks, self.chunks, strict=True)
            found.append([float(taken[rank] * size) or EMPTY_SHARE for rank, (_, size) in pairs])
        return found

    @cached_property
    def even_schedule(self) -> Schedule:
        self.refuse_large(self.chunk_count, self.outline.piece_count)
        return self._schedule(self.outline.grain)

    @property
    def slot_count(self) -> int:
        return sum(self.outline.sub_phase_slots or [len(self.even_schedule.slots)])

    def refuse_large(self, chunks: int, pieces_each: int, functions: int | None = None) -> None:
        """Refuse a schedule that is too large to build."""
        pieces = pieces_each * ceil((functions or self.nodes) / self.nodes)
        if pieces > MAX_PIECES:
            cure = (
                "Use --scheme packed, which needs only about one chunk a node."
                if chunks > 2 * self.nodes and pieces_each > MAX_PIECES
                else "Use fewer functions, nodes or distinct speeds, or less redundancy."
            )
            raise BadInput(
                f"{self.scheme.name} would need {count(chunks)} chunks and "
                f"{count(pieces)} pieces here; the limit is {MAX_PIECES:,} pieces. {cure}"
            )

    def warning(self, size_bytes: float, waves: int = 1) -> str | None:
        """Say so if so many bytes are about to be cut into values too small to be worth a slot."""
        values = round(waves * self.chunk_count * (self.nodes - self.redundancy))
        each_bytes = size_bytes / (waves * self.chunk_count * self.nodes)
        if values < MANY_VALUES or each_bytes > SMALL_VALUE_BYTES:
            return None
        return (
            f"{self.scheme.name} cuts this input into {waves * self.chunk_count:,} chunks and up "
            f"to {values:,} tiny values, whose slots will be mostly overhead. "
            "--scheme auto would be far quicker."
        )

    def _counted(self) -> Outline:
        chunks = self.chunks
        self.refuse_large(len(chunks), sum(self.nodes - len(chunk.holders) for chunk in chunks))
        shares = tuple(
            sum((size for holders, size in chunks if node in holders), Fraction())
            for node in range(1, self.nodes + 1)
        )
        self.even_schedule = schedule = self._schedule(COMMON_GRAIN)
        pieces = sum(len(slot.listeners) for slot in schedule.slots)
        return Outline(shares, schedule.length / self.nodes, len(chunks), pieces)

    def _schedule(self, grain: int) -> Schedule:
        weights = [self.nodes * share for share in self.reduce_shares]
        unit = lcm(*{chunk.size.denominator for chunk in self.chunks}) * grain
        steps = lcm(*{weight.denominator for weight in weights})
        counts = [int(weight * steps) for weight in weights]
        values: dict[int, Value] = {}
        for index, (holders, fraction) in enumerate(self.chunks):
            size = int(fraction * unit)
            for to, times in enumerate(counts, 1):
                if times and to not in holders:
                    values[index * self.nodes + to - 1] = Value(index, to, holders, size * times)
        return Schedule(values, self.scheme.ideal_schedule(values), unit * steps)


def count(number: int) -> str:
    return f"{number:,}" if number < 10**9 else f"{Decimal(number):.1e}"


def place(
    scheme: Any, cluster: Cluster, functions: int | None = None, max_listeners: int | None = None
) -> Placement:
    """Place a job that is to be run with so many reduce functions."""
    placement = outline(scheme, cluster, max_listeners)
    placement.functions = functions or cluster.nodes
    placement.refuse_large(placement.chunk_count, placement.outline.piece_count, functions)
    return placement


def outline(scheme: Any, cluster: Cluster, max_listeners: int | None = None) -> Placement:
    """Place a job of any size, even one whose chunks are too many to list."""
    plugin = SCHEMES.load(scheme)
    placements = (
        Placement(
            Scheme(
                plugin,
                Setup(cluster.shares, shares, cluster.strong, max_listeners, cluster.antennas),
            )
        )
        for shares in _reduce_shares(cluster, max_listeners)
    )
    return min(placements, key=lambda placement: placement.load)


def _reduce_shares(cluster: Cluster, max_listeners: int | None) -> Iterable[tuple[Fraction, ...]]:
    """List the reduce shares to try. The best depend on how many listeners a slot serves."""
    if not isinstance(cluster.reduce_shares, str):
        return [cluster.reduce_shares]
    tried = [(Fraction(1, cluster.nodes),) * cluster.nodes]
    if cluster.reduce_shares == "best":
        t = cluster.redundancy
        lanes = {*range(1, min(ceil(t), 4) + 1), ceil(t), floor(t), max(ceil(cluster.nodes - t), 1)}
        lanes.add(max_listeners or 1)
        tried += (_favouring(cluster.shares, count) for count in sorted(lanes, reverse=True))
    return dict.fromkeys(tried)


def _favouring(shares: Sequence[Fraction], lanes: int) -> tuple[Fraction, ...]:
    """Fill each lane with the nodes that map most, so that all of them lack equally much.

    This makes max(Σ w(1-γ)/lanes, max w(1-γ)) least. Equal nodes share the last lanes.
    """
    weights, left = {}, lanes
    for share, nodes in sorted(Counter(shares).items(), reverse=True):
        weights[share] = Fraction(min(left, nodes), nodes) / (1 - share or 1)
        left = 0 if share == 1 else max(left - nodes, 0)
    total = sum(weights[share] for share in shares)
    return tuple(weights[share] / total for share in shares)
