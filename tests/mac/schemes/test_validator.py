import pytest

from mac.schemes.validator import InvalidSchedule, slot_fault, validate
from mac.slots import Piece, Slot, Stream, Value

VALUES = {0: Value(0, 3, frozenset({1, 2, 4}), 10), 1: Value(1, 4, frozenset({1, 2}), 10)}
FOR_3, FOR_4 = Piece(0, 3, ((0, 10),)), Piece(1, 4, ((0, 10),))
KNOWN, NULLED = Stream((1,), (FOR_3,)), Stream((1, 2), (FOR_4,), (3,))


def test_a_known_stream_beside_a_nulled_one_is_valid():
    assert validate([Slot((KNOWN, NULLED))], VALUES) is None


@pytest.mark.parametrize(
    ("slots", "message"),
    [
        ([[KNOWN, Stream((1, 2), (FOR_4,))]], "listener 3 hears value 1"),
        ([[Stream((1,), (FOR_3, FOR_4))]], "listener 3 hears value 1"),
        ([[KNOWN, Stream((1,), (FOR_4,), (3,))]], "1 nulls need 2 senders"),
        ([[Stream((4,), (FOR_3,)), NULLED]], "node 4 both sends and listens"),
        ([[Stream((5,), (FOR_3,))]], "sender 5 does not hold"),
        ([[KNOWN, KNOWN]], "more than one piece"),
        ([[NULLED]], "is not listening"),
        ([[Stream((1,), (Piece(0, 4, ((0, 10),)),))]], "is for node 3"),
        ([[Stream((1,), (Piece(0, 3, ((4, 4),)),))]], "is empty"),
        ([[Stream((1,), (Piece(0, 3, ((0, 11),)),))]], "do not exist"),
        ([[KNOWN, NULLED], [KNOWN]], "slot 1: .* sent twice"),
        ([[KNOWN]], "value 1 are never sent"),
        ([[]], "is empty"),
    ],
)
def test_each_rule_is_enforced(slots, message):
    with pytest.raises(InvalidSchedule, match=message):
        validate([Slot(tuple(streams)) for streams in slots], VALUES)


@pytest.mark.parametrize(
    ("antennas", "works"),
    [((2, 1, 1, 1), True), ((1, 1, 2, 1), True), ((1, 2, 1, 2), False)],
    ids=["the sender nulls", "the listener rejects", "neither can"],
)
def test_a_spare_antenna_stands_in_for_a_sender(antennas, works):
    slot = Slot((KNOWN, Stream((1,), (FOR_4,), (3,))))
    assert (slot_fault(slot, VALUES, antennas) is None) == works
