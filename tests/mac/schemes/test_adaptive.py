"""`adaptive` on a model of a fading channel, and in shuffles whose link changes."""

from itertools import combinations, product

import pytest
from scipy.optimize import linprog

from mac.ledger import whole
from mac.schemes.forecast import durations_s
from mac.schemes.layout import Demand, lay_out, shape_of
from mac.schemes.validator import validate
from tests.mac.harness import Fading, placed, values_of


def planned(name, link):
    placement = placed(name)
    values = values_of(placement, lambda chunk: int(chunk.size * 1e6))
    slots = placement.scheme.schedule(values, link)
    validate(slots, values)
    return slots


def has_nulls(slot):
    return any(stream.nulled for stream in slot.streams)


@pytest.mark.parametrize("seed", range(2))
def test_it_mixes_both_kinds_of_slot_and_beats_nullfree(seed):
    link = Fading(seed, snr=30)
    ours, theirs = planned("adaptive", link), planned("nullfree", link)
    assert set(map(has_nulls, ours)) == {False, True}
    assert sum(durations_s(ours, link)) < 0.97 * sum(durations_s(theirs, link))


def test_it_is_nullfree_without_coherence():
    link = Fading(0, snr=1000, coherent=False)
    assert planned("adaptive", link) == planned("nullfree", link)


def test_in_a_moving_room_nulls_must_gain_clearly():
    link = Fading(0, snr=1e6)
    still = sum(map(has_nulls, planned("adaptive", link)))
    link.steady_s = 0.05
    assert sum(map(has_nulls, planned("adaptive", link))) < still / 2


@pytest.mark.parametrize("seed", range(3))
def test_it_is_as_quick_as_a_programme_over_every_slot(seed):
    placement, link = placed("adaptive", k1=2, gamma1="3/4", k2=3), Fading(seed, snr=10)
    values = values_of(placement, lambda chunk: int(chunk.size * 6e6))
    slots = placement.scheme.schedule(values, link)
    validate(slots, values)

    demands = [Demand(value.to, value.holders) for value in values.values()]
    by_receiver = [[demand for demand in demands if demand.to == to] for to in range(1, 6)]
    columns = []
    for listeners in (c for n in range(1, 4) for c in combinations(by_receiver, n)):
        for layout in map(lay_out, product(*listeners)):
            pairs = zip(layout, link.rates([shape_of(layout)])[0], strict=True)
            rates = {demand: rate for beam, rate in pairs for demand in beam.demands}
            columns.append([-rates.get(demand, 0) for demand in demands])
    sizes = [-value.size for value in values.values()]
    least_s = linprog([1] * len(columns), list(zip(*columns, strict=True)), sizes).fun
    assert sum(durations_s(slots, link)) < 1.02 * least_s


def test_it_beats_packed_on_16_nodes_and_can_be_held_to_one_listener():
    cluster, link = {"speeds": tuple(range(10, 26)), "redundancy": 4}, Fading(0)
    values = values_of(placed("adaptive", **cluster), lambda chunk: int(chunk.size * 1e6))
    times_s = []
    for name, max_listeners in ("adaptive", None), ("packed", None), ("adaptive", 1):
        scheme = placed(name, max_listeners, **cluster).scheme
        slots = scheme.replan(whole(values).pieces(values), values, link)
        validate(slots, values)
        times_s.append(sum(durations_s(slots, link)))
    assert times_s == sorted(times_s)
    assert {len(slot.listeners) for slot in slots} == {1}


@pytest.mark.parametrize(
    ("constant", "off", "size", "least_gain"),
    [
        ("kept.ROUNDS", 3, 1e6, 1.05),
        ("candidates.PRIOR_ANSWERS", 1e9, 1e6, 1.02),
        ("programme.THINNING_ROUNDS", 0, 3e4, 1.02),
        ("kept.MIN_OVERHEADS", 0, 2e3, 1.02),
    ],
)
def test_each_part_of_the_search_pays(constant, off, size, least_gain, monkeypatch):
    def airtime_s():
        placement, links = placed("adaptive"), [Fading(seed, snr=100) for seed in range(3)]
        values = values_of(placement, lambda chunk: int(chunk.size * size))
        return sum(sum(durations_s(placement.scheme.schedule(values, one), one)) for one in links)

    with_s = airtime_s()
    monkeypatch.setattr(f"mac.schemes.{constant}", off)
    assert airtime_s() > least_gain * with_s
