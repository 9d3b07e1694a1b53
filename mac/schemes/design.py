"""The linear programme that picks a placement and its null-free slots together.

    minimise Σ_T x_T   over chunk sizes s_N, slot lengths x_T and piece sizes y(N,k,T)
    Σ_N s_N = 1;   Σ_{N∋k} s_N = γ_k;   Σ_T y(N,k,T) = w_k·s_N;   Σ_N y(N,k,T) <= x_T

y exists where T less k is a proper subset of the holders N. Nodes of one **class** have the same
γ and w and are treated alike, so a set of nodes is known by its **kind**: its count in each class.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import product
from math import ceil, comb, floor, inf, prod
from typing import NamedTuple

import numpy as np

from mac.schemes import Setup
from mac.schemes.solver import Column, Solver, exact_vertex
from phy.errors import BadInput

MAX_VARIABLES = 40_000  # ten nodes that all differ, which take seconds
QUICK_VARIABLES = 12_000
WIDENING_GAIN = 0.01  # the least for which a chunk may have more or fewer holders than t
THINNING_ROUNDS = 2

type Nodes = tuple[int, ...]
type Kind = tuple[int, ...]  # [class]


class Way(NamedTuple):
    """A kind of piece."""

    holders: Kind
    to: int  # the receiver's class
    others: Kind  # the slot's other listeners, who are among the holders

    @property
    def listeners(self) -> Kind:
        return tuple(count + (index == self.to) for index, count in enumerate(self.others))


class Design(NamedTuple):
    classes: tuple[Nodes, ...]
    sizes: dict[Kind, Fraction]  # of all the chunks of a kind together
    amounts: dict[Way, Fraction]  # of all the pieces of a kind together, in units of T_shuf

    def sets_of(self, kind: Kind) -> int:
        return prod(map(comb, map(len, self.classes), kind, strict=True))

    @property
    def load(self) -> Fraction:
        lanes: dict[Kind, dict[int, Fraction]] = {}
        for way, amount in self.amounts.items():
            lane = lanes.setdefault(way.listeners, {})
            lane[way.to] = lane.get(way.to, 0) + amount / way.listeners[way.to]
        return sum((max(lane.values()) for lane in lanes.values()), Fraction())


@lru_cache(maxsize=64)
def design(setup: Setup, widen: bool) -> Design:
    """Find the least load, with few chunks. `widen` lets a chunk have one holder more or fewer."""
    alike: dict[tuple[Fraction, Fraction], list[int]] = {}
    for node, pair in enumerate(zip(setup.shares, setup.reduce_shares, strict=True), 1):
        alike.setdefault(pair, []).append(node)
    classes, t = tuple(map(tuple, alike.values())), setup.redundancy
    if len(classes) == 1 and t.denominator == 1 and setup.nodes % t == 0 and setup.width >= t:
        return _product_design(setup)

    counts = range(floor(t), ceil(t) + 1)
    if (variables := _variable_count(classes, counts)) > MAX_VARIABLES:
        raise BadInput(
            f"nullfree would need over {MAX_VARIABLES:,} variables for {len(classes)} kinds of "
            f"node at t = {t}. Round the speeds to fewer kinds, or use --scheme adaptive."
        )
    programme = _Programme(setup, classes, counts)
    wider = range(max(counts.start - 1, 1), counts.stop + 1)
    at_bound = programme.load <= (1 + WIDENING_GAIN) * setup.one_shot_bound
    if widen and not at_bound and _variable_count(classes, wider) <= MAX_VARIABLES:
        widened = _Programme(setup, classes, wider)
        if widened.load < (1 - WIDENING_GAIN) * programme.load:
            programme, counts = widened, wider

    # Treating equal nodes alike takes every chunk of a kind, so smaller classes need fewer.
    while len(largest := max(classes, key=len)) > 1 and variables <= QUICK_VARIABLES:
        halves = largest[: len(largest) // 2], largest[len(largest) // 2 :]
        finer = tuple(sorted({*classes, *halves} - {largest}))
        if (variables := _variable_count(finer, counts)) <= QUICK_VARIABLES:
            classes = finer
    if classes != programme.classes:
        programme = _Programme(setup, classes, counts)
    return programme.thinned()


def _product_design(setup: Setup) -> Design:
    """t groups of q equal nodes, and a chunk for each choice of one node a group.

    A slot has one listener a group. Each gets a piece from another node of its own group.
    """
    t = int(setup.redundancy)
    q = setup.nodes // t
    classes = tuple(tuple(range(group * q + 1, group * q + q + 1)) for group in range(t))
    ones = (1,) * t
    ways = (Way(ones, to, (*ones[:to], 0, *ones[to + 1 :])) for to in range(t) if q > 1)
    return Design(classes, {ones: Fraction(1)}, dict.fromkeys(ways, Fraction(q - 1, setup.nodes)))


def _variable_count(classes: Sequence[Nodes], counts: range) -> float:
    """Bound the number of ways without listing them."""
    subsets = np.ones(1)  # [holders], summed over the kinds with so many
    for nodes in classes:
        subsets = np.convolve(subsets, np.arange(1.0, len(nodes) + 2))[: counts.stop].clip(max=1e12)
    total = sum(map(len, classes))
    return sum((subsets[n] - 1) * min(len(classes), total - n) for n in counts if n < total)


def _kinds(sizes: Sequence[int], count: int) -> Iterator[Kind]:
    if count in (0, sum(sizes)):
        yield tuple(size if count else 0 for size in sizes)
        return
    for first in range(max(count - sum(sizes[1:]), 0), min(sizes[0], count) + 1):
        yield from ((first, *rest) for rest in _kinds(sizes[1:], count - first))


class _Programme:
    """Its columns are the chunks' kinds, then the ways, then the slots' kinds."""

    def __init__(self, setup: Setup, classes: tuple[Nodes, ...], counts: range) -> None:
        self.setup, self.classes = setup, classes
        sizes = [len(nodes) for nodes in classes]
        self.kinds = [kind for n in counts if n <= setup.nodes for kind in _kinds(sizes, n)]
        self.totals = [Fraction(1), *(len(nodes) * setup.shares[nodes[0] - 1] for nodes in classes)]
        self.load_row = len(self.totals)
        rows: dict[object, int] = {row: row for row in range(self.load_row + 1)}

        self.ways: list[Way] = []
        chunks: list[dict[int, Fraction | int]] = []
        pieces = []
        slots: dict[Kind, dict[int, int]] = {}
        for kind in self.kinds:
            chunks.append({row: count for row, count in enumerate((1, *kind)) if count})
            subsets = product(*(range(count + 1) for count in kind))
            proper = [others for others in subsets if sum(others) < min(sum(kind), setup.width)]
            for to, lacking in self._lacking(kind).items():
                demand = rows.setdefault((kind, to), len(rows))
                chunks[-1][demand] = -lacking * setup.nodes
                for others in proper:
                    self.ways.append(Way(kind, to, others))
                    listeners = self.ways[-1].listeners
                    lane = rows.setdefault((to, listeners), len(rows))
                    slots.setdefault(listeners, {self.load_row: 1})[lane] = listeners[to]
                    pieces.append({demand: 1, lane: -1})

        fixed, free = list(map(float, self.totals)), len(rows) - self.load_row
        self.solver = Solver(fixed + [0] * free, fixed + [inf] * free)
        self.columns: list[Column] = [*chunks, *pieces, *slots.values()]
        self.solver.add(self.columns, np.arange(len(self.columns)) >= len(chunks) + len(pieces))
        self.solution = self.solver.solve(afresh=True)[0]
        self.load = float(self.solution[len(chunks) + len(pieces) :].sum()) / setup.nodes

    def _lacking(self, kind: Kind) -> dict[int, Fraction]:
        """Give each class's reduce share, over its nodes that do not hold a chunk of this kind."""
        shares = self.setup.reduce_shares
        return {
            to: (len(nodes) - count) * shares[nodes[0] - 1]
            for to, (nodes, count) in enumerate(zip(self.classes, kind, strict=True))
            if count < len(nodes) and shares[nodes[0] - 1]
        }

    def thinned(self) -> Design:
        """Keep the load, and make small chunks dear until they go."""
        empty = Design(self.classes, {}, {})
        most = max(map(empty.sets_of, self.kinds))
        sets = np.array([max(empty.sets_of(kind) / most, 1e-9) for kind in self.kinds])
        self.solver.set_most(self.load_row, self.load * self.setup.nodes)
        large = len(self.ways) > QUICK_VARIABLES
        for _ in range(1 if large else THINNING_ROUNDS):
            sizes, costs = self.solution[: len(sets)], np.zeros(len(self.solution))
            costs[: len(sets)] = sets / (sizes + 0.3 * sets / sets[sizes > 0].sum())
            self.solver.set_costs(costs / costs.max())
            self.solution = self.solver.solve(afresh=large)[0]
        return self._exact()

    def _exact(self) -> Design:
        """Recover the vertex in fractions. Scaling matters only if the solver lost a tiny share."""
        found = exact_vertex(self.columns, self.totals, self.solution)
        rough = {kind: size for kind, size in zip(self.kinds, found, strict=False) if size > 0}
        sizes = {kind: size / sum(rough.values()) for kind, size in rough.items()}
        parts: dict[tuple[Kind, int], dict[Way, Fraction]] = {}
        for way, part in zip(self.ways, found[len(self.kinds) :], strict=False):
            if part > 0:
                parts.setdefault((way.holders, way.to), {})[way] = part
        amounts: dict[Way, Fraction] = {}
        for kind, size in sizes.items():
            for to, lacking in self._lacking(kind).items():
                ways = parts.get((kind, to)) or {Way(kind, to, (0,) * len(kind)): Fraction(1)}
                amounts |= {way: size * lacking * y / sum(ways.values()) for way, y in ways.items()}
        return Design(self.classes, sizes, amounts)
