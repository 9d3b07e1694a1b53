"""The scheme seam. A scheme is a module or an object with some of these names:

- `place(shares)` yields each chunk's holders and its share of the input. Default: `packed`'s.
- `schedule(values, link)` gives the slots. Default: the general scheduler.
- `plan_ahead(values, link)` is given expected sizes, and returns a `schedule` to use once it is
  ready. It may be slow, since it runs during the map. Default: none.
- `opening(values, link)` gives a few slots to send before `schedule` is called. Default: none.
- `outline(setup)` gives an `Outline`, or None. Default: worked out from the others.
- `beamforms`, `codes` and `adapts`, as `mac.schemes.scheme.Scheme` explains them.

The first four are also given the `Setup` if they have a parameter named `setup`.
"""

from fractions import Fraction
from typing import NamedTuple

from phy.plugins import Seam

SCHEME_NAMES = ("mr", "uncoded", "zf", "cmr", "hcmr", "packed", "nullfree", "adaptive")
SCHEMES = Seam(
    "scheme", {name: f"mac.schemes.{name}" for name in SCHEME_NAMES}, needs=("place", "schedule")
)


class Setup(NamedTuple):
    """What a scheme is asked to serve. Node n is at index n - 1."""

    shares: tuple[Fraction, ...]  # γ: the fraction of the input that each node should map
    reduce_shares: tuple[Fraction, ...]  # w: the fraction of the keys that each node reduces
    strong: tuple[int, ...] | None = None  # the paper's first group; None if two will not do
    max_listeners: int | None = None
    antennas: tuple[int, ...] = ()  # where the settings give them

    @property
    def nodes(self) -> int:
        return len(self.shares)

    @property
    def redundancy(self) -> Fraction:
        return sum(self.shares, Fraction())

    @property
    def width(self) -> int:
        """The most listeners that a slot may have."""
        return self.max_listeners or self.nodes

    @property
    def even(self) -> bool:
        """Whether all nodes reduce equally much, as in the paper."""
        return len(set(self.reduce_shares)) == 1

    @property
    def one_shot_bound(self) -> Fraction:
        """max(Σ w(1-γ)/t, max w(1-γ)): a slot serves t listeners at most, with one piece each."""
        lacks = [w * (1 - share) for w, share in zip(self.reduce_shares, self.shares, strict=True)]
        lanes = min(self.redundancy, Fraction(self.width))
        return max([sum(lacks, Fraction()) / lanes, *lacks])


class Chunk(NamedTuple):
    holders: frozenset[int]
    size: Fraction  # of the input


class Outline(NamedTuple):
    """A scheme's figures for even values, found without listing its chunks or slots."""

    shares: tuple[Fraction, ...]  # what each node does map
    load: Fraction
    chunk_count: int
    piece_count: int  # at most, with one function a node
    grain: int = 1  # values whose sizes are multiples of this are cut with no rounding
    sub_phase_slots: tuple[int, int] | None = None
