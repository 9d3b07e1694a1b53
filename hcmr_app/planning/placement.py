"""A scheme on a cluster: its chunks, its load, and its schedule in the paper's model."""

from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from math import ceil, lcm
from typing import Any, NamedTuple

from hcmr_app.planning.cluster import Cluster
from mac.schemes import Chunk, Outline, Setup
from mac.schemes.forecast import HighSnr
from mac.schemes.scheme import Scheme
from mac.slots import Slot, Value
from phy.errors import BadInput

MAX_PIECES = 2_000_000  # in a schedule
COMMON_GRAIN = 2520  # for a scheme that states none: it divides by all numbers up to 10


class Schedule(NamedTuple):
    """Slots for one function a node, even values and one rate."""

    values: dict[int, Value]
    slots: list[Slot]
    unit: int  # the bytes in one node's whole reduce input, chosen so that every cut is exact

    @property
    def length(self) -> Fraction:
        """K times the load."""
        return Fraction(sum(slot.size for slot in self.slots), self.unit)


class Placement:
    """Where the scheme has an outline, only chunks and slots take time that grows with them."""

    def __init__(self, scheme: Scheme) -> None:
        self.scheme = scheme
        self.nodes = scheme.setup.nodes
        self.outline = scheme.outline() or self._counted()
        self.shares, self.load, self.chunk_count = self.outline[:3]
        self.redundancy = sum(self.shares, Fraction())

    @property
    def chunks(self) -> tuple[Chunk, ...]:
        return self.scheme.chunks

    @cached_property
    def even_schedule(self) -> Schedule:
        self.check_size()
        return self._schedule(self.outline.grain)

    @property
    def slot_count(self) -> int:
        return sum(self.outline.sub_phase_slots or [len(self.even_schedule.slots)])

    def check_size(self, functions: int | None = None) -> None:
        """Refuse a schedule that is too large to build."""
        self._refuse_large(self.chunk_count, self.outline.piece_count, functions)

    def _refuse_large(self, chunks: int, pieces_each: int, functions: int | None = None) -> None:
        pieces = pieces_each * ceil((functions or self.nodes) / self.nodes)
        if pieces > MAX_PIECES:
            cure = (
                "Use --scheme packed, which needs only about one chunk a node."
                if chunks > 2 * self.nodes and pieces_each > MAX_PIECES
                else "Use fewer functions, nodes or distinct speeds, or less redundancy."
            )
            raise BadInput(
                f"{self.scheme.name} would need {count(chunks)} chunks and "
                f"{count(pieces)} pieces here; the limit is {MAX_PIECES:,} pieces. {cure}"
            )

    def _counted(self) -> Outline:
        chunks = self.chunks
        self._refuse_large(len(chunks), sum(self.nodes - len(chunk.holders) for chunk in chunks))
        shares = tuple(
            sum((size for holders, size in chunks if node in holders), Fraction())
            for node in range(1, self.nodes + 1)
        )
        self.even_schedule = schedule = self._schedule(COMMON_GRAIN)
        pieces = sum(len(slot.listeners) for slot in schedule.slots)
        return Outline(shares, schedule.length / self.nodes, len(chunks), pieces)

    def _schedule(self, grain: int) -> Schedule:
        unit = lcm(*{chunk.size.denominator for chunk in self.chunks}) * grain
        values: dict[int, Value] = {}
        for index, (holders, fraction) in enumerate(self.chunks):
            size = int(fraction * unit)
            for to in range(1, self.nodes + 1):
                if to not in holders:
                    values[index * self.nodes + to - 1] = Value(index, to, holders, size)
        return Schedule(values, self.scheme.schedule(values, HighSnr()), unit)


def count(number: int) -> str:
    return f"{number:,}" if number < 10**9 else f"{Decimal(number):.1e}"


def place(
    scheme: Any, cluster: Cluster, functions: int | None = None, max_listeners: int | None = None
) -> Placement:
    """Place a job that is to be run with so many reduce functions."""
    placement = outline(scheme, cluster, max_listeners)
    placement.check_size(functions)
    return placement


def outline(scheme: Any, cluster: Cluster, max_listeners: int | None = None) -> Placement:
    """Place a job of any size, even one whose chunks are too many to list."""
    return Placement(Scheme(scheme, Setup(cluster.shares, cluster.strong, max_listeners)))
