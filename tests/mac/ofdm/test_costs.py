"""Half duplex and control take time."""

from itertools import pairwise

import numpy as np
import pytest

from mac.ofdm.coordinator.air import Air


class Diary:
    """A radio that notes when it sends."""

    def __init__(self, radio):
        self.radio, self.sends = radio, []

    def __getattr__(self, name):
        return getattr(self.radio, name)

    def send(self, start, samples):
        self.sends.append((start, start + len(samples)))
        return self.radio.send(start, samples)


def back_and_forth(air, size=3000):
    return [air.unicast(size, *pair) for pair in [(1, 2), (2, 3), (3, 2), (2, 1)] * 5]


@pytest.mark.parametrize("turnaround_s", [2e-6, 10e-6, 100e-6])
def test_guards_let_a_sender_listen_next(bench, turnaround_s):
    air = bench(3, turnaround_s=turnaround_s, link={"rate_margin_db": 2.0})
    assert min(air.send(back_and_forth(air)).values()) == 1
    for one, next_one in pairwise(air.link.timeline):
        assert next_one.start_s - (one.start_s + one.duration_s) > turnaround_s


def test_without_guards_a_sender_misses_what_follows(bench):
    def claims_no_turnaround(node, radio):
        radio.info = radio.info._replace(turnaround_samples=0)
        return radio

    air = bench(3, turnaround_s=20e-6, wrap=claims_no_turnaround)
    assert min(air.send(back_and_forth(air)).values()) < 0.7


def test_turning_round_costs_long_slots_little(bench):
    airtimes_s = []
    for turnaround_s in 0, 2e-6, 10e-6:
        air = bench(4, turnaround_s=turnaround_s, link={"mcs": "64qam-2/3"})
        air.send([air.two_transmitters(100_000), air.unicast(100_000, 3, 1)])
        airtimes_s.append(air.airtime_s)
    assert airtimes_s[0] < airtimes_s[1] < 1.02 * airtimes_s[0]
    assert airtimes_s[1] < airtimes_s[2] < 1.06 * airtimes_s[0]


@pytest.mark.parametrize(
    ("link", "wait_s"),
    [({"control_round_trip_s": 2e-3}, 1.7e-3), ({"control_rate_bps": 5e5}, 9e-3)],
)
def test_the_channel_ages_while_control_takes_its_time(bench, link, wait_s):
    def first_burst(link):
        air = bench(7, doppler_hz=10, link=link, wrap=lambda node, radio: Diary(radio))
        air.send([air.broadcast(3000)])
        radio = air.stations[2].port.radio
        sounded, used = (air.scenario.time_at(2, start) for start, _ in radio.sends[:2])
        return (used - sounded) / 20e6, air.link.measurements()["null_depth_db"]["median"]

    (quick_s, quick_db), (slow_s, slow_db) = first_burst({}), first_burst(link)
    assert slow_s > quick_s + wait_s
    assert slow_db < quick_db - 4


def test_a_round_trip_is_hidden_behind_a_long_slot(bench):
    quick, slow = (
        bench(2, link={"control_round_trip_s": time_s, "mcs": "16qam-1/2"}) for time_s in (0, 2e-3)
    )
    for air in quick, slow:
        air.send([air.unicast(200_000)])
    # One for the feedback, and half of one for the last acknowledgement.
    assert slow.airtime_s - quick.airtime_s == pytest.approx(3e-3, abs=0.3e-3)


def test_no_answer_shapes_a_round_before_it_can_have_arrived(bench, monkeypatch):
    air, given, ages = bench(7, doppler_hz=10, link={"control_round_trip_s": 3e-3}), {}, []
    call, reports = air.call, Air.reports

    def noting_call(commands):
        replies = call(commands)
        now = air.stations[1].port.now()
        given.update({id(reply): now for reply in replies.values()})
        return replies

    def noting_reports(self):
        for node, report in reports(self):
            ages.append(self.next_start - given[id(report)])
            yield node, report

    air.call = noting_call
    monkeypatch.setattr(Air, "reports", noting_reports)
    air.send([air.broadcast(60_000)])
    assert len(ages) > 10
    assert np.min(ages) / 20e6 > 3e-3
