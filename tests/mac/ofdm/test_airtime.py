"""The log of intervals and the job's waits, against what the radios really sent."""

from itertools import pairwise

import pytest


class Spy:
    """A radio that notes its sends in a list that all nodes share."""

    def __init__(self, node, radio, sends):
        self.node, self.radio, self.sends = node, radio, sends

    def __getattr__(self, name):
        return getattr(self.radio, name)

    def send(self, start, samples):
        self.sends.append((self.node, start, len(samples)))
        return self.radio.send(start, samples)


def held_s(air, kinds=None):
    return sum(b - a for kind, a, b in air.link.log if kinds is None or kind in kinds)


@pytest.mark.parametrize("wait_s", [0, 50e-6, 0.02, 5.0])
def test_the_log_has_signal_where_the_radios_sent_it_and_nowhere_else(bench, wait_s):
    sends = []
    air = bench(4, wrap=lambda node, radio: Spy(node, radio, sends), clock_error_ppm=0)
    for _ in range(2):
        air.send([air.two_transmitters(30_000), air.unicast(777)])
        air.link.wait_until(air.link.now_s + wait_s)
    log = air.link.log
    assert all(one.start_s < one.stop_s <= other.start_s + 1e-12 for one, other in pairwise(log))

    first = air.scenario.time_at(*sends[0][:2])
    spans = [(air.scenario.time_at(node, start) - first, count) for node, start, count in sends]
    for kind, start_s, stop_s in log:
        middle = (start_s + stop_s) / 2 * 20e6
        covering = [count for start, count in spans if start < middle < start + count]
        if kind not in ("idle", "control"):
            assert covering
        elif stop_s - start_s > 4e-6:  # but for the gaps of a synchronisation burst
            assert set(covering) <= {sends[0][2]}


@pytest.mark.parametrize("wait_s", [50e-6, 2e-3, 0.05, 0.4, 3600.0])
@pytest.mark.parametrize("preset", ["indoor", "office"])
def test_a_wait_costs_little_airtime_and_nulls_work_after_it(bench, preset, wait_s):
    air = bench(7, preset, seed=1)
    air.send([air.broadcast(20_000)])
    before_s, until_s = held_s(air), air.link.now_s + wait_s
    air.link.wait_until(until_s)
    assert air.link.now_s == pytest.approx(until_s, abs=1e-7)
    assert held_s(air) - before_s < min(wait_s / 4, 1.2e-3)

    slots = len(air.link.timeline)
    assert sum(air.send([air.broadcast(20_000)]).values()) / 4 > 0.85
    first, second = air.link.timeline[0], air.link.timeline[slots]
    assert 0 < second.start_s - until_s < 1.2e-3
    assert second.duration_s < 2 * first.duration_s


def test_only_a_moving_room_is_sounded_after_each_wait(bench):
    def soundings_in_waits(**channel):
        air, count = bench(4, **channel), 0
        for _ in range(3):
            air.send([air.two_transmitters(40_000)])
            count -= air.link.measurements()["soundings"]
            air.link.wait_until(air.link.now_s + 0.03)
            count += air.link.measurements()["soundings"]
        return count

    assert soundings_in_waits() == 0
    assert soundings_in_waits(doppler_hz=10) == 3


@pytest.mark.parametrize("passed_s", [0.02, 2.0])
def test_time_that_passes_on_the_radios_is_not_airtime(bench, passed_s):
    air = bench(7)
    air.send([air.broadcast(20_000)])
    before_s, radio = air.airtime_s, air.stations[1].port.radio
    radio.collect(radio.now() + round(passed_s * 20e6))
    assert min(air.send([air.broadcast(20_000)]).values()) > 0.8
    assert air.airtime_s < 2.2 * before_s
    assert air.link.now_s == pytest.approx(air.airtime_s + passed_s, abs=0.5e-3)


def test_passes_that_follow_at_once_do_not_wait_for_acknowledgements(bench):
    def airtime_s(more):
        air = bench(4, link={"rate_margin_db": 3.0})
        pieces = []
        for _ in range(5):
            air.link.send([air.two_transmitters(5000)], pieces.append, more=more)
        air.link.settle()
        assert sum(piece.size for piece in pieces) == 50_000
        assert held_s(air) == pytest.approx(air.airtime_s)
        assert air.link.take_log()[-1].stop_s == air.link.now_s and not air.link.log
        return air.airtime_s

    assert airtime_s(more=True) < airtime_s(more=False) - 4 * 300e-6
