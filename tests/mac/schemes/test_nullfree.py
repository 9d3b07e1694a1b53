from fractions import Fraction
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog

from mac.schemes.validator import validate
from phy.errors import BadInput
from tests.mac.harness import Fading, any_speeds, placed, uneven, values_of


def check_null_free(slots, values):
    validate(slots, values)
    assert all(len(s.senders) == 1 and not s.nulled for slot in slots for s in slot.streams)


def least_load(shares):
    """Solve the programme as written: every set of holders, every slot, and no symmetry."""
    nodes = range(len(shares))
    sets = [frozenset(one) for count in nodes for one in combinations(nodes, count + 1)]
    pieces = [(n, k, t) for n in sets for t in sets for k in t - n if t - {k} < n]

    def row(chunk=lambda n: 0, slot=lambda t: 0, piece=lambda n, k, t: 0):
        return [*map(chunk, sets), *map(slot, sets), *(piece(*one) for one in pieces)]

    mapped = [row(lambda n: 1), *(row(lambda n, k=k: k in n) for k in nodes)]
    limits = [
        row(
            lambda n, m=m: (n == m) / len(nodes), piece=lambda n, k, t, key=(m, j): -((n, k) == key)
        )
        if j not in m
        else row(slot=lambda t, m=m: -(t == m), piece=lambda n, k, t, key=(m, j): (t, k) == key)
        for m in sets
        for j in nodes
    ]
    totals = [1, *map(float, shares)]
    return linprog(row(slot=lambda t: 1), limits, np.zeros(len(limits)), mapped, totals).fun


@pytest.mark.parametrize(
    ("cluster", "optimum", "slack", "most_chunks"),
    [
        ({}, "3/28", 0, 23),
        ({"k1": 2, "gamma1": "3/4", "k2": 3}, "2/15", 0, 7),
        ({"k2": 3, "gamma2": "1/3"}, "7/36", 0, 13),
        ({"k1": 4, "gamma1": "3/4", "gamma2": "1/4"}, "29/144", 0.01, 27),
        ({"speeds": "5,4,4,3,2,1", "redundancy": 3}, "167/684", 0, 13),
        ({"speeds": (1,) * 16, "redundancy": 4}, "3/16", 0, 256),
    ],
)
def test_known_optima_are_reached_with_few_chunks(cluster, optimum, slack, most_chunks):
    placement = placed("nullfree", **cluster)
    schedule = placement.even_schedule
    check_null_free(schedule.slots, schedule.values)
    assert schedule.length == placement.load * placement.nodes
    assert 0 <= placement.load / Fraction(optimum) - 1 <= slack
    assert len(placement.chunks) <= most_chunks


@settings(max_examples=12)
@given(any_speeds(most_nodes=5))
def test_any_speeds_come_within_3_percent_of_the_whole_programme(cluster):
    placement = placed("nullfree", **cluster)
    assert placement.shares == placed("packed", **cluster).shares
    least = least_load(placement.shares)
    assert least - 1e-9 <= placement.load <= 1.03 * least + 1e-9


@settings(max_examples=15)
@given(any_speeds(most_nodes=6), st.integers(0, 99), st.sampled_from([300, 300_000]))
def test_uneven_values_on_a_fading_channel_need_no_nulls(cluster, seed, largest):
    placement = placed("nullfree", **cluster)
    values = values_of(placement, uneven(seed, largest), placement.nodes + seed % 3)
    check_null_free(placement.scheme.schedule(values, Fading(seed, snr=1e6)), values)


def test_a_programme_past_the_limit_is_refused_before_it_is_built(monkeypatch):
    monkeypatch.delattr("mac.schemes.design._Programme")
    with pytest.raises(BadInput, match=r"40,000 variables.*--scheme adaptive"):
        placed("nullfree", speeds=tuple(range(10, 40)), redundancy=4)
