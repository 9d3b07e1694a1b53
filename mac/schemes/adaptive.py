"""`adaptive`: slots with and without nulls, chosen from measurement as the room changes.

Any placement with t holders a chunk allows zero-forcing to any t listeners. A small cluster takes
`nullfree`'s, which allows null-free slots as well. A large one takes `packed`'s few chunks.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import ceil, comb, floor, inf, lcm

from mac.schemes import Chunk, Outline, Setup, nullfree, packed
from mac.schemes.design import Design, design
from mac.schemes.forecast import Predictor, durations_s
from mac.schemes.layout import Backlog, Limits, Plan
from mac.schemes.opening import best_slots
from mac.schemes.programme import quickest
from mac.slots import Slot, Values

MAX_DEMANDS = 400  # if every set of t nodes held a chunk
MAX_NODES = 10
LEAST_GAIN_IN_MOTION = 1.08
LONG_WAIT_OVERHEADS = 20  # a shorter wait is not worth the CPU time of a second plan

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


def opening(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    return best_slots(values, link, next(_plans(values, setup)))


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    slots = quickest(values, link, Limits(setup.width), _plans(values, setup))
    moves, waits = link.steady_s < inf, link.wait_s > LONG_WAIT_OVERHEADS * link.slot_overhead_s
    if not ((moves or waits) and link.coherent and _design(setup)):
        return slots
    # Nulls suit the channel of the moment only, so in a moving room they must gain clearly.
    # They also stop the air about once more, for a fresh sounding or for lost blocks.
    lone = quickest(values, link, Limits(setup.width, beamforms=False), _plans(values, setup))
    lone_s, mixed_s = (sum(durations_s(some, link)) for some in (lone, slots))
    least_gain = LEAST_GAIN_IN_MOTION if moves else 1
    return lone if lone_s < least_gain * mixed_s + waits * link.wait_s else slots


def _plans(values: Values, setup: Setup) -> Iterator[Plan]:
    if _design(setup):
        yield nullfree.plan_of(setup, widen=False)
    yield Plan(list(packed.wrap_around(Backlog.of(values).bytes, setup.width)))


def _design(setup: Setup) -> Design | None:
    nodes, t = setup.nodes, setup.redundancy
    small = nodes <= MAX_NODES and all(
        comb(nodes, holders) * (nodes - holders) <= MAX_DEMANDS for holders in (floor(t), ceil(t))
    )
    return design(setup, widen=False) if small else None
