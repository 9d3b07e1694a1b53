"""`hcmr`: the paper's placement and its two sub-phases.

Lampiris, Jiménez Zorrilla and Elia, "Mapping Heterogeneity Does Not Affect Wireless Coded
MapReduce", section III. Each value is cut in the paper's proportions of its own size.
The sub-phases need even reduce shares. With others, the same chunks go in `packed`'s slots.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations, product
from math import ceil, comb, floor, lcm
from typing import NamedTuple

from mac.schemes import Chunk, Outline, Setup, packed
from mac.schemes.forecast import Predictor
from mac.schemes.layout import Demand
from mac.schemes.work import charge
from mac.slots import Piece, Slot, Stream, Value, Values
from phy.errors import BadInput

PIECE_S = 2.5e-6  # counted work

type Nodes = tuple[int, ...]


class Setting(NamedTuple):
    """An integer setting: each chunk is at t1 of the strong nodes and t2 of the weak ones."""

    strong: Nodes
    t1: int
    weak: Nodes
    t2: int

    @property
    def counts(self) -> tuple[int, int, int, int]:
        return len(self.strong), self.t1, len(self.weak), self.t2

    def ordered(self) -> Setting:
        """Put first the group that maps more. Memory sharing can make that the slow one."""
        k1, t1, k2, t2 = self.counts
        return self if t1 * k2 >= t2 * k1 else Setting(self.weak, t2, self.strong, t1)

    @property
    def load(self) -> Fraction:
        """The shuffle terms of Eq. 4."""
        k1, t1, k2, t2 = self.counts
        second = (k2 - Fraction(t2 * k1, t1)) / min(k2, t1 + t2) if k2 else 0
        return (Fraction(k1 - t1, t1) + second) / (k1 + k2)

    @property
    def chunk_count(self) -> int:
        return comb(len(self.strong), self.t1) * comb(len(self.weak), self.t2)

    @property
    def sub_packets(self) -> int:
        """How many sub-packets of sub-phase 1 make a whole value (Eqs. 8 and 9)."""
        return self.t1 * max(len(self.weak) - self.t2, 1)

    @property
    def weak_sub_packets(self) -> int:
        """How many of those a weak node gets in sub-phase 1."""
        return self.t2 * (len(self.strong) - self.t1)

    @property
    def broadcast_listeners(self) -> int:
        """g, the listeners of a slot in sub-phase 2, or 0 if there is none."""
        k1, t1, k2, t2 = self.counts
        return min(k2, t1 + t2) if t1 * k2 > t2 * k1 else 0

    @property
    def broadcast_parts(self) -> int:
        """Into how many pieces sub-phase 2 cuts what is left of a value."""
        g = self.broadcast_listeners
        return comb(len(self.weak) - self.t2 - 1, g - self.t2 - 1) if g else 1

    @property
    def slot_counts(self) -> tuple[int, int]:
        """The slots of each sub-phase, when Q = K."""
        k1, t1, k2, t2 = self.counts
        g = self.broadcast_listeners
        first = self.chunk_count * (k1 - t1) * max(k2 - t2, 1)
        return first, comb(k1, t1) * comb(k2, g) * comb(g - 1, t2) if g else 0


def place(shares: Sequence[Fraction], setup: Setup) -> Iterator[Chunk]:
    """One chunk for each τ1 and τ2, in each setting."""
    for setting, share in _mixture(setup).items():
        strong, t1, weak, t2 = setting
        size = share / setting.chunk_count
        for tau1, tau2 in product(combinations(strong, t1), combinations(weak, t2)):
            yield Chunk(frozenset(tau1 + tau2), size)


def outline(setup: Setup) -> Outline:
    paper = paper_outline(setup)
    if setup.even:
        return paper
    pieces = paper.chunk_count * setup.nodes * ceil(setup.redundancy + 1)
    mapped = (
        (t1 + t2, group, share * count / len(group))
        for (strong, t1, weak, t2), share in _mixture(setup).items()
        for group, count in ((strong, t1), (weak, t2))
        if group
    )
    parts = packed.parts_of(mapped, setup.nodes)
    grain = lcm(*(int(sum(part.shares)) for part in parts))
    return Outline(setup.shares, packed.load(parts, setup), paper.chunk_count, pieces, grain)


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    return paper_slots(values, setup) if setup.even else packed.schedule(values, link, setup)


def paper_outline(setup: Setup) -> Outline:
    if setup.max_listeners:
        raise BadInput(
            "The paper's slots are fixed, so --max-listeners cannot apply. "
            "Use --scheme adaptive or --scheme packed."
        )
    mixture = _mixture(setup)
    settings = [setting.ordered() for setting in mixture]
    first, second = map(sum, zip(*(setting.slot_counts for setting in settings), strict=True))
    return Outline(
        setup.shares,
        _load(mixture),
        sum(setting.chunk_count for setting in settings),
        sum(sum(s.slot_counts) * (s.t1 + s.t2) + s.chunk_count for s in settings),
        lcm(*(setting.sub_packets * setting.broadcast_parts for setting in settings)),
        (first, second),
    )


def paper_slots(values: Values, setup: Setup) -> list[Slot]:
    """Run both sub-phases for each setting, and again for each further value of a chunk."""
    strong, weak = _groups(setup)
    repetitions: dict[tuple[int, int, int], dict[Demand, int]] = {}
    seen: Counter[Demand] = Counter()
    for number, value in sorted(values.items()):
        demand = Demand(value.to, value.holders)
        t1 = len(value.holders.intersection(strong))
        repetitions.setdefault((seen[demand], t1, len(value.holders) - t1), {})[demand] = number
        seen[demand] += 1

    slots: list[Slot] = []
    for (_, t1, t2), numbers in sorted(repetitions.items()):
        setting = Setting(strong, t1, weak, t2).ordered()
        first, second = setting.sub_packets, setting.broadcast_parts
        slots += _first_sub_phase(setting, _Cutter(numbers, values, Fraction(), first))
        sent = Fraction(setting.weak_sub_packets, first)
        slots += _second_sub_phase(setting, _Cutter(numbers, values, sent, second))
    charge(PIECE_S * sum(len(stream.pieces) for slot in slots for stream in slot.streams))
    return slots


def _groups(setup: Setup) -> tuple[Nodes, Nodes]:
    if setup.strong is None:
        raise BadInput(
            f"hcmr knows two kinds of node, and these speeds give {len(set(setup.shares))}. "
            "Use --scheme packed or --scheme adaptive, which take any speeds."
        )
    return setup.strong, tuple(sorted(set(range(1, setup.nodes + 1)).difference(setup.strong)))


def _mixture(setup: Setup) -> dict[Setting, Fraction]:
    """Split the input between the integer settings around (t1, t2), for the least load.

    The four corners' shares have one degree of freedom, and the load is linear in it.
    """
    strong, weak = _groups(setup)
    t1 = sum((setup.shares[node - 1] for node in strong), Fraction())
    t2 = setup.redundancy - t1
    low1, low2, up1, up2 = floor(t1), floor(t2), t1 % 1, t2 % 1
    mixtures = []
    for both_up in (max(Fraction(), up1 + up2 - 1), min(up1, up2)):
        corners = {
            Setting(strong, low1, weak, low2): 1 - up1 - up2 + both_up,
            Setting(strong, low1 + 1, weak, low2): up1 - both_up,
            Setting(strong, low1, weak, low2 + 1): up2 - both_up,
            Setting(strong, low1 + 1, weak, low2 + 1): both_up,
        }
        if not corners.get(Setting(strong, 0, weak, 0)):
            mixtures.append({corner: share for corner, share in corners.items() if share})
    return min(mixtures, key=_load)


def _load(mixture: dict[Setting, Fraction]) -> Fraction:
    return sum((share * setting.ordered().load for setting, share in mixture.items()), Fraction())


class _Cutter:
    """Hands out in turn the parts of each value, after the share of it that has been sent.

    A piece with no bytes is None.
    """

    def __init__(
        self, numbers: dict[Demand, int], values: Values, sent: Fraction, parts: int
    ) -> None:
        self._pieces: dict[tuple[int, frozenset[int]], Iterator[Piece | None]] = {
            demand: _cut(number, values[number], sent, parts) for demand, number in numbers.items()
        }

    def __call__(self, to: int, holders: frozenset[int]) -> Piece | None:
        pieces = self._pieces.get((to, holders))
        return next(pieces) if pieces else None


def _cut(number: int, value: Value, sent: Fraction, parts: int) -> Iterator[Piece | None]:
    start = first = value.size * sent.numerator // sent.denominator
    for part in range(1, parts + 1):
        stop = first + (value.size - first) * part // parts
        yield Piece(number, value.to, ((start, stop),)) if start < stop else None
        start = stop


def _first_sub_phase(setting: Setting, cutter: _Cutter) -> Iterator[Slot]:
    """Algorithm 1: one XOR from each group, which the other group's listeners know."""
    weak_turns = list(_turns(setting.weak, setting.t2)) or [(0, ())]
    for k1, tau1 in _turns(setting.strong, setting.t1):
        for k2, tau2 in weak_turns:
            listeners = frozenset(tau1 + tau2)
            streams = []
            for sender, tau in ((k1, tau1), (k2, tau2)):
                everyone = listeners | {sender}
                pieces = [cutter(m, everyone - {m}) for m in tau]
                if any(pieces):
                    streams.append(Stream((sender,), tuple(filter(None, pieces))))
            if streams:
                yield Slot(tuple(streams))


def _turns(group: Nodes, t: int) -> Iterator[tuple[int, Nodes]]:
    """Yield each transmitter with each set of t receivers, in the order of the paper's example."""
    for sender in group:
        for tau in combinations([node for node in group if node != sender], t):
            yield sender, tau


def _second_sub_phase(setting: Setting, cutter: _Cutter) -> Iterator[Slot]:
    """Each τ1 serves each g weak nodes. Of those, t2 know a stream and the rest are nulled."""
    g = setting.broadcast_listeners
    if not g:
        return
    for listeners in combinations(setting.weak, g):
        # Ordering the others by XOR of positions pairs the nulls as the paper's example does.
        others = [
            [listeners[there] for there in sorted(range(g), key=here.__xor__)[1:]]
            for here in range(g)
        ]
        choices = [combinations(nodes, g - 1 - setting.t2) for nodes in others]
        for nulls in zip(*choices, strict=True):
            for tau1 in combinations(setting.strong, setting.t1):
                everyone = frozenset(tau1 + listeners)
                pieces = [
                    cutter(to, everyone.difference(nulled, (to,)))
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
