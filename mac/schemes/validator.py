"""The rules that every placement and schedule obeys, whichever scheme made it."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from operator import index
from reprlib import repr as brief
from typing import Any

from mac.ledger import Ledger, whole
from mac.schemes import Chunk
from mac.slots import Piece, Slot, Stream, Values

MAX_DENOMINATOR = 10**6  # so that the float 1/3 means a third


class InvalidSchedule(ValueError):
    """A schedule that no link could carry, or that does not deliver each byte once."""


def checked_chunks(placed: Iterable[Any], nodes: int) -> tuple[Chunk, ...]:
    """Turn what `place` yielded into chunks, without the empty ones."""
    chunks = []
    for number, item in enumerate(placed):
        try:
            holders, size = frozenset(map(index, item[0])), Fraction(*item[1:])
        except TypeError, ValueError, LookupError, OverflowError:
            raise InvalidSchedule(f"{brief(item)} is not like ({{1, 2}}, Fraction(1, 3))") from None
        if size < 0 or (size and not (holders and 1 <= min(holders) <= max(holders) <= nodes)):
            raise InvalidSchedule(
                f"chunk {number} has the size {size} and the holders {sorted(holders)}, but needs "
                f"a size above 0 and holders from 1 to {nodes}"
            )
        exact = size.limit_denominator(MAX_DENOMINATOR) if isinstance(item[-1], float) else size
        chunks += [Chunk(holders, exact)] if exact else []
    if (total := sum(chunk.size for chunk in chunks)) != 1:
        raise InvalidSchedule(f"its chunks add up to {total} of the input, not to 1")
    return tuple(chunks)


def checked_slots(
    scheduled: Iterable[Any], values: Values, complete: bool, antennas: Sequence[int]
) -> list[Slot]:
    """Validate what `schedule` gave, in plain types and without pieces that have no bytes."""
    slots = []
    for number, slot in enumerate(scheduled):
        try:
            slots.append(Slot(tuple(map(_plain, slot.streams))).cut(0, slot.size))
        except (TypeError, ValueError, AttributeError) as error:
            raise InvalidSchedule(
                f"slot {number} is no Slot of Streams of Pieces with whole numbers ({error})"
            ) from None
    slots = [slot for slot in slots if slot.streams]
    validate(slots, values, complete=complete, antennas=antennas)
    return slots


def _plain(stream: Stream) -> Stream:
    pieces = tuple(
        Piece(index(p.value), index(p.to), tuple((index(a), index(b)) for a, b in p.spans))
        for p in stream.pieces
    )
    senders, nulled = (sorted({*map(index, nodes)}) for nodes in (stream.senders, stream.nulled))
    return Stream(tuple(senders), pieces, tuple(nulled))


def validate(
    slots: Iterable[Slot],
    values: Values,
    missing: Ledger | None = None,
    complete: bool = True,
    antennas: Sequence[int] = (),
) -> None:
    """Check each slot, and that the slots deliver each missing byte exactly once.

    All bytes are missing unless a ledger is given, which is then used up. Slots that need not be
    `complete` may leave bytes out. Nodes have one antenna, unless each [node - 1]'s are given.
    """
    missing = whole(values) if missing is None else missing
    for number, slot in enumerate(slots):
        fault = slot_fault(slot, values, antennas)
        if fault:
            raise InvalidSchedule(f"slot {number}: {fault}")
        for stream in slot.streams:
            for piece in stream.pieces:
                if missing.strike(piece) != piece.size:
                    raise InvalidSchedule(
                        f"slot {number}: bytes {piece.spans} of value {piece.value} "
                        "are sent twice or do not exist"
                    )
    if complete and missing.spans:
        value, spans = next(iter(missing.spans.items()))
        raise InvalidSchedule(f"bytes {spans} of value {value} are never sent")


def slot_fault(slot: Slot, values: Values, antennas: Sequence[int] = ()) -> str | None:
    """Name the first rule that a slot breaks."""
    if not slot.streams or not all(stream.pieces for stream in slot.streams):
        return "it is empty or has an empty stream"
    listeners = set(slot.listeners)
    if len(listeners) < len(slot.listeners):
        return "a listener wants more than one piece"
    if both := listeners.intersection(slot.senders):
        return f"node {min(both)} both sends and listens"
    faults = (_stream_fault(stream, listeners, values) for stream in slot.streams)
    return next(filter(None, faults), None) or _null_fault(slot, antennas)


def _null_fault(slot: Slot, antennas: Sequence[int]) -> str | None:
    """A listener with an antenna for each stream that it does not know needs no null."""
    count = dict(enumerate(antennas, 1))
    unknown = [node for stream in slot.streams for node in stream.nulled]
    for stream in slot.streams:
        nulls = sum(unknown.count(node) >= count.get(node, 1) for node in stream.nulled)
        if nulls >= (ports := sum(count.get(node, 1) for node in stream.senders)):
            return f"{nulls} nulls need {nulls + 1} senders or antennas, not {ports}"
    return None


def _stream_fault(stream: Stream, listeners: set[int], values: Values) -> str | None:
    senders, nulled = set(stream.senders), set(stream.nulled)
    if not senders:
        return "a stream has no sender"
    if nulled - listeners.difference(piece.to for piece in stream.pieces):
        return "a null falls on a node that wants the stream or is not listening"
    for piece in stream.pieces:
        if not (value := values.get(piece.value)):
            return f"there is no value {piece.value}"
        if piece.to != value.to:
            return f"value {piece.value} is for node {value.to}, not {piece.to}"
        if not piece.spans or any(start >= stop for start, stop in piece.spans):
            return f"a piece of value {piece.value} is empty"
        if lacking := senders - value.holders:
            return f"sender {min(lacking)} does not hold value {piece.value}"
        if exposed := listeners - nulled - value.holders - {piece.to}:
            return f"listener {min(exposed)} hears value {piece.value} and cannot remove it"
    return None
