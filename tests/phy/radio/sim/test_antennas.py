from itertools import combinations

import numpy as np
import pytest

from hcmr_app.cli.options import settings_from_options
from hcmr_app.settings import settings_from
from phy.errors import BadInput
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import MediumRadio, SimMedium

COUNT = 4000


def room(preset="indoor", nodes=3, seed=0, **changes):
    return draw_scenario(channel_settings(preset, changes), nodes, seed)


def exchange(truth, sender, samples, listener):
    medium = SimMedium(truth)
    start = round(truth.clock(listener, 5000))
    medium.send(sender, round(truth.clock(sender, 5000)), samples)
    medium.capture(listener, start, COUNT)
    return medium.collect(listener, start + COUNT)[0].samples


@pytest.mark.parametrize(("rho", "changes"), [(0, {}), (0.7, {}), (0.9, {"moving_share": 0.3})])
def test_fading_has_kroneckers_correlation_at_any_time(rho, changes):
    truth = room(nodes=40, antennas=3, antenna_correlation=rho, doppler_hz=50, **changes)
    frequencies = np.arange(-2, 3) / 5
    pairs = combinations(truth.ports, 2)
    gains = np.hstack(
        [truth.frequency_response(*p, frequencies, 1e6).reshape(9, -1) for p in pairs]
    )
    one_end = rho ** np.abs(np.subtract.outer(range(3), range(3)))
    covariance = gains @ gains.conj().T / gains.shape[1]
    assert covariance == pytest.approx(np.kron(one_end, one_end), abs=0.07)


def test_a_line_of_sight_has_rank_one_and_full_power():
    truth = room(antennas=3, rice_factor_db=80, delay_spread_s=0)
    assert np.linalg.svdvals(truth.frequency_response(1, 2, 0)) == pytest.approx(
        [3, 0, 0], abs=1e-2
    )


@pytest.mark.parametrize("changes", [{}, {"path_loss_db": np.zeros((3, 3))}])
def test_links_are_reciprocal_and_the_first_antennas_are_the_room_with_one(changes):
    truth = room(antennas=[2, 3, 1], antenna_correlation=0.5, **changes)
    response = truth.frequency_response(1, 2, 0.1)
    assert response.shape == (2, 3)
    assert np.array_equal(response.T, truth.frequency_response(2, 1, 0.1))
    assert response[0, 0] == room(**changes).frequency_response(1, 2, 0.1)


@pytest.mark.parametrize("doppler_hz", [0, 0.01])
def test_tones_pass_through_the_matrix_and_one_oscillator(doppler_hz):
    truth = room(antennas=[2, 3, 1], snr_db=200, doppler_hz=doppler_hz)
    weights = np.array([0.6, 0.8j])
    heard = exchange(truth, 1, np.outer(weights, np.ones(COUNT)), 2)[:, 100:-100]
    times = [truth.time_at(2, round(truth.clock(2, 5000)) + n) for n in range(100, COUNT - 100)]
    turning = np.exp(1j * (truth.phase(1, times) - truth.phase(2, times)))
    response = truth.frequency_response(1, 2, truth.clock_ppm(1) * 1e-6 * 120)
    assert heard == pytest.approx(np.outer(weights @ response, turning), abs=5e-3)


def test_each_antenna_has_its_own_noise_at_the_stated_snr_even_while_it_sends():
    noise = exchange(room(antennas=4, snr_db=20), 1, np.ones((4, COUNT)), 1)
    assert noise @ noise.conj().T / COUNT == pytest.approx(0.01 * np.eye(4), abs=7e-4)


def test_one_antenna_takes_the_nodes_full_power():
    changes = {"amplifier_backoff_db": 6, "clip_headroom_db": 6, "snr_db": 200, "fading": "none"}
    tone = np.exp(0.1j * np.arange(COUNT))
    alone = exchange(room(**changes), 1, tone, 2)
    first = exchange(room(antennas=[2, 1, 1], **changes), 1, np.stack([tone, 0 * tone]), 2)
    assert first == pytest.approx(alone, abs=1e-5)


def test_each_radio_knows_its_antennas_and_takes_no_other_shape():
    medium = SimMedium(room(antennas=[2, 4, 1]))
    assert [MediumRadio(medium, node).info.antennas for node in (1, 2, 3)] == [2, 4, 1]
    with pytest.raises(ValueError, match="has 2 antennas"):
        medium.send(1, 10**7, np.ones(100))


def test_antennas_are_given_as_a_number_or_a_list():
    assert settings_from({"antennas": 2}).channel_settings().antennas == 2
    assert settings_from_options(None, antennas="2").channel_settings().antennas == 2
    for given in (
        settings_from({"channel": {"antennas": np.array([2, 1])}}),
        settings_from_options(None, antennas="2, 1"),
        settings_from_options(None, ["channel.antennas=[2,1]"]),
    ):
        assert given.channel_settings().antennas == (2, 1)


def test_on_real_radios_the_keyword_sets_their_own_table():
    assert settings_from({"radio": "pluto", "antennas": 2}).pluto.antennas == 2
    assert settings_from_options(None, radio="soapy", antennas="2").soapy.antennas == 2


@pytest.mark.parametrize("antennas", [0, 5, [2, 5, 1], [], "two", 1.5, [2, 2]])
def test_bad_antennas_are_refused_by_name(antennas):
    with pytest.raises(BadInput, match="antennas"):
        room(antennas=antennas)


@pytest.mark.parametrize("preset", ["indoor", "office"])
def test_threads_and_the_order_of_calls_change_no_sample(preset):
    truth = room(preset, nodes=4, antennas=[2, 1, 3, 2])
    noise = np.random.default_rng(0).standard_normal((3, 2 * COUNT), np.float32).view(np.complex64)

    def play(threads, nodes):
        medium, heard = SimMedium(truth, threads=threads), {}
        for time in (5000, 45_000):
            for node in nodes:
                start = round(truth.clock(node, time))
                for turn in range(4):
                    at = start + 7000 * turn
                    medium.send(node, at + 900 * node, noise[: medium.antennas(node)].squeeze())
                    medium.capture(node, at, 6500)
            for node in nodes:
                heard[time, node] = medium.collect(node, round(truth.clock(node, time + 30_000)))
        medium.close()
        return [one.samples.tobytes() for key in sorted(heard) for one in heard[key]]

    alone = play(1, (1, 2, 3, 4))
    assert len(alone) == 32 and alone == play(3, (4, 2, 1, 3))
