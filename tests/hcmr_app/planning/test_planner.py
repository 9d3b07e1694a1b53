from fractions import Fraction
from itertools import product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import Costs, best_cluster, compare, estimate
from hcmr_app.settings import ClusterSettings


def test_totals_follow_the_papers_equations():
    rows = compare(Cluster.from_settings(ClusterSettings()))
    costs = Costs(map_s=21, shuffle_s=28, reduce_s=5)
    assert {key: row.total_s(costs) for key, row in rows.items()} == pytest.approx(
        {
            "mr": 4 + 24 + 5,  # a slow node takes 28 s for the whole input
            "uncoded": 14 + 12 + 5,
            "zf": 14 + 4 + 5,
            "cmr": 16 + 3 + 5,
            "hcmr": 14 + 3 + 5,
            "packed": 14 + 3 + 5,
            "isolated": 14 + 4 + 5,
            "bound": 14 + 3 + 5,
        }
    )


@given(st.integers(1, 4), st.integers(1, 5), st.integers(1, 7), st.floats(0.2, 30))
def test_no_gammas_on_a_grid_beat_the_planners(k1, k2, slow_eighths, shuffle_s):
    speeds = [Fraction(1)] * k1 + [Fraction(slow_eighths, 8)] * k2
    cluster, costs = Cluster.of_speeds(speeds, Fraction(1)), Costs(1.0, shuffle_s, 0.0)
    best = best_cluster("hcmr", cluster, costs)
    best_s = estimate("", outline("hcmr", best), cluster).total_s(costs)
    for a, b in product(range(2 * k1 + 1), range(2 * k2 + 1)):
        if a + b >= 2 and a * k2 >= b * k1:
            other = Cluster.of_groups(k1, Fraction(a, 2 * k1), k2, Fraction(b, 2 * k2))
            assert best_s <= estimate("", outline("hcmr", other), cluster).total_s(costs) + 1e-9


@pytest.mark.parametrize(
    ("costs", "redundancy"), [((1, 0, 0), 1), ((0, 1, 0), 5), ((1, 2.4, 0), 3)]
)
def test_redundancy_follows_the_costs(costs, redundancy):
    cluster = Cluster.of_speeds(list(map(Fraction, [9, 8, 8, 7, 7])), Fraction(2))
    assert best_cluster("packed", cluster, Costs(*costs)).redundancy == redundancy
