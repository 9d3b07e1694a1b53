"""Slots before their bytes are chosen: who can be served together, and by which senders."""

from collections import Counter, deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from mac.ledger import whole
from mac.schemes.work import charge
from mac.slots import Piece, Slot, SlotShape, Stream, StreamShape, Values

QUEUE_S = 1.5e-6  # counted work, for each piece that is queued,
LAY_OUT_S = 1.5e-6  # for each demand of a layout,
CUT_S = 4e-6  # and for each piece of a slot


class Demand(NamedTuple):
    """Bytes with the same receiver and holders. A schedule need not tell them apart."""

    to: int
    holders: frozenset[int]


class Beam(NamedTuple):
    """A stream that carries the XOR of some demands."""

    senders: tuple[int, ...]
    demands: tuple[Demand, ...]
    nulled: tuple[int, ...]


class Limits(NamedTuple):
    """What a scheme allows in a slot."""

    listeners: int
    beamforms: bool = True  # a stream may have several senders
    codes: bool = True  # listeners may use what they hold
    precoding_price: float = 1.0  # by which such streams must be quicker, to be chosen
    spends_antennas: bool = False  # on more listeners, and on doing without joint senders


class Plan(NamedTuple):
    """Slots that take no account of the channel: demands to serve together, and for how long."""

    columns: Sequence[tuple[Sequence[Demand], int]]
    beamforms: bool = True  # or else each stream has one sender


type Layout = tuple[Beam, ...]
type Mix = list[tuple[Layout, Mapping[Demand, int]]]  # each layout's weights for its demands
type PickSender = Callable[[int, Iterable[int]], int]  # from a receiver and its possible senders


def can_null(demands: Sequence[Demand]) -> bool:
    """Whether zero-forcing can serve these demands, of different receivers, in one slot.

    With holders N and listeners T, a stream has |N - T| senders for |T - N| - 1 nulls.
    That is enough exactly when |N| >= |T|.
    """
    return all(len(demand.holders) >= len(demands) for demand in demands)


def can_null_all(demands: Sequence[Demand]) -> bool:
    """Whether each stream has senders enough to null every other listener."""
    listeners = {demand.to for demand in demands}
    return all(len(demand.holders - listeners) >= len(demands) for demand in demands)


def needs_no_nulls(demands: Sequence[Demand]) -> bool:
    """Whether every listener holds what the others want, with a holder left over to send it."""
    return can_null(demands) and all(
        other.to in demand.holders for demand in demands for other in demands if other is not demand
    )


def first_sender(to: int, senders: Iterable[int]) -> int:
    return min(senders)


def lay_out(
    demands: Sequence[Demand], pick_sender: PickSender | None = None, codes: bool = True
) -> Layout:
    """Serve demands at once, each from all its holders that are not listening.

    `pick_sender` keeps one of them, so any nulls must come from spare antennas.
    Demands that come from the same lone sender, and need no null, share an XOR.
    Without `codes`, even the listeners that hold a stream are nulled.
    """
    charge(LAY_OUT_S * len(demands))
    listeners = frozenset(demand.to for demand in demands)
    beams = []
    xors: dict[int, list[Demand]] = {}
    for demand in demands:
        to, holders = demand
        senders = sorted(holders - listeners)
        senders = [pick_sender(to, senders)] if pick_sender else senders
        nulled = sorted(listeners - holders if codes else listeners)
        nulled.remove(to)
        if nulled or len(senders) > 1:
            beams.append(Beam(tuple(senders), (demand,), tuple(nulled)))
        else:
            xors.setdefault(senders[0], []).append(demand)
    return (*beams, *(Beam((sender,), tuple(mixed), ()) for sender, mixed in xors.items()))


def shape_of(layout: Layout) -> SlotShape:
    return tuple(
        StreamShape(beam.senders, tuple(demand.to for demand in beam.demands), beam.nulled)
        for beam in layout
    )


class Backlog:
    """Pieces that wait for a slot, queued by demand."""

    def __init__(self, pieces: Iterable[Piece], values: Values) -> None:
        self.bytes: dict[Demand, int] = {}  # only demands with something left
        self._queues: dict[Demand, deque[tuple[Piece, int]]] = {}  # pieces with their sizes
        self._taken: dict[Demand, int] = {}  # bytes gone from the first piece
        for piece in pieces:
            demand = Demand(piece.to, values[piece.value].holders)
            size = piece.size
            self._queues.setdefault(demand, deque()).append((piece, size))
            self.bytes[demand] = self.bytes.get(demand, 0) + size
            self._taken[demand] = 0
        charge(QUEUE_S * sum(map(len, self._queues.values())))

    @classmethod
    def of(cls, values: Values) -> Backlog:
        return cls(whole(values).pieces(values), values)

    def next_size(self, demand: Demand) -> int:
        """Count the bytes that a demand can put in one slot, which takes from one value."""
        return self._queues[demand][0][1] - self._taken[demand]

    def pieces(self) -> list[Piece]:
        """List what is left."""
        return [
            piece.cut(self._taken[demand] * (not place), size)
            for demand, queue in self._queues.items()
            for place, (piece, size) in enumerate(queue)
        ]

    def share_out(self, mix: Mix) -> list[Slot]:
        """Serve all of each demand, shared among the layouts in proportion to its weights."""
        weight_left: Counter[Demand] = Counter()
        for _, weights in mix:
            weight_left.update(weights)
        slots = []
        for layout, weights in mix:
            amounts = {d: self.bytes.get(d, 0) * w // weight_left[d] for d, w in weights.items()}
            weight_left.subtract(weights)
            slots += self.serve(layout, amounts)
        return slots

    def serve(self, layout: Layout, amounts: Mapping[Demand, int]) -> list[Slot]:
        """Take so many bytes of each demand, with a new slot wherever a value ends."""
        slots = []
        left = {demand: amount for demand, amount in amounts.items() if amount}
        while left:
            part, total = 1, 1  # all streams advance by this fraction of what they have left
            for demand, amount in left.items():
                size = self.next_size(demand)
                if size * total < part * amount:
                    part, total = size, amount
            pieces = {
                demand: self._take(demand, -(-amount * part // total))
                for demand, amount in left.items()
            }
            slots.append(_fill(layout, pieces))
            charge(CUT_S * len(pieces))
            if part == total:
                break
            left = {
                demand: rest
                for demand, amount in left.items()
                if (rest := amount - pieces[demand].size)
            }
        return slots

    def _take(self, demand: Demand, size: int) -> Piece:
        piece, piece_size = self._queues[demand][0]
        start = self._taken[demand]
        self._taken[demand] = (start + size) % piece_size
        if start + size == piece_size:
            self._queues[demand].popleft()
        self.bytes[demand] -= size
        if not self.bytes[demand]:
            del self.bytes[demand]
        return piece if size == piece_size else piece.cut(start, start + size)


def _fill(layout: Layout, pieces: Mapping[Demand, Piece]) -> Slot:
    absent = {demand.to for beam in layout for demand in beam.demands if demand not in pieces}
    streams = []
    for senders, demands, nulled in layout:
        if absent:
            demands = tuple(demand for demand in demands if demand in pieces)
            nulled = tuple(node for node in nulled if node not in absent)
        if demands:
            streams.append(Stream(senders, tuple([pieces[demand] for demand in demands]), nulled))
    return Slot(tuple(streams))
