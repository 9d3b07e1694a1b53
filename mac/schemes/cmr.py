"""`cmr`: coded MapReduce on equal shares, which is the paper's scheme with no weak nodes."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from mac.schemes import Chunk, Outline, Setup, hcmr
from mac.schemes.forecast import Predictor
from mac.slots import Slot, Values

beamforms = False


def place(shares: Sequence[Fraction], setup: Setup) -> Iterator[Chunk]:
    return hcmr.place(shares, _levelled(setup))


def outline(setup: Setup) -> Outline:
    return hcmr.outline(_levelled(setup))


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    return hcmr.schedule(values, link, _levelled(setup))


def _levelled(setup: Setup) -> Setup:
    shares = (setup.redundancy / setup.nodes,) * setup.nodes
    return setup._replace(shares=shares, strong=tuple(range(1, setup.nodes + 1)))
