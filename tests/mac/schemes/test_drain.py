"""The general scheduler on a model of a fading channel."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mac.ledger import Ledger, whole
from mac.schemes import SCHEME_NAMES
from mac.schemes.drain import drain
from mac.schemes.forecast import HighSnr
from mac.schemes.layout import Limits
from mac.schemes.validator import validate
from mac.slots import Value
from tests.mac.harness import Fading, placed, values_of


def scattered(values, seed):
    """Make a ledger of lost blocks, a few in each value."""
    draw, ledger = random.Random(seed), Ledger()
    for number in values:
        blocks = sorted(draw.sample(range(0, 20, 2), draw.randint(1, 5)))
        ledger.spans[number] = [(100 * block, 100 * block + 100) for block in blocks]
    return ledger


@given(st.sampled_from(SCHEME_NAMES), st.integers(0, 999), st.integers(0, 9), st.booleans())
def test_any_leftovers_with_any_holders_are_drained(name, seed, attempt, coherent):
    draw, values = random.Random(seed), {}
    for number in range(draw.randint(1, 25)):
        to, *holders = draw.sample(range(1, 8), draw.randint(2, 7))
        values[number] = Value(number, to, frozenset(holders), 2000)
    missing, link = scattered(values, seed), Fading(seed, snr=1e6, coherent=coherent)
    slots = placed(name).scheme.leftovers(missing.pieces(values), values, link, attempt)
    validate(slots, values, missing)
    if not coherent or name in ("mr", "uncoded", "cmr"):
        assert {len(stream.senders) for slot in slots for stream in slot.streams} == {1}


def test_lost_blocks_share_few_slots_that_grow_simpler():
    values = values_of(placed("hcmr"), lambda chunk: 2000)
    pieces, link = scattered(values, 0).pieces(values), Fading(0, snr=1000)
    passes = [placed("hcmr").scheme.leftovers(pieces, values, link, n) for n in (1, 3, 7)]
    assert len(passes[0]) < len(values) / 2
    assert [max(len(slot.listeners) for slot in slots) for slots in passes] == [4, 1, 1]
    assert [max(len(slot.senders) for slot in slots) for slots in passes[1:]] == [4, 1]


def test_without_coherence_most_of_the_gain_is_kept():
    values = values_of(placed("hcmr"), lambda chunk: 1200)
    link = HighSnr()
    link.coherent = False
    slots = drain(whole(values).pieces(values), values, link, Limits(7))
    assert 54 * 1200 / sum(slot.size for slot in slots) >= 3


def test_uncoded_sends_from_the_best_placed_holder():
    values, link = values_of(placed("uncoded"), lambda chunk: 10), Fading(1)
    slots = placed("uncoded").scheme.schedule(values, link)
    validate(slots, values)
    for (stream,) in (slot.streams for slot in slots):
        value = values[stream.pieces[0].value]
        assert stream.senders == (max(value.holders, key=lambda n: link.power[n, value.to]),)


@pytest.mark.parametrize("name", ["uncoded", "packed", "adaptive"])
def test_what_no_holder_can_reach_is_left_out(name):
    values, link = values_of(placed(name), lambda chunk: 5000), Fading(2)
    link.power.update({(sender, 5): 0 for sender in range(1, 8)})
    slots = placed(name).scheme.leftovers(whole(values).pieces(values), values, link, 1)
    validate(slots, {number: value for number, value in values.items() if value.to != 5})
