"""`adaptive`: slots with and without nulls, chosen from measurement as the room changes.

Any placement with t holders a chunk allows zero-forcing to any t listeners. A small cluster takes
`nullfree`'s, which allows null-free slots as well. A large one takes `packed`'s few chunks.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import ceil, comb, floor, lcm

from mac.schemes import Chunk, Outline, Setup, nullfree, packed
from mac.schemes.design import Design, design
from mac.schemes.forecast import Predictor
from mac.schemes.layout import Backlog, Limits, Plan
from mac.schemes.programme import quickest
from mac.slots import Slot, Values

MAX_DEMANDS = 400  # if every set of t nodes held a chunk
MAX_NODES = 10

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
    plans = [nullfree.plan_of(setup, widen=False)] if _design(setup) else []
    plans.append(Plan(list(packed.wrap_around(Backlog.of(values).bytes, setup.width))))
    return quickest(values, link, Limits(setup.width), plans)


def _design(setup: Setup) -> Design | None:
    nodes, t = setup.nodes, setup.redundancy
    small = nodes <= MAX_NODES and all(
        comb(nodes, holders) * (nodes - holders) <= MAX_DEMANDS for holders in (floor(t), ceil(t))
    )
    return design(setup, widen=False) if small else None
