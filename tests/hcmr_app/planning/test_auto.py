"""What `auto` chooses, on a model of a fading channel."""

from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hcmr_app.planning.auto import Effort, choose, effort_for, ranked
from hcmr_app.planning.cluster import Cluster
from hcmr_app.planning.link_profile import LinkProfile
from hcmr_app.planning.options import Menu
from hcmr_app.planning.placement import outline
from hcmr_app.planning.sampling import JobProfile, StageProfile
from hcmr_app.settings import settings_from
from mac.schemes.sketches import SKETCHES, Setups
from mac.settings import LinkSettings
from tests.mac.harness import Fading, any_speeds, placed

SPEEDS = "4,4,4,3,3,3,3"


def radio(snr=1e4, coherent=True):
    link = Fading(0, snr, coherent, nodes=32)
    link.sample_rate_hz, link.wait_s = 20e6, 3e-4
    return link


def job(size_bytes=8e6, map_rate=25e6, growth=1.0, follows_shares=True):
    """A chunk of 1/100 of the input is not combined, and larger ones grow by this power."""
    fractions = np.array([0.01, 0.1])
    stage = StageProfile(size_bytes, fractions, size_bytes * 0.01 * np.array([1, 10**growth]))
    return JobProfile([stage], map_rate, 10 * map_rate, follows_shares)


def chosen(profile, link=None, **given):
    given = settings_from({"scheme": "auto", "speeds": SPEEDS} | given)
    return choose(given, profile, link or radio(), Effort.LOOKING).way


def test_redundancy_follows_the_map_and_the_room():
    slow, usual, quick = (chosen(job(map_rate=rate)) for rate in (1e6, 25e6, 1e9))
    assert slow.cluster.redundancy == 1 < usual.cluster.redundancy < quick.cluster.redundancy
    assert quick.placement.load == 0
    assert chosen(job(), radio(snr=10)).cluster.redundancy > usual.cluster.redundancy


def test_waves_are_for_large_jobs_that_do_not_combine():
    assert chosen(job()).waves >= 8
    assert chosen(job(size_bytes=1e5), redundancy=2).waves <= 3
    assert chosen(job(map_rate=1e8, growth=0), redundancy=1).waves <= 2


def test_radios_that_hold_no_null_get_none():
    assert chosen(job(), radio(coherent=False)).placement.scheme.name == "nullfree"


@pytest.mark.parametrize(
    "given",
    [
        {"redundancy": "5/2"},
        {"waves": 5},
        {"reduce_shares": "even"},
        {"reduce_shares": "1,2,3,4,5,6,7"},
        {"speeds": None, "gamma1": "1/2", "gamma2": "1/4"},
    ],
)
def test_what_is_given_is_kept(given):
    before = settings_from({"scheme": "auto", "speeds": SPEEDS} | given)
    way = chosen(job(), **given)
    after = way.written_into(before)
    assert all(getattr(after, name) == getattr(before, name) for name in given)
    cluster = Cluster.from_settings(after)
    assert cluster.shares == way.placement.shares
    assert outline(after.scheme, cluster).reduce_shares == way.placement.reduce_shares


def test_reduce_shares_favour_quick_nodes_as_far_as_the_job_follows_them():
    assert chosen(job(), speeds="4,3,2,1").placement.reduce_shares[0] > Fraction(1, 4)
    shares = chosen(job(follows_shares=False), speeds="4,3,2,1").placement.reduce_shares
    assert len(set(shares) - {0}) == 1


def test_a_tiny_job_is_neither_weighed_nor_shuffled():
    given, tiny = settings_from({"scheme": "auto"}), job(50_000)
    way, *work_s = choose(given, tiny, radio(), effort_for(given, tiny, radio()))
    assert (way.placement.load, way.times.map_s, work_s) == (0, 2e-3, [0, 0])


@pytest.mark.parametrize("coherent", [True, False])
def test_4_mb_on_32_nodes_take_few_slots(coherent):
    speeds = [2] * 16 + [1] * 16
    way = chosen(job(4e6), radio(coherent=coherent), speeds=speeds, redundancy=4)
    assert way.waves * way.placement.slot_count < 2500
    assert not way.placement.warning(4e6, way.waves)


def test_a_named_scheme_warns_of_tiny_values():
    placement = placed("cmr", speeds=(1,) * 16, redundancy=4)
    assert "1,820 chunks" in placement.warning(4e6)
    assert not placement.warning(1e9)
    assert not placed("cmr").warning(1000)


def test_a_longer_job_repays_more_effort():
    given = settings_from({"scheme": "auto"})
    jobs = job(1.5e5), job(2e4, map_rate=1e6), job(1e6), job(8e6)
    assert [effort_for(given, one, radio()) for one in jobs] == list(Effort)
    works_s = [sum(choose(given, job(), radio(), effort)[1:]) for effort in Effort]
    assert works_s == sorted(set(works_s))


def test_a_moving_room_favours_more_redundancy():
    moving = radio()
    moving.steady_s = 0.02
    assert chosen(job(), moving).cluster.redundancy > chosen(job()).cluster.redundancy


def test_ways_come_quickest_first_for_schemes_without_a_sketch_too():
    menu = Menu(settings_from({"scheme": "hcmr", "speeds": "2,2,1"}))
    ways = list(ranked(menu, job(), LinkProfile.nominal(radio(), LinkSettings())))
    totals_s = [way.times.total_s for way in ways]
    assert totals_s == pytest.approx(sorted(totals_s))
    assert {way.placement.scheme.name for way in ways} == {"hcmr"}


@settings(max_examples=20)
@given(any_speeds(max_denominator=1, most_nodes=5), st.sampled_from(list(SKETCHES)))
def test_sketches_follow_the_exact_outlines(cluster, name):
    exact = placed(name, **cluster)
    shares, reduce_shares = np.array([[exact.shares], [exact.reduce_shares]], float)
    load, chunks, _ = SKETCHES[name](Setups(shares, reduce_shares, None))
    is_searched = name in ("nullfree", "adaptive")
    assert load[0] == pytest.approx(float(exact.load), rel=0.35 if is_searched else 1e-6, abs=1e-9)
    assert is_searched or chunks[0] == exact.chunk_count
