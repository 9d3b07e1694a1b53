"""A placement's schedule in the paper's model: even values, one rate and exact fractions."""

from fractions import Fraction
from functools import cache
from math import ceil, lcm
from typing import Any, NamedTuple

from hcmr_app.planning.placement import Placement
from mac.schemes.forecast import HighSnr
from mac.schemes.passes import scheme_slots
from mac.slots import Slot, Value


class Schedule(NamedTuple):
    values: dict[int, Value]
    slots: list[Slot]
    unit: int  # the bytes in one node's whole reduce input, chosen so that every cut is exact

    @property
    def length(self) -> Fraction:
        """K times the load."""
        return Fraction(sum(slot.size for slot in self.slots), self.unit)

    def describe(self) -> list[dict[str, Any]]:
        """List the slots as `hcmr plan --json --slots` prints them."""
        fraction = cache(lambda size: str(Fraction(size, self.unit)))
        return [
            {
                "length": fraction(slot.size),
                "streams": [
                    {
                        "senders": stream.senders,
                        "pieces": [
                            {
                                "to": piece.to,
                                "chunk": self.values[piece.value].chunk,
                                "size": fraction(piece.size),
                            }
                            for piece in stream.pieces
                        ],
                        "nulled": stream.nulled,
                    }
                    for stream in slot.streams
                ],
            }
            for slot in self.slots
        ]


def even_schedule(placement: Placement) -> Schedule:
    """Build the schedule for Q = K. `adaptive` has no channel to go by, so it is `packed`."""
    placement.check_size()
    scheme = placement.scheme
    if scheme.name == "adaptive":
        scheme = scheme._replace(name="packed")
    lanes = ceil(placement.redundancy)
    cuts = [lanes, max(lanes - 1, 1), scheme.max_listeners or 1]
    cuts += [setting.sub_packets * setting.broadcast_parts for setting in placement.settings]
    unit = lcm(*{chunk.size.denominator for chunk in placement.chunks}) * lcm(*cuts)

    values: dict[int, Value] = {}
    for index, (holders, fraction) in enumerate(placement.chunks):
        size = int(fraction * unit)
        for to in range(1, placement.nodes + 1):
            if to not in holders:
                values[len(values)] = Value(index, to, holders, size)
    return Schedule(values, scheme_slots(scheme, values, HighSnr()), unit)
