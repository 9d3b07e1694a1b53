"""`cmr`: coded MapReduce on equal shares, which is the paper's scheme with no weak nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import comb

from mac.schemes import Chunk, Outline, Setup, hcmr
from mac.schemes.forecast import Predictor
from mac.slots import Slot, Values

beamforms = False


def place(shares: Sequence[Fraction], setup: Setup) -> Iterator[Chunk]:
    return hcmr.place(shares, _levelled(setup))


def outline(setup: Setup) -> Outline:
    """An XOR lasts as long as its piece for the listener with the largest reduce share."""
    nodes, load = setup.nodes, Fraction()
    fewer, upper = divmod(setup.redundancy, 1)
    for t, part in (fewer, 1 - upper), (fewer + 1, upper):
        below, largest = 0, Fraction()  # summed over the sets of t listeners
        for share, count in sorted(Counter(setup.reduce_shares).items()):
            largest += share * (comb(below + count, t) - comb(below, t))
            below += count
        load += part and part * (nodes - t) * largest / (t * comb(nodes, t))
    return hcmr.paper_outline(_levelled(setup))._replace(load=load)


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    return hcmr.paper_slots(values, _levelled(setup))


def _levelled(setup: Setup) -> Setup:
    shares = (setup.redundancy / setup.nodes,) * setup.nodes
    return setup._replace(shares=shares, strong=tuple(range(1, setup.nodes + 1)))
