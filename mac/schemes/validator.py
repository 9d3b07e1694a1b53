"""The rules that every schedule obeys, whichever scheme made it."""

from collections.abc import Iterable

from mac.ledger import Ledger, whole
from mac.slots import Slot, Stream, Values


class InvalidSchedule(ValueError):
    """A schedule that no link could carry, or that does not deliver each byte once."""


def validate(slots: Iterable[Slot], values: Values, missing: Ledger | None = None) -> None:
    """Check each slot, and that the slots deliver each missing byte exactly once.

    All bytes are missing unless a ledger is given, which is then used up.
    """
    missing = whole(values) if missing is None else missing
    for number, slot in enumerate(slots):
        fault = slot_fault(slot, values)
        if fault:
            raise InvalidSchedule(f"slot {number}: {fault}")
        for stream in slot.streams:
            for piece in stream.pieces:
                if missing.strike(piece) != piece.size:
                    raise InvalidSchedule(
                        f"slot {number}: bytes {piece.spans} of value {piece.value} "
                        "are sent twice or do not exist"
                    )
    if missing.spans:
        value, spans = next(iter(missing.spans.items()))
        raise InvalidSchedule(f"bytes {spans} of value {value} are never sent")


def slot_fault(slot: Slot, values: Values) -> str | None:
    """Name the first rule that a slot breaks."""
    if not slot.streams or not all(stream.pieces for stream in slot.streams):
        return "it is empty or has an empty stream"
    listeners = set(slot.listeners)
    if len(listeners) < len(slot.listeners):
        return "a listener wants more than one piece"
    if both := listeners.intersection(slot.senders):
        return f"node {min(both)} both sends and listens"
    faults = (_stream_fault(stream, listeners, values) for stream in slot.streams)
    return next(filter(None, faults), None)


def _stream_fault(stream: Stream, listeners: set[int], values: Values) -> str | None:
    senders, nulled = set(stream.senders), set(stream.nulled)
    if len(senders) <= len(nulled):
        return f"{len(nulled)} nulls need {len(nulled) + 1} senders, not {len(senders)}"
    if nulled - listeners.difference(piece.to for piece in stream.pieces):
        return "a null falls on a node that wants the stream or is not listening"
    for piece in stream.pieces:
        value = values[piece.value]
        if piece.to != value.to:
            return f"value {piece.value} is for node {value.to}, not {piece.to}"
        if not piece.spans or any(start >= stop for start, stop in piece.spans):
            return f"a piece of value {piece.value} is empty"
        if lacking := senders - value.holders:
            return f"sender {min(lacking)} does not hold value {piece.value}"
        if exposed := listeners - nulled - value.holders - {piece.to}:
            return f"listener {min(exposed)} hears value {piece.value} and cannot remove it"
    return None
