"""`packed`: any t listeners share a slot, so scheduling is McNaughton's wrap-around rule."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from itertools import accumulate, pairwise
from math import ceil, floor, lcm
from typing import NamedTuple

from mac.schemes import Chunk, Outline, Setup
from mac.schemes.forecast import Predictor
from mac.schemes.layout import Backlog, Demand, lay_out
from mac.schemes.work import charge
from mac.slots import Slot, Values

MANY_DEMANDS = 1000  # from here on, building the slots takes noticeable time
MANY_SLOTS = 100
LANE_S = 4e-6  # counted work, for each demand that is laid over lanes
SLOT_BYTES = 250  # of padding, which take about as long as a slot's overhead


class Part(NamedTuple):
    """A fraction of the input, and each node's share of it. The shares add up to an integer."""

    size: Fraction
    shares: tuple[Fraction, ...]


def place(shares: Sequence[Fraction]) -> Iterator[Chunk]:
    """Lay the shares end to end over lanes of length 1, and cut wherever any lane changes."""
    for part in whole_parts(shares):
        unit = lcm(*(share.denominator for share in part.shares))
        lengths = [int(share * unit) for share in part.shares]
        starts = [end % unit for end in accumulate(lengths, initial=0)]
        for cut, next_cut in pairwise([*sorted(set(starts)), unit]):
            holders = frozenset(
                node
                for node, (start, length) in enumerate(zip(starts, lengths, strict=False), 1)
                if (cut - start) % unit < length
            )
            yield Chunk(holders, part.size * Fraction(next_cut - cut, unit))


def outline(setup: Setup) -> Outline:
    parts, redundancy = whole_parts(setup.shares), setup.redundancy
    chunk_count = sum(len({end % 1 for end in accumulate(part.shares)}) for part in parts)
    lanes = min(ceil(redundancy), setup.width)
    piece_count = chunk_count * (setup.nodes - floor(redundancy)) * lanes
    grain = lanes * max(lanes - 1, 1)
    return Outline(setup.shares, load(parts, setup), chunk_count, piece_count, grain)


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    backlog = Backlog.of(values)
    sizes = dict(backlog.bytes)
    columns = list(wrap_around(sizes, setup.width))
    if link.slot_overhead_s and len(columns) > MANY_SLOTS:
        options = columns, _matched(sizes, setup.width)
        columns = min(options, key=lambda some: sum(SLOT_BYTES + length for _, length in some))
    return [
        slot
        for demands, length in columns
        for slot in backlog.serve(lay_out(demands), {d: min(length, sizes[d]) for d in demands})
    ]


def load(parts: Sequence[Part], setup: Setup) -> Fraction:
    """Each part meets its own one-shot bound."""
    loads = (size * setup._replace(shares=shares).one_shot_bound for size, shares in parts)
    return sum(loads, Fraction())


def parts_of(amounts: Iterable[tuple[int, Iterable[int], Fraction]], nodes: int) -> list[Part]:
    """Add up a placement from (holders of a chunk, some nodes, what each maps of such chunks)."""
    by_count: dict[int, list[Fraction]] = {}
    for count, mappers, size in amounts:
        mapped = by_count.setdefault(count, [Fraction()] * nodes)
        for node in mappers:
            mapped[node - 1] += size
    sizes = {count: sum(mapped, Fraction()) / count for count, mapped in by_count.items()}
    return [Part(size, tuple(part / size for part in by_count[n])) for n, size in sizes.items()]


def whole_parts(shares: Sequence[Fraction]) -> tuple[Part, ...]:
    """Split the input into a part with ⌊t⌋ holders and one with ⌈t⌉, for the least load.

    What a node lacks is divided between the two. Each part sets a limit on that: the length
    of its lanes, or more where the nodes could not otherwise lack all that they must.
    """
    nodes = len(shares)
    fewer, upper = divmod(sum(shares, Fraction()), 1)
    if not upper:
        return (Part(Fraction(1), tuple(shares)),)
    lower = 1 - upper
    lacks = [1 - share for share in shares]
    limits = []
    for size, holders in (lower, fewer), (upper, fewer + 1):
        total = size * (nodes - holders)
        limits.append(max(min(total / holders, size), _level(lacks, total)))
    lower_limit = min(lower, max(limits[0], max(lacks) - limits[1]))
    upper_limit = max(limits[1], max(lacks) - lower_limit)

    # Of the lower part, each node lacks the same proportion of the way from least to most.
    least = [max(lack - upper_limit, Fraction()) for lack in lacks]
    room = [min(lack, lower_limit) - low for lack, low in zip(lacks, least, strict=True)]
    way = (lower * (nodes - fewer) - sum(least)) / (sum(room) or 1)
    in_lower = [low + way * more for low, more in zip(least, room, strict=True)]
    in_upper = [lack - part for lack, part in zip(lacks, in_lower, strict=True)]
    return (
        Part(lower, tuple(1 - lack / lower for lack in in_lower)),
        Part(upper, tuple(1 - lack / upper for lack in in_upper)),
    )


def _level(amounts: Sequence[Fraction], total: Fraction) -> Fraction:
    """Find the least level at which the amounts, cut off there, still add up to the total."""
    below = accumulate(sorted(amounts), initial=Fraction())
    counts = range(len(amounts), 0, -1)
    return max((total - whole) / cut for whole, cut in zip(below, counts, strict=False))


def wrap_around(
    sizes: Mapping[Demand, int], max_listeners: int
) -> Iterator[tuple[Sequence[Demand], int]]:
    """Yield demands to serve together, and for how many bytes.

    Demands with h holders go over h lanes, apart from those with more or fewer.
    """
    charge(LANE_S * len(sizes))
    by_lanes: dict[int, dict[Demand, int]] = {}
    for demand in sizes:
        lanes = min(len(demand.holders), max_listeners)
        by_lanes.setdefault(lanes, {})[demand] = sizes[demand]
    for lanes, part in by_lanes.items():
        if len(part) > MANY_DEMANDS:
            full_slots, rest = _peel(part, lanes)
            peeled = sum(length for _, length in full_slots)
            if peeled + _lane_length(rest, lanes) == _lane_length(part, lanes):
                yield from full_slots
                part = rest
        yield from over_lanes(part, lanes)


def _matched(sizes: Mapping[Demand, int], max_listeners: int) -> list[tuple[Sequence[Demand], int]]:
    """Send whole demands of nearly equal size together, in t times fewer slots than lanes need."""
    groups: list[list[Demand]] = []
    unfilled: list[list[Demand]] = []
    for demand in sorted(sizes, key=lambda demand: (len(demand.holders), -sizes[demand])):
        fitting = (one for one in unfilled if all(demand.to != other.to for other in one))
        if (group := next(fitting, None)) is None:
            unfilled.append(group := [])
            groups.append(group)
        group.append(demand)
        if len(group) == min(len(group[0].holders), max_listeners):
            unfilled.remove(group)
    return [(group, max(map(sizes.__getitem__, group))) for group in groups]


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


def over_lanes(sizes: Mapping[Demand, int], lanes: int) -> Iterator[tuple[Sequence[Demand], int]]:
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
