"""`adaptive`: slots with and without nulls, chosen from measurement as the room changes.

Any placement with t holders a chunk allows zero-forcing to any t listeners. A small cluster takes
`nullfree`'s, which allows null-free slots as well. A large one takes `packed`'s few chunks.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import ceil, comb, floor, inf, lcm

from mac.schemes import Chunk, Outline, Setup, nullfree, packed
from mac.schemes.design import Design, design
from mac.schemes.forecast import HighSnr, Predictor, paths_a_link
from mac.schemes.kept import KeptPlan
from mac.schemes.layout import Backlog, Limits, Plan
from mac.slots import Slot, Values

MAX_DEMANDS = 400  # if every set of t nodes held a chunk
MAX_NODES = 10
PRICE_IN_MOTION = 0.14  # for each path of a link: joint senders then need fresh CSI all the time

adapts = True


def place(shares: Sequence[Fraction], setup: Setup) -> Iterator[Chunk]:
    found = _design(setup)
    return nullfree.chunks_of(found) if found else packed.place(shares)


def outline(setup: Setup) -> Outline:
    if not (found := _design(setup)):
        return packed.outline(setup)
    chunks = nullfree.chunks_of(found)
    parts = packed.parts_of(((len(nodes), nodes, size) for nodes, size in chunks), setup.nodes)
    own = nullfree.outline_of(found)
    return own._replace(
        load=min(own.load, packed.load(parts, setup)),
        piece_count=max(own.piece_count, own.chunk_count * setup.nodes * ceil(setup.redundancy)),
        grain=lcm(own.grain, packed.outline(setup).grain),
    )


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    limits, plans = Limits(setup.width), _plans(values, setup)
    if not isinstance(link, HighSnr):
        return KeptPlan.fixed(values, limits, next(plans))(values, link)
    options = (KeptPlan.fixed(values, limits, plan)(values, link) for plan in plans)
    return min(options, key=lambda slots: sum(slot.size for slot in slots))


def plan_ahead(values: Values, link: Predictor, setup: Setup) -> KeptPlan:
    price = 1 + PRICE_IN_MOTION * (link.steady_s < inf) * paths_a_link(link)
    # Among equal nodes that can hold nulls, an antenna does as much for a layer as for a listener.
    spends_antennas = len(set(link.antennas)) > 1 or not link.coherent
    limits = Limits(setup.width, precoding_price=price, spends_antennas=spends_antennas)
    return KeptPlan.quickest(values, link, limits, _plans(values, setup))


def _plans(values: Values, setup: Setup) -> Iterator[Plan]:
    if _design(setup):
        yield nullfree.plan_of(setup, widen=False)
    yield Plan(list(packed.wrap_around(Backlog.of(values).bytes, setup.width)))


def is_small(nodes: int, holders: int) -> bool:
    return nodes <= MAX_NODES and comb(nodes, holders) * (nodes - holders) <= MAX_DEMANDS


def _design(setup: Setup) -> Design | None:
    t = setup.redundancy
    small = is_small(setup.nodes, floor(t)) and is_small(setup.nodes, ceil(t))
    return design(setup, widen=False) if small else None
