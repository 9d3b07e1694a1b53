"""`packed`: any t listeners share a slot, so scheduling is McNaughton's wrap-around rule."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from mac.schemes.layout import Backlog, Demand, lay_out
from mac.slots import Piece, Slot, Values

MANY_DEMANDS = 1000  # from here on, building the slots takes noticeable time


def packed_slots(
    pieces: Iterable[Piece], values: Values, max_listeners: int | None = None
) -> list[Slot]:
    backlog = Backlog(pieces, values)
    return [
        slot
        for demands, length in wrap_around(dict(backlog.bytes), max_listeners)
        for slot in backlog.serve(lay_out(demands), dict.fromkeys(demands, length))
    ]


def wrap_around(
    sizes: Mapping[Demand, int], max_listeners: int | None
) -> Iterator[tuple[Sequence[Demand], int]]:
    """Yield demands to serve together, and for how many bytes.

    Demands with h holders go over h lanes, apart from those with more or fewer.
    """
    by_lanes: dict[int, dict[Demand, int]] = {}
    for demand in sizes:
        lanes = min(len(demand.holders), max_listeners or len(demand.holders))
        by_lanes.setdefault(lanes, {})[demand] = sizes[demand]
    for lanes, part in by_lanes.items():
        if len(part) > MANY_DEMANDS:
            full_slots, rest = _peel(part, lanes)
            peeled = sum(length for _, length in full_slots)
            if peeled + _lane_length(rest, lanes) == _lane_length(part, lanes):
                yield from full_slots
                part = rest
        yield from _over_lanes(part, lanes)


def _peel(
    sizes: Mapping[Demand, int], lanes: int
) -> tuple[list[tuple[Sequence[Demand], int]], dict[Demand, int]]:
    """Fill slots with equal demands on one chunk, and spread the rest evenly over receivers.

    Wrapping around can take a slot for each demand. These slots each finish a demand a lane.
    """
    alike: dict[tuple[int, frozenset[int]], list[Demand]] = {}
    for demand, size in sizes.items():
        alike.setdefault((size, demand.holders), []).append(demand)
    full_slots: list[tuple[Sequence[Demand], int]] = []
    rest: dict[Demand, int] = {}
    lacking: Counter[int] = Counter()
    for (size, _), demands in alike.items():
        demands.sort(key=lambda demand: lacking[demand.to])
        spare = len(demands) % lanes
        full_slots += ((demands[at : at + lanes], size) for at in range(spare, len(demands), lanes))
        for demand in demands[:spare]:
            rest[demand] = size
            lacking[demand.to] += size
    return full_slots, rest


def _lane_length(sizes: Mapping[Demand, int], lanes: int) -> int:
    lacking: Counter[int] = Counter()
    for demand, size in sizes.items():
        lacking[demand.to] += size
    return max([-(-lacking.total() // lanes), *lacking.values()])


def _over_lanes(sizes: Mapping[Demand, int], lanes: int) -> Iterator[tuple[Sequence[Demand], int]]:
    """Lay demands end to end, a receiver at a time, and cut wherever any lane changes.

    No receiver lacks more than a lane's length, so none is ever in two lanes at once.
    """
    length = _lane_length(sizes, lanes)
    if not length:
        return
    changes: dict[int, dict[int, Demand | None]] = {0: {}, length: {}}  # by position, then lane
    end = 0
    for demand, size in sorted(sizes.items(), key=lambda item: item[0].to):
        lane, position = divmod(end, length)
        changes.setdefault(position, {})[lane] = demand
        if position + size > length:
            changes[0][lane + 1] = demand
        end += size
    lane, position = divmod(end, length)
    changes.setdefault(position, {})[lane] = None

    current: dict[int, Demand | None] = {}
    for start, stop in pairwise(sorted(changes)):
        current.update(changes[start])
        yield [demand for demand in current.values() if demand], stop - start
