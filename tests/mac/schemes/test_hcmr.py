from fractions import Fraction
from itertools import product

import pytest

from mac.schemes.validator import validate
from tests.mac.harness import placed


def paper_notation(schedule, piece):
    """Write a piece as the paper does: B13,56 is node 2's value of chunk τ1 = 13, τ2 = 56."""
    digits = "".join(map(str, sorted(schedule.values[piece.value].holders)))
    return f"{'ABCDEFG'[piece.to - 1]}{digits[:2]},{digits[2:]}"


def test_example_has_18_chunks_36_and_9_slots_and_load_3_28():
    placement = placed("hcmr")
    schedule = placement.even_schedule
    assert [chunk.size for chunk in placement.chunks] == [Fraction(1, 18)] * 18
    senders = [[len(stream.senders) for stream in slot.streams] for slot in schedule.slots]
    assert senders == [[1, 1]] * 36 + [[2, 2, 2, 2]] * 9
    assert placement.load == schedule.length / 7 == Fraction(3, 28)


def test_example_starts_with_the_four_printed_pairs_of_xors():
    schedule = placed("hcmr").even_schedule
    printed = [
        {
            stream.senders: " + ".join(paper_notation(schedule, piece) for piece in stream.pieces)
            for stream in slot.streams
        }
        for slot in schedule.slots[:4]
    ]
    assert printed == [
        {(1,): "B13,56 + C12,56", (4,): "E23,46 + F23,45"},
        {(1,): "B13,57 + C12,57", (4,): "E23,47 + G23,45"},
        {(1,): "B13,67 + C12,67", (4,): "F23,47 + G23,46"},
        {(1,): "B13,46 + C12,46", (5,): "D23,56 + F23,45"},
    ]


def test_example_ends_with_the_nine_printed_broadcasts():
    schedule = placed("hcmr").even_schedule
    printed = [
        [(paper_notation(schedule, *s.pieces), s.senders, s.nulled) for s in slot.streams]
        for slot in schedule.slots[36:]
    ]
    patterns = [  # each category, its τ2, and the other node of its inverted channel matrix
        [("D", 67, 5), ("E", 67, 4), ("F", 45, 7), ("G", 45, 6)],
        [("D", 57, 6), ("E", 46, 7), ("F", 57, 4), ("G", 46, 5)],
        [("D", 56, 7), ("E", 47, 6), ("F", 47, 5), ("G", 56, 4)],
    ]
    assert printed == [
        [(f"{name}{a}{b},{tau2}", (a, b), (null,)) for name, tau2, null in pattern]
        for pattern in patterns
        for a, b in [(1, 2), (1, 3), (2, 3)]
    ]


@pytest.mark.parametrize("k1", range(1, 8))
def test_every_small_setting_is_valid_and_has_the_load_of_equation_4(k1):
    for t1, k2 in product(range(1, k1 + 1), range(7)):
        for t2 in range(t1 * k2 // k1 + 1):
            gamma1, gamma2 = Fraction(t1, k1), Fraction(t2, k2 or 1)
            placement = placed("hcmr", k1=k1, gamma1=str(gamma1), k2=k2, gamma2=str(gamma2))
            schedule = placement.even_schedule
            validate(schedule.slots, schedule.values)
            second = k2 * (1 - gamma2 / gamma1) / min(k2, t1 + t2) if k2 else 0
            assert schedule.length == (1 - gamma1) / gamma1 + second, (k1, t1, k2, t2)
            assert schedule.length == placement.load * (k1 + k2)
            assert len(schedule.slots) == placement.slot_count


def test_cmr_sends_one_xor_at_a_time():
    schedule = placed("cmr").even_schedule
    assert {(len(slot.senders), len(slot.listeners)) for slot in schedule.slots} == {(1, 4)}
    assert schedule.length / 7 == Fraction(7 - 4, 7 * 4)
