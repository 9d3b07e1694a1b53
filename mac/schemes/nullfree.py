"""`nullfree`: XORs and subtraction alone, so every stream has one sender and needs no coherence.

In a slot with listeners T, the piece for k comes from a chunk whose holders include the rest of T
and one more node, which sends it. `mac.schemes.design` picks the chunks and the slots.
"""

from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from itertools import chain, combinations, product
from math import comb, lcm, prod

from mac.schemes import Chunk, Outline, Setup, packed
from mac.schemes.design import Design, Kind, Way, design
from mac.schemes.forecast import Predictor
from mac.schemes.kept import KeptPlan
from mac.schemes.layout import Demand, Limits, Plan
from mac.slots import Slot, Values

beamforms = False
adapts = True


def place(shares: Sequence[Fraction], setup: Setup) -> Iterator[Chunk]:
    return chunks_of(design(setup, widen=True))


def outline(setup: Setup) -> Outline:
    return outline_of(design(setup, widen=True))


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    limits = Limits(setup.width, beamforms)
    return KeptPlan.fixed(values, limits, plan_of(setup, widen=True))(values, link)


def plan_ahead(values: Values, link: Predictor, setup: Setup) -> KeptPlan:
    limits = Limits(setup.width, beamforms)
    return KeptPlan.quickest(values, link, limits, [plan_of(setup, widen=True)])


def chunks_of(found: Design) -> Iterator[Chunk]:
    for kind, size in found.sizes.items():
        for holders in _sets(found.classes, kind):
            yield Chunk(holders, size / found.sets_of(kind))


def outline_of(found: Design) -> Outline:
    shares = {
        node: share
        for index, nodes in enumerate(found.classes)
        for share in [sum(size * kind[index] for kind, size in found.sizes.items()) / len(nodes)]
        for node in nodes
    }
    return Outline(
        tuple(Fraction(shares[node]) for node in sorted(shares)),
        found.load,
        sum(map(found.sets_of, found.sizes)),
        sum(_piece_count(found, way) * sum(way.listeners) for way in found.amounts),
        _grain(found),
    )


@lru_cache(maxsize=4)
def plan_of(setup: Setup, widen: bool) -> Plan:
    """Spread each kind of piece evenly over its slots, and lay out each set of listeners."""
    lanes: dict[frozenset[int], dict[Demand, int]] = {}
    found = design(setup, widen=widen)
    grain = _grain(found)
    for way, amount in found.amounts.items():
        length = int(amount * grain / _piece_count(found, way))
        for holders in _sets(found.classes, way.holders):
            holding = [sorted(holders.intersection(nodes)) for nodes in found.classes]
            receivers = [to for to in found.classes[way.to] if to not in holders]
            for others, to in product(_sets(holding, way.others), receivers):
                lanes.setdefault(others | {to}, {})[Demand(to, holders)] = length
    columns = (packed.over_lanes(sizes, len(listeners)) for listeners, sizes in lanes.items())
    return Plan(list(chain.from_iterable(columns)), beamforms=False)


def _sets(classes: Iterable[Sequence[int]], kind: Kind) -> Iterator[frozenset[int]]:
    return (
        frozenset(chain(*parts))
        for parts in product(*map(combinations, classes, kind, strict=True))
    )


def _piece_count(found: Design, way: Way) -> int:
    receivers = len(found.classes[way.to]) - way.holders[way.to]
    return (
        found.sets_of(way.holders)
        * receivers
        * prod(map(comb, way.holders, way.others, strict=True))
    )


def _grain(found: Design) -> int:
    return lcm(
        *((part / _piece_count(found, way)).denominator for way, part in found.amounts.items())
    )
