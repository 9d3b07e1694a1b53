"""Plans that are made ahead and kept, and the counted work of making them."""

import random
from types import SimpleNamespace

import highspy
import pytest

from mac.ledger import whole
from mac.schemes import SCHEME_NAMES
from mac.schemes.forecast import durations_s
from mac.schemes.validator import validate
from mac.slots import Piece, Slot, Stream, StreamShape
from tests.mac.harness import Fading, placed, values_of

PLANNED = ["zf", "nullfree", "adaptive"]


def wave(placement, seed, spread=0.02, size=1e6):
    draw = random.Random(seed)
    values = values_of(placement, lambda c: int(c.size * size * draw.uniform(1 - spread, 1)))
    return {1000 * seed + number: value for number, value in values.items()}


@pytest.mark.parametrize("name", SCHEME_NAMES)
def test_the_work_is_counted_and_repeats_exactly(name):
    totals_s = []
    for _ in range(2):
        placement, link = placed(name), Fading(0)
        scheme, values = placement.scheme, wave(placement, 1)
        assert placement.even_schedule.slots
        assert scheme.planning_s == 0
        scheme.prepare(values, link)
        scheme.schedule(values, link)
        own_s = scheme.planning_s
        scheme.leftovers(whole(values).pieces(values), values, link, 1)
        assert 0 < own_s < scheme.planning_s
        totals_s.append(scheme.planning_s)
    assert totals_s[0] == totals_s[1]


@pytest.mark.parametrize("name", PLANNED)
def test_waves_are_cut_by_the_kept_plan_without_asking_the_link(name):
    placement, link = placed(name), Fading(0)
    scheme = placement.scheme
    scheme.prepare(wave(placement, 0, 0, 1e5), link)
    first_s, link.rates = scheme.planning_s, None
    for seed in range(1, 11):
        values = wave(placement, seed, size=1e5)
        validate(scheme.schedule(values, link), values)
    assert scheme.planning_s < 1.6 * first_s


@pytest.mark.parametrize("name", PLANNED)
def test_fixed_slots_go_until_the_plan_is_ready(name):
    placement, link = placed(name), Fading(0, snr=10)
    scheme, values = placement.scheme, wave(placement, 1)
    scheme.prepare(values, link)
    fixed, planned = scheme.schedule(values, link, ready=False), scheme.schedule(values, link)
    validate(fixed, values)
    assert sum(durations_s(planned, link)) < 0.95 * sum(durations_s(fixed, link))
    scheme.prepare(values, Fading(1, snr=10))
    assert scheme.schedule(values, link, ready=False) == planned != scheme.schedule(values, link)


def test_a_kept_plan_is_fitted_to_sizes_that_it_did_not_expect():
    placement, link = placed("nullfree"), Fading(0, snr=1000)
    values = wave(placement, 1, spread=0.9)
    ideal_s = sum(durations_s(placement.scheme.schedule(values, link), link))
    placement.scheme.prepare(wave(placement, 0, spread=0), link)
    slots = placement.scheme.schedule(values, link)
    validate(slots, values)
    assert sum(durations_s(slots, link)) < 1.08 * ideal_s


@pytest.mark.parametrize("name", ["uncoded", *PLANNED])
def test_a_plan_follows_a_moving_room(name):
    placement, link = placed(name), Fading(0)
    scheme, values = placement.scheme, wave(placement, 1)
    scheme.prepare(values, link)
    first_s = scheme.planning_s
    assert not scheme.is_stale(link, 1e9)
    link = Fading(1)
    link.steady_s = 0.01
    assert [scheme.is_stale(link, age_s) for age_s in (0.004, 10 * first_s)] == [False, True]
    assert not scheme.is_stale(link, 20 * first_s, later_stage=True)
    scheme.prepare(values, link)
    assert name == "uncoded" or scheme.planning_s < 1.6 * first_s
    old, new = (sum(durations_s(scheme.schedule(values, link, r), link)) for r in (False, True))
    assert new < 0.9 * old


def test_a_plan_for_a_tiny_stage_does_not_outlast_it():
    placement, link = placed("adaptive"), Fading(0)
    scheme, values = placement.scheme, wave(placement, 1)
    scheme.prepare(wave(placement, 0, size=2000), link)
    before_s = sum(durations_s(scheme.schedule(values, link), link))
    assert scheme.is_stale(link, 10.0)
    scheme.prepare(values, link)
    assert sum(durations_s(scheme.schedule(values, link), link)) < 0.95 * before_s
    assert not scheme.is_stale(link, 10.0)


@pytest.mark.parametrize("name", SCHEME_NAMES)
def test_the_same_values_again_cost_next_to_nothing(name):
    placement, link = placed(name), Fading(0, snr=1e6)
    scheme, values = placement.scheme, wave(placement, 1)
    scheme.prepare(values, link)
    slots, before_s = scheme.schedule(values, link), scheme.planning_s
    assert scheme.schedule(dict(values), link) == slots
    assert scheme.planning_s - before_s < 0.1e-3
    values = wave(placement, 1, spread=0.5)
    validate(scheme.schedule(values, link), values)


def test_a_few_lost_blocks_take_one_question():
    placement, link, asked = placed("packed"), Fading(0, snr=1e6), []
    values, rates = wave(placement, 1, size=20_000), link.rates
    link.rates = lambda shapes: asked.append(shapes) or rates(shapes)
    validate(placement.scheme.leftovers(whole(values).pieces(values), values, link, 1), values)
    assert len(asked) == 1


def test_a_search_stops_when_its_time_is_up_and_goes_on_later():
    placement, link = placed("adaptive"), Fading(0, snr=10)
    scheme, values = placement.scheme, wave(placement, 0)
    scheme.prepare(values, link, within_s=0.016)
    assert scheme.planning_s < 0.017
    assert scheme.is_stale(link, 1.0)
    scheme.prepare(values, link)
    assert not scheme.is_stale(link, 1.0)
    old, new = (sum(durations_s(scheme.schedule(values, link, r), link)) for r in (False, True))
    assert new < 0.98 * old


def test_a_users_schedule_pays_for_each_piece_and_each_shape():
    def schedule(values, link, setup, repeats=3):
        for number, value in values.items():
            sender = (min(value.holders),)
            link.rates([(StreamShape(sender, (value.to,), ()),)] * repeats)
            yield Slot((Stream(sender, (Piece(number, value.to, ((0, value.size),)),)),))

    placement = placed(SimpleNamespace(schedule=schedule))
    values = wave(placement, 0)
    placement.scheme.prepare(values, Fading(0))
    assert len(placement.scheme.schedule(values, Fading(0), ready=False)) == len(values)
    assert placement.scheme.planning_s == pytest.approx(len(values) * (10e-6 + 3 * 40e-6))


@pytest.mark.parametrize("order", ["first", "last"])
def test_the_hosts_own_solver_may_use_other_threads(order):
    def own():
        solver = highspy.Highs()
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("threads", 2)
        solver.addVar(1, 2)
        solver.run()
        assert solver.getModelStatus() == highspy.HighsModelStatus.kOptimal

    def ours():
        placement = placed("zf")
        assert placement.scheme.schedule(wave(placement, 0), Fading(0))

    highspy.Highs.resetGlobalScheduler(True)
    for step in (own, ours, own) if order == "first" else (ours, own, ours):
        step()
