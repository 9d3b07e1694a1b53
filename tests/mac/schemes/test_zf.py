from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mac.ledger import whole
from mac.schemes.forecast import durations_s
from mac.schemes.validator import validate
from tests.mac.harness import Fading, any_speeds, placed, uneven, values_of


def check_nothing_held_is_used(slots):
    for slot in slots:
        for stream in slot.streams:
            (piece,) = stream.pieces
            assert sorted([piece.to, *stream.nulled]) == slot.listeners


@pytest.mark.parametrize(
    ("cluster", "gain"),
    [({}, 3), ({"k1": 2, "gamma1": "3/4", "k2": 3}, 2), ({"k2": 3, "gamma2": "1/3"}, 3)],
)
def test_it_serves_the_lesser_of_t_and_k_less_t(cluster, gain):
    placement = placed("zf", **cluster)
    check_nothing_held_is_used(placement.even_schedule.slots)
    assert placed("uncoded", **cluster).load / placement.load == Fraction(gain)


def test_chunks_with_many_holders_share_slots():
    placement = placed("zf", speeds=(1,) * 7, redundancy=5)
    check_nothing_held_is_used(placement.even_schedule.slots)
    assert placement.load == placement.even_schedule.length / 7 == Fraction(2, 7) / 3


@settings(max_examples=15)
@given(any_speeds(), st.integers(0, 99), st.sampled_from([300, 300_000]), st.booleans())
def test_neither_its_slots_nor_its_leftovers_use_what_listeners_hold(cluster, seed, size, coherent):
    placement, link = placed("zf", **cluster), Fading(seed, snr=1e7, coherent=coherent)
    values, scheme = values_of(placement, uneven(seed, size)), placement.scheme
    again = scheme.leftovers(whole(values).pieces(values), values, link, 1)
    for slots in scheme.schedule(values, link), again:
        validate(slots, values)
        check_nothing_held_is_used(slots)


def test_it_picks_its_slots_from_the_channel():
    placement, link = placed("zf"), Fading(0, snr=3)
    values = values_of(placement, lambda chunk: int(chunk.size * 1e6))
    blind = placement.scheme.schedule(values, Fading(1, snr=1e6))
    chosen = placement.scheme.schedule(values, link)
    assert sum(durations_s(chosen, link)) < 0.9 * sum(durations_s(blind, link))
