import operator
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import compare
from hcmr_app.settings import ClusterSettings
from mac.schemes import SCHEME_NAMES
from mac.schemes.validator import validate
from phy.errors import BadInput
from tests.mac.harness import any_speeds, placed, two_groups


def groups(k1, t1, k2, t2):
    return Cluster.of_groups(k1, Fraction(t1) / k1, k2, Fraction(t2) / k2)


@pytest.mark.parametrize(
    ("setting", "paper", "packed"),
    [
        ((3, 2, 4, 2), ("3/28", 18, 36), ("3/28", 4, 7)),
        ((4, 2, 6, 2), ("3/20", 90, 720), ("3/20", 4, 9)),
        ((6, 3, 2, 0), ("1/4", 20, 120), ("5/24", 2, 10)),
        ((10, 5, 1, 0), ("2/11", 252, 1260), ("6/55", 2, 12)),
        ((8, 4, 12, 3), ("13/140", 15_400, 554_400), ("13/140", 4, 52)),
        ((32, 8, 32, 4), ("13/192", 378_238_068_000, 254_175_981_696_000), ("13/192", 8, 104)),
    ],
)
def test_reference_figures(setting, paper, packed):
    first, second = (outline(name, groups(*setting)) for name in ("hcmr", "packed"))
    assert (str(first.load), first.chunk_count, first.outline.sub_phase_slots[0]) == paper
    assert (str(second.load), second.chunk_count, len(second.even_schedule.slots)) == packed


def check_placement(placement):
    assert len(placement.chunks) == placement.chunk_count
    assert sum(chunk.size for chunk in placement.chunks) == 1
    for node, share in enumerate(placement.shares, 1):
        assert sum(size for holders, size in placement.chunks if node in holders) == share
    schedule = placement.even_schedule
    validate(schedule.slots, schedule.values)
    assert schedule.length == placement.nodes * placement.load
    assert sum(len(slot.listeners) for slot in schedule.slots) <= placement.outline.piece_count


@pytest.mark.parametrize("name", SCHEME_NAMES)
@given(two_groups())
def test_any_gammas_are_met_and_the_schedule_has_the_stated_load(name, cluster):
    check_placement(placed(name, **cluster))


@given(any_speeds(), st.sampled_from([None, 1, 2]))
def test_any_speeds_and_redundancy_are_met(cluster, max_listeners):
    check_placement(placed("packed", max_listeners, **cluster))
    check_placement(placed("uncoded", **cluster))


@pytest.mark.parametrize(("k1", "k2"), [(3, 4), (5, 1), (6, 2), (1, 5)])
def test_packed_is_never_slower_than_hcmr_and_mapping_more_never_hurts(k1, k2):
    for a in range(1, 13):
        clusters = [
            groups(k1, Fraction(k1 * a, 12), k2, Fraction(k2 * b, 12))
            for b in range(a + 1)
            if k1 * a + k2 * b >= 12
        ]
        packed, paper = ([outline(s, c).load for c in clusters] for s in ("packed", "hcmr"))
        assert all(map(operator.le, packed, paper, strict=True))
        assert packed == sorted(packed, reverse=True)
        assert paper == sorted(paper, reverse=True)


def test_memory_sharing_may_swap_the_groups():
    placement = outline("hcmr", groups(2, "1/2", 3, "1/2"))
    assert {len(chunk.holders) for chunk in placement.chunks} == {1}
    assert placement.load == Fraction(4, 5)
    check_placement(placement)


def test_fractional_redundancy_costs_more_than_equation_6():
    load = outline("hcmr", groups(3, "3/2", 6, 2)).load
    assert load == (Fraction(6, 27) + Fraction(5, 36)) / 2 > Fraction(11, 63)


def test_remarks_1_and_2():
    for setting in (3, 2, 4, 2), (4, 2, 6, 2), (8, 4, 12, 3), (2, 2, 9, 1):
        rows = compare(groups(*setting))
        assert rows["hcmr"].load == rows["cmr"].load < rows["isolated"].load
    rows = compare(groups(6, 3, 3, 1))  # Remark 1 needs K2 >= t
    assert rows["hcmr"].load > rows["cmr"].load == rows["packed"].load


def test_shares_are_capped_with_the_excess_shared_out():
    cluster = Cluster.from_settings(ClusterSettings(speeds="100, 9, 2, 1, 0", redundancy=3))
    assert cluster.shares == (1, 1, Fraction(2, 3), Fraction(1, 3), 0)


@pytest.mark.parametrize(
    "cluster",
    [
        {"speeds": "4,4,4,3,3,3,3", "redundancy": "4"},
        {"speeds": (2.0, 2.0, 2.0, 1.5, 1.5, 1.5, 1.5), "redundancy": 4.0},
        {"gamma1": 2 / 3, "gamma2": " 0.5"},
    ],
)
def test_the_paper_cluster_can_be_written_in_other_ways(cluster):
    assert placed("hcmr", **cluster).chunks == placed("hcmr").chunks


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("hcmr", {"gamma1": "3/2"}, "--gamma1 .* from 0 to 1"),
        ("hcmr", {"gamma2": "3/4"}, "strong nodes come first"),
        ("hcmr", {"gamma1": "1/10", "gamma2": "1/10"}, "would not be mapped"),
        ("hcmr", {"gamma1": "1/0"}, "takes numbers"),
        ("hcmr", {"gamma1": "nan"}, "takes numbers"),
        ("hcmr", {"gamma1": "1e999999999"}, "takes numbers"),
        ("hcmr", {"k1": 0}, "at least 1"),
        ("hcmr", {"k1": 10**12}, "from 1 to 4096 nodes"),
        ("hcmr", {"redundancy": 2}, "needs --speeds"),
        ("hcmr", {"speeds": "1,2"}, "needs --redundancy"),
        ("hcmr", {"speeds": "1,2", "redundancy": 3}, "from 1 to 2"),
        ("hcmr", {"speeds": "1,-2", "redundancy": 1}, "negative"),
        ("hcmr", {"speeds": "1,2", "redundancy": 1, "k1": 2}, "one kind or the other"),
        ("hcmr", {"speeds": "3,2,1", "redundancy": 1}, "Use --scheme packed"),
        ("hcmr", {"k1": 32, "gamma1": "1/4", "k2": 32, "gamma2": "1/8"}, "Use --scheme packed"),
        ("cmr", {"k1": 40, "gamma1": "1/2", "k2": 0}, "Use --scheme packed"),
        ("hcmr", {"max_listeners": 1}, "Use --scheme adaptive"),
        ("pakced", {}, "Did you mean 'packed'"),
    ],
)
def test_refusals_name_the_cure(name, settings, message):
    with pytest.raises(BadInput, match=message):
        placed(name, **settings)
