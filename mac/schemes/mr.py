"""`mr`: plain MapReduce. Each node maps one of K equal chunks, and each value goes on its own."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from mac.schemes import Chunk, Outline, Setup, uncoded

beamforms = codes = False
plan_ahead = uncoded.plan_ahead


def place(shares: Sequence[Fraction]) -> Iterator[Chunk]:
    for node in range(1, len(shares) + 1):
        yield Chunk(frozenset({node}), Fraction(1, len(shares)))


def outline(setup: Setup) -> Outline:
    return uncoded.outline(setup._replace(shares=(Fraction(1, setup.nodes),) * setup.nodes))
