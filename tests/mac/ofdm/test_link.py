"""The link on the simulated medium, judged by the medium's truth and by theory."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mac.slots import Slot, Stream


@pytest.mark.parametrize("preset", ["ideal", "indoor", "pluto-shared"])
def test_the_papers_two_kinds_of_slot_get_through(bench, preset):
    air = bench(7, preset, seed=2)
    delivered = air.send([air.two_transmitters(20_000), air.broadcast(20_000)])
    assert min(delivered.values()) > 0.9
    assert air.link.coherent


def test_a_listener_without_its_side_information_fails_a_two_transmitter_slot(bench):
    air = bench(4, fading="none")
    slot = air.two_transmitters(5000)
    air.stations[3].store.hold(slot.streams[1].pieces[0].value, bytes(5000))
    assert air.send([slot]) == {3: 0, 4: 1}


def test_a_broadcast_precoded_for_another_channel_fails(bench):
    other = bench(7, seed=1)
    other.link.prepare()
    air = bench(7, seed=0)
    air.link.prepare()
    air.link._csi.paths = other.link._csi.paths
    assert max(air.send([air.broadcast(5000)]).values()) == 0


def test_clocks_and_channels_are_learnt_from_samples(bench):
    air = bench(5, seed=3)
    air.send([air.unicast(100_000)])
    measured = air.link.measurements()
    for clock in measured["clocks"]:
        true_hz = (air.scenario.clock_ppm(1) - air.scenario.clock_ppm(clock["node"])) * 2400
        assert clock["offset_hz"] == pytest.approx(true_hz, abs=25)
        assert clock["timing_error_samples"] < 0.02
    frequencies = np.arange(-28, 29) / 64
    for sender, listener in [(1, 2), (3, 5), (4, 1)]:
        response = air.scenario.frequency_response(sender, listener, frequencies)
        true_db = 30 + 10 * np.log10(np.mean(np.abs(response) ** 2))
        assert measured["link_snr_db"][listener - 1][sender - 1] == pytest.approx(true_db, abs=0.7)


def test_nulls_and_subtraction_cost_little(bench):
    air = bench(7, seed=4)
    air.send([air.broadcast(100_000), air.two_transmitters(100_000)])
    measured = air.link.measurements()
    assert measured["phase_error_deg"]["p95"] < 2.5
    assert -0.5 < measured["null_noise_rise_db"]["median"] < 1.0
    assert -0.5 < measured["cancellation_noise_rise_db"]["median"] < 0.5


def test_airtime_is_the_mediums_time_and_energy_is_what_was_sent(bench):
    sends = []

    class Spy:
        def __init__(self, node, radio):
            self.node, self.radio = node, radio

        def __getattr__(self, name):
            return getattr(self.radio, name)

        def send(self, start, samples):
            sends.append((self.node, start, samples))
            return self.radio.send(start, samples)

    air = bench(7, wrap=Spy)
    air.send([air.broadcast(30_000), air.unicast(777), air.two_transmitters(9000)])
    first = min(air.scenario.time_at(node, start) for node, start, _ in sends)
    last = max(air.scenario.time_at(node, start + len(x)) for node, start, x in sends)
    # The last acknowledgements take half a round trip, and their message.
    assert 2700 < air.airtime_s * 20e6 - (last - first) < 4500
    energy = sum(np.sum(np.abs(samples) ** 2) for _, _, samples in sends) / 20e6
    assert air.link.transmit_energy() == pytest.approx(energy, rel=0.04)


def test_the_top_rate_is_nearly_reached(bench):
    air = bench(2, fading="none", snr_db=35)
    assert air.send([air.unicast(300_000)])[2] > 0.99
    bits_per_sample = 8 * 300_000 / (air.airtime_s * 20e6)
    assert 6.0 < bits_per_sample < 52 * 12 * (5 / 6) / 64


def test_free_running_plutos_give_up_nulls_and_keep_subtraction(bench):
    air = bench(7, "pluto-free")
    assert min(air.send([air.two_transmitters(100_000)]).values()) > 0.9
    assert not air.link.coherent
    assert not air.link.rates([air.broadcast(1).shape])[0].any()


def test_a_moving_channel_is_sounded_again(bench):
    air = bench(7, doppler_hz=2, seed=1)
    air.send([air.broadcast(200_000)])
    assert air.link.measurements()["soundings"] > 1


def test_dead_links_are_named(bench):
    air = bench(3, path_loss_db=[[0, 0, 60], [0, 0, 60], [60, 60, 0]])
    assert air.send([air.unicast(500, 1, 2), air.unicast(500, 1, 3)]) == {2: 1, 3: 0}
    assert air.link.dead_links() == [(1, 3), (2, 3), (3, 1), (3, 2)]


def test_the_lead_moves_to_a_node_that_all_can_hear(bench):
    air = bench(3, path_loss_db=[[0, 0, 60], [0, 0, 0], [60, 0, 0]])
    assert air.send([air.unicast(500, 2, 3)])[3] == 1
    assert air.link.measurements()["lead"] == 2


def test_the_hub_of_a_large_star_is_the_second_lead_tried(bench):
    losses_db = [[0 if 11 in (m, k) or m == k else 60 for m in range(1, 13)] for k in range(1, 13)]
    air = bench(12, path_loss_db=losses_db)
    assert air.send([air.unicast(500, 11, 3)])[3] == 1
    found = air.link.measurements()
    assert (found["lead"], found["synchronisations"]) == (11, 2)


def test_the_lead_moves_when_it_falls_silent(bench):
    air = bench(3)
    air.link.prepare()
    del air.stations[1]
    air.send([air.unicast(5000, 2, 3)])
    assert air.send([air.unicast(5000, 2, 3)]) == {3: 1}
    assert air.link.measurements()["lead"] == 2


@pytest.mark.parametrize(
    "link", [{"fft_size": 128, "prefix_samples": 32}, {"feedback_delay_s": 0.005}]
)
def test_other_link_settings_work(bench, link):
    air = bench(7, link=link | {"rate_margin_db": 2.0})
    assert min(air.send([air.broadcast(10_000)]).values()) > 0.8
    assert air.link.airtime.idle > link.get("feedback_delay_s", 0) * 0.9


@settings(max_examples=15)
@given(st.lists(st.integers(0, 30_000), min_size=3, max_size=3), st.integers(0, 100))
def test_uneven_pieces_in_xors_arrive_exactly(bench, sizes, seed):
    air = bench(5, seed=seed, link={"rate_margin_db": 4.0})
    first = air.piece(3, [1, 4, 5], sizes[0] + 1)
    second = air.piece(4, [1, 3, 5], sizes[1] + 1)
    third = air.piece(5, [2, 3, 4], sizes[2] + 1)
    slot = Slot((Stream((1,), (first, second)), Stream((2,), (third,))))
    assert air.send([slot]) == {3: 1, 4: 1, 5: 1}


def test_a_noiseless_medium_keeps_its_nulls(bench):
    air = bench(7, "ideal", snr_db=200)
    assert min(air.send([air.broadcast(5000)]).values()) == 1


def test_coarse_feedback_lowers_the_rate_instead_of_losing_blocks(bench):
    fine, coarse = bench(7), bench(7, link={"feedback_bits": 4})
    fine.send([fine.broadcast(20_000)])
    assert min(coarse.send([coarse.broadcast(20_000)]).values()) > 0.8
    assert coarse.airtime_s > 1.2 * fine.airtime_s


def test_a_slot_with_an_unheard_sender_is_passed_over(bench):
    loss_db = np.zeros((7, 7))
    loss_db[2] = loss_db[:, 2] = 60
    air = bench(7, path_loss_db=loss_db.tolist())
    assert max(air.send([air.broadcast(500, senders=(1, 2, 3))]).values()) == 0
    assert air.link.timeline == []


def test_the_lead_moves_away_from_a_weak_link(bench):
    air = bench(3, fading="none", path_loss_db=[[0, 0, 25], [0, 0, 0], [25, 0, 0]])
    assert air.send([air.unicast(500, 1, 3)]) == {3: 1}
    assert air.link.measurements()["lead"] == 2


def test_restless_oscillators_are_tracked_through_a_burst(bench):
    steady, restless = bench(4), bench(4, phase_walk_deg=16)
    restless.send([restless.two_transmitters(200_000)])  # which ends when nulls are given up
    assert not restless.link.coherent
    before_s = restless.airtime_s
    steady.send([steady.two_transmitters(100_000)])
    assert min(restless.send([restless.two_transmitters(100_000)]).values()) > 0.9
    assert restless.airtime_s - before_s < 1.3 * steady.airtime_s
