import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mac.schemes.forecast import HighSnr
from mac.schemes.validator import validate
from tests.mac.harness import Fading, any_speeds, placed, uneven, values_of


@given(any_speeds(max_denominator=1))
def test_packed_meets_the_one_shot_bound_with_at_most_k_chunks(cluster):
    placement = placed("packed", **cluster)
    k, t = placement.nodes, int(cluster["redundancy"])
    schedule = placement.even_schedule
    validate(schedule.slots, schedule.values)
    assert schedule.length == max((k - placement.redundancy) / t, 1 - min(placement.shares))
    assert len(placement.chunks) <= k
    assert {len(chunk.holders) for chunk in placement.chunks} == {t}


@pytest.mark.parametrize(("redundancy", "most_slots"), [(4, 900), (7, 800), (40, 1400)])
def test_many_nodes_meet_the_bound_in_few_slots(redundancy, most_slots):
    placement = placed("packed", speeds=tuple(range(40, 100)), redundancy=redundancy)
    schedule = placement.even_schedule
    validate(schedule.slots, schedule.values)
    assert schedule.length == max((60 - placement.redundancy) / redundancy, 1 - placement.shares[0])
    assert len(schedule.slots) < most_slots


@given(any_speeds(max_denominator=1), st.integers(0, 99), st.integers(0, 12))
def test_uneven_values_need_no_padding(cluster, seed, extra_functions):
    placement = placed("packed", **cluster)
    values = values_of(placement, uneven(seed), placement.nodes + extra_functions)
    slots = placement.scheme.schedule(values, HighSnr())
    validate(slots, values)
    lacking = Counter()
    for value in values.values():
        lacking[value.to] += value.size
    least = max([-(-lacking.total() // int(cluster["redundancy"])), *lacking.values()])
    assert sum(slot.size for slot in slots) == least
    assert all(p.size == slot.size for slot in slots for s in slot.streams for p in s.pieces)


def test_many_uneven_values_go_whole_where_slots_cost_time():
    placement, draw = placed("packed", speeds=(1,) * 32, redundancy=4), random.Random(0)
    values = values_of(placement, lambda chunk: round(draw.gauss(5000, 500)))
    exact = placement.scheme.ideal_schedule(values)
    few = placement.scheme.schedule(values, Fading(0))
    validate(few, values)
    assert len(few) < len(exact) / 3
    assert sum(slot.size for slot in few) < 1.03 * sum(slot.size for slot in exact)
