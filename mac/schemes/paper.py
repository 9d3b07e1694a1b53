"""The paper's two sub-phases. With no weak nodes they are plain coded MapReduce, `cmr`.

Lampiris, Jiménez Zorrilla and Elia, "Mapping Heterogeneity Does Not Affect Wireless Coded
MapReduce", section III. Each value is cut in the paper's proportions of its own size.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import combinations
from math import comb
from typing import NamedTuple

from mac.schemes import Groups
from mac.schemes.layout import Demand
from mac.slots import Piece, Slot, Stream, Values

Nodes = tuple[int, ...]


class Setting(NamedTuple):
    """An integer setting with γ1 >= γ2: each chunk is at t1 of k1 nodes and t2 of k2."""

    k1: int
    t1: int
    k2: int
    t2: int

    @classmethod
    def ordered(cls, k1: int, t1: int, k2: int, t2: int) -> "Setting":
        """Put first the group that maps more. Memory sharing can make that the slow one."""
        return cls(k1, t1, k2, t2) if t1 * k2 >= t2 * k1 else cls(k2, t2, k1, t1)

    @property
    def chunk_count(self) -> int:
        return comb(self.k1, self.t1) * comb(self.k2, self.t2)

    @property
    def sub_packets(self) -> int:
        """How many sub-packets of sub-phase 1 make a whole value (Eqs. 8 and 9)."""
        return self.t1 * max(self.k2 - self.t2, 1)

    @property
    def weak_sub_packets(self) -> int:
        """How many of those a weak node gets in sub-phase 1."""
        return self.t2 * (self.k1 - self.t1)

    @property
    def broadcast_listeners(self) -> int:
        """g, the listeners of a slot in sub-phase 2, or 0 if there is none."""
        return min(self.k2, self.t1 + self.t2) if self.t1 * self.k2 > self.t2 * self.k1 else 0

    @property
    def broadcast_parts(self) -> int:
        """Into how many pieces sub-phase 2 cuts what is left of a value."""
        g = self.broadcast_listeners
        return comb(self.k2 - self.t2 - 1, g - self.t2 - 1) if g else 1

    @property
    def slot_counts(self) -> tuple[int, int]:
        """The slots of each sub-phase, when Q = K."""
        k1, t1, k2, t2 = self
        g = self.broadcast_listeners
        first = self.chunk_count * (k1 - t1) * max(k2 - t2, 1)
        return first, comb(k1, t1) * comb(k2, g) * comb(g - 1, t2) if g else 0


def fits(groups: Groups, values: Values) -> bool:
    """Whether every value still has the holders that the paper's placement gave it."""
    return all(_counts(groups, value.holders) in groups.settings for value in values.values())


def paper_slots(groups: Groups, values: Values) -> list[Slot]:
    """Run both sub-phases for each setting, and again for each further value of a chunk."""
    repetitions: dict[tuple[int, int, int], dict[Demand, int]] = {}
    seen: Counter[Demand] = Counter()
    for number, value in sorted(values.items()):
        demand = Demand(value.to, value.holders)
        key = (seen[demand], *_counts(groups, value.holders))
        repetitions.setdefault(key, {})[demand] = number
        seen[demand] += 1

    slots: list[Slot] = []
    for (_, t1, t2), numbers in sorted(repetitions.items()):
        strong, weak = groups.strong, groups.weak
        setting = Setting.ordered(len(strong), t1, len(weak), t2)
        if setting != (len(strong), t1, len(weak), t2):
            strong, weak = weak, strong
        slots += _first_sub_phase(setting, strong, weak, _Cutter(numbers, values, setting))
        slots += _second_sub_phase(setting, strong, weak, _Cutter(numbers, values, setting))
    return slots


def _counts(groups: Groups, holders: frozenset[int]) -> tuple[int, int]:
    t1 = len(holders.intersection(groups.strong))
    return t1, len(holders) - t1


class _Cutter:
    """Hands out each value's pieces in turn. A piece with no bytes is None."""

    def __init__(self, numbers: dict[Demand, int], values: Values, setting: Setting) -> None:
        self._numbers = numbers
        self._values = values
        self._sub_packets = setting.sub_packets
        self._weak_sub_packets = setting.weak_sub_packets
        self._broadcast_parts = setting.broadcast_parts
        self._given: Counter[int] = Counter()

    def sub_packet(self, to: int, holders: frozenset[int]) -> Piece | None:
        return self._next(Demand(to, holders), 0, self._sub_packets)

    def broadcast_part(self, to: int, holders: frozenset[int]) -> Piece | None:
        return self._next(Demand(to, holders), self._weak_sub_packets, self._broadcast_parts)

    def _next(self, demand: Demand, sub_packets_sent: int, parts: int) -> Piece | None:
        number = self._numbers.get(demand)
        if number is None:
            return None
        size, index = self._values[number].size, self._given[number]
        self._given[number] += 1
        first = size * sub_packets_sent // self._sub_packets
        start = first + (size - first) * index // parts
        stop = first + (size - first) * (index + 1) // parts
        return Piece(number, demand.to, ((start, stop),)) if start < stop else None


def _first_sub_phase(
    setting: Setting, strong: Nodes, weak: Nodes, cutter: _Cutter
) -> Iterator[Slot]:
    """Algorithm 1: one XOR from each group, which the other group's listeners know."""
    weak_turns = list(_turns(weak, setting.t2)) or [(0, ())]
    for k1, tau1 in _turns(strong, setting.t1):
        for k2, tau2 in weak_turns:
            listeners = frozenset(tau1 + tau2)
            streams = []
            for sender, tau in ((k1, tau1), (k2, tau2)):
                pieces = [cutter.sub_packet(m, listeners - {m} | {sender}) for m in tau]
                if any(pieces):
                    streams.append(Stream((sender,), tuple(filter(None, pieces))))
            if streams:
                yield Slot(tuple(streams))


def _turns(group: Nodes, t: int) -> Iterator[tuple[int, Nodes]]:
    """Yield each transmitter with each set of t receivers, in the order of the paper's example."""
    for sender in group:
        for tau in combinations([node for node in group if node != sender], t):
            yield sender, tau


def _second_sub_phase(
    setting: Setting, strong: Nodes, weak: Nodes, cutter: _Cutter
) -> Iterator[Slot]:
    """Each τ1 serves each g weak nodes. Of those, t2 know a stream and the rest are nulled."""
    g = setting.broadcast_listeners
    if not g:
        return
    for listeners in combinations(weak, g):
        # Ordering the others by XOR of positions pairs the nulls as the paper's example does.
        others = [
            [listeners[there] for there in sorted(range(g), key=here.__xor__)[1:]]
            for here in range(g)
        ]
        choices = [combinations(nodes, g - 1 - setting.t2) for nodes in others]
        for nulls in zip(*choices, strict=True):
            for tau1 in combinations(strong, setting.t1):
                everyone = frozenset(tau1 + listeners)
                pieces = [
                    cutter.broadcast_part(to, everyone.difference(nulled, (to,)))
                    for to, nulled in zip(listeners, nulls, strict=True)
                ]
                served = {piece.to for piece in pieces if piece}
                streams = tuple(
                    Stream(tau1, (piece,), tuple(sorted(served.intersection(nulled))))
                    for piece, nulled in zip(pieces, nulls, strict=True)
                    if piece
                )
                if streams:
                    yield Slot(streams)
