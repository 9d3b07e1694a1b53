"""The medium against closed forms. Sums of tones can be evaluated exactly at any time."""

import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from phy.errors import BadInput, RunFailed
from phy.radio.gnuradio.medium import GnuRadioMedium
from phy.radio.scenario import draw_scenario
from phy.radio.settings import channel_settings
from phy.radio.sim.medium import MediumRadio, SimMedium
from tests.phy.radio.gnuradio.installed import needs_gnuradio

EDGE = 28 / 64 + 0.005


def scenario(preset="indoor", nodes=3, seed=1, **overrides):
    return draw_scenario(channel_settings(preset, {"snr_db": 200} | overrides), nodes, seed)


def db(error, reference):
    return 10 * np.log10(np.mean(np.abs(error) ** 2) / np.mean(np.abs(reference) ** 2) + 1e-30)


def noise(count, seed=0):
    iq = np.random.default_rng(seed).standard_normal(2 * count) / np.sqrt(2)
    return iq.astype(np.float32).view(np.complex64)


def reading(truth, node, time):
    return round(truth.clock(node, time))


def hear_tones(truth, tones, time=60_000, count=6000):
    """Each sender in `tones` sends its frequency. Returns what node 1 got, and the closed form."""
    medium = SimMedium(truth)
    start = reading(truth, 1, time + 300)
    times = np.array([truth.time_at(1, start + n) for n in range(0, count - 600, 7)])
    expected = 0
    for node, frequency in tones.items():
        sent = reading(truth, node, time)
        assert medium.send(node, sent, np.exp(2j * np.pi * frequency * np.arange(count)))
        settings, error = truth.settings, truth.clock_ppm(node) * 1e-6
        on_air = frequency * (1 + error) + error * settings.carrier_hz / settings.sample_rate_hz
        response = np.array([truth.frequency_response(node, 1, on_air, t) for t in times])
        places = np.array([truth.clock(node, t) - sent for t in times])
        phase = 2 * np.pi * frequency * places + truth.phase(node, times) - truth.phase(1, times)
        expected = expected + response * np.exp(1j * phase)
    medium.capture(1, start, count - 600)
    (capture,) = medium.collect(1, start + count)
    return capture.samples[::7].astype(complex), expected


@given(st.integers(0, 1000), st.floats(-28 / 64, 28 / 64), st.sampled_from([0, 20, 150]))
def test_no_single_tone_is_interpolated_worse_than_47_db(seed, frequency, ppm):
    carrier_hz = 2.4e9 * 20 / max(ppm, 20)
    truth = scenario(
        seed=seed, fading="none", delay_spread_s=0, clock_error_ppm=ppm, carrier_hz=carrier_hz
    )
    got, expected = hear_tones(truth, {2: frequency}, count=2000)
    assert db(got - expected, expected) < -47


def test_interpolation_degrades_gently_past_the_edge():
    got, expected = hear_tones(scenario(fading="none", delay_spread_s=0), {2: 29 / 64})
    assert db(got - expected, expected) < -28


@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"sample_rate_hz": 2e6, "frequency_walk_hz": 20, "jitter_deg": 0.3},
        {"doppler_hz": 2000},
        {"doppler_hz": 300, "doppler_spectrum": "bell", "profile": "tgn-e", "moving_share": 0.5},
        {"positions_m": [[0, 0], [3, 4], [20, 1]]},
        {"delay_profile": [[0, 0], [130e-9, -3], [2e-6, -6]]},
    ],
)
@pytest.mark.parametrize("time", [60_000, 200_000_000])
def test_senders_add_each_through_its_own_link_and_oscillator(overrides, time):
    got, expected = hear_tones(scenario(**overrides), {2: 0.41, 3: -0.17}, time)
    assert db(got - expected, expected) < -50


def test_one_oscillator_drives_carrier_and_sample_clock():
    truth = scenario(phase_walk_deg=0)
    ratio = (1 + truth.clock_ppm(2) * 1e-6) / (1 + truth.clock_ppm(1) * 1e-6)
    for sent in (0.0, 0.05):
        got, _ = hear_tones(truth, {2: sent}, count=30_000)
        heard = np.polyfit(7 * np.arange(len(got)), np.unwrap(np.angle(got)), 1)[0] / (2 * np.pi)
        assert heard == pytest.approx((120 + sent) * ratio - 120, abs=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_a_full_band_burst_matches_fft_resampling_to_its_very_edges(seed):
    truth = scenario(seed=seed, clock_error_ppm=0, phase_walk_deg=0)
    frequencies = np.fft.fftfreq(2048)
    burst = np.fft.ifft(np.fft.fft(noise(2048)) * (np.abs(frequencies) < EDGE))[:1000]
    burst *= np.hanning(1000)
    medium, sent, start = SimMedium(truth), reading(truth, 2, 5000), reading(truth, 1, 4500)
    medium.send(2, sent, burst)
    medium.capture(1, start, 2048)
    delay = truth.time_at(2, sent) - truth.time_at(1, start)
    phase = truth.phase(2, 0) - truth.phase(1, 0) - 2 * np.pi * frequencies * delay
    response = truth.frequency_response(2, 1, frequencies) * np.exp(1j * phase)
    expected = np.fft.ifft(np.fft.fft(burst, 2048) * response)
    assert db(medium.collect(1, start + 2048)[0].samples - expected, expected) < -54


@given(st.lists(st.integers(0, 3000), max_size=5), st.integers(0, 3000), st.integers(1, 500))
def test_cutting_sends_and_windows_changes_nothing(cuts, offset, count):
    truth, burst = scenario(snr_db=20), noise(3000)
    sent, start = reading(truth, 2, 5000), reading(truth, 1, 4900)
    whole, cut = SimMedium(truth), SimMedium(truth)
    whole.send(2, sent, burst)
    whole.capture(1, start, 3500)
    edges = [0, *sorted(cuts), 3000]
    for first, last in pairwise(edges):
        cut.send(2, sent + first, burst[first:last])
    cut.capture(1, start + offset, count)
    expected = whole.collect(1, start + 3500)[0].samples[offset : offset + count]
    np.testing.assert_allclose(cut.collect(1, start + 3500)[0].samples, expected, atol=1e-4)


def test_noise_is_white_gaussian_and_each_nodes_own():
    medium = SimMedium(scenario("ideal", snr_db=20))
    for node in (1, 2):
        medium.capture(node, 0, 2**20)
    one, other = (medium.collect(node, 2**20)[0].samples.astype(complex) * 10 for node in (1, 2))
    assert np.mean(np.abs(one) ** 2) == pytest.approx(1, abs=0.004)
    assert stats.kstest(one.view(float) * np.sqrt(2), "norm").pvalue > 0.01
    assert np.sum(np.abs(one) ** 2 > 9) == pytest.approx(2**20 * np.exp(-9), rel=0.3)
    spectrum = np.fft.fft(one)
    for partner in (one, one.conj(), other):
        correlation = np.fft.ifft(spectrum * np.fft.fft(partner).conj()) / 2**20
        assert np.abs(correlation[1:]).max() < 7 / 2**10


def run_rounds(truth, order):
    medium, heard = SimMedium(truth), {}
    lead = medium.info().lead_samples
    for turn in range(4):
        time = lead + 100 + 5000 * turn
        for node in order:
            until = reading(truth, node, time - lead - 10 * node)
            heard[turn, node] = [c.samples.tobytes() for c in medium.collect(node, until)]
            start = reading(truth, node, time)
            if (node + turn) % 2:
                assert medium.send(node, start, noise(5004, node))
            else:
                for first in range(0, 5000, 975):
                    assert medium.capture(node, start + first, 1000)
    return heard


def test_the_order_of_nodes_within_a_round_changes_no_bit():
    truth = scenario(nodes=4, snr_db=20, transmit_evm_db=-30)
    heard = run_rounds(truth, [1, 2, 3, 4])
    assert sum(map(len, heard.values())) > 20
    assert heard == run_rounds(pickle.loads(pickle.dumps(truth)), [4, 2, 3, 1])


def test_time_moves_only_forward_and_only_by_collect():
    medium = SimMedium(scenario())
    radio, other = MediumRadio(medium, 1), MediumRadio(medium, 2)
    now, other_now = radio.now(), other.now()
    assert radio.info[:3] == (20e6, 2.4e9, 3000)
    assert not radio.send(now + 2999, noise(10))
    assert radio.send(now + 3000, noise(10))
    assert not radio.capture(now - 1, 10)
    assert radio.capture(now + 50, 100) and radio.capture(now, 100)
    assert radio.now() == now
    assert radio.collect(now + 99) == []
    assert radio.now() == now + 99
    other.collect(other_now + 1000)
    assert radio.collect(now) == []
    assert radio.now() == pytest.approx(now + 1000, abs=1)
    assert [capture.start for capture in radio.collect(now + 150)] == [now + 50, now]
    medium.close()
    with pytest.raises(RunFailed, match="closed"):
        radio.collect(now + 2000)


@pytest.mark.parametrize("hear_self", [False, True])
def test_a_node_hears_itself_only_on_request(hear_self):
    medium = SimMedium(scenario(), hear_self)
    start, tone = medium.now(1) + 3000, np.exp(0.7j * np.arange(1000))
    medium.send(1, start, tone)
    medium.capture(1, start + 100, 800)
    got = medium.collect(1, start + 1000)[0].samples
    assert db(got - hear_self * tone[100:900], tone) < -50


def heard_around_a_send(medium, truth):
    """What node 1 hears of node 2's steady tone, from 100 samples before its own send of 300."""
    start = reading(truth, 1, 5000)
    medium.send(2, reading(truth, 2, 4000), np.ones(4000))
    medium.send(1, start, noise(300))
    heard = []
    for first in range(start - 100, start + 900, 50):
        medium.capture(1, first, 50)
        heard.append(medium.collect(1, first + 50)[0].samples)
    medium.close()
    return np.concatenate(heard)


@pytest.mark.parametrize("radio", ["sim", pytest.param("gnuradio", marks=needs_gnuradio)])
@pytest.mark.parametrize(("turnaround_s", "deaf_after"), [(2e-6, 40), (20.01e-6, 401)])
def test_a_node_hears_nothing_while_it_sends_or_turns_round(radio, turnaround_s, deaf_after):
    truth = scenario(turnaround_s=turnaround_s, fading="none", delay_spread_s=0, snr_db=60)
    medium = {"sim": SimMedium, "gnuradio": GnuRadioMedium}[radio](truth)
    assert medium.info().turnaround_samples == deaf_after
    heard = heard_around_a_send(medium, truth)
    deaf = np.abs(heard) < 0.01
    assert np.flatnonzero(deaf).tolist() == list(range(100, 400 + deaf_after))
    assert db(heard[deaf], heard[~deaf]) == pytest.approx(-60, abs=1)


@needs_gnuradio
@pytest.mark.parametrize("doppler_hz", [2.67, 100, 900])
def test_gnuradio_gives_a_moving_rooms_very_samples(doppler_hz):
    """Any larger difference flips feedback bits, and two runs then take different courses."""
    truth = scenario("office", doppler_hz=doppler_hz)
    sim, gnuradio = (heard_around_a_send(one(truth), truth) for one in (SimMedium, GnuRadioMedium))
    assert db(gnuradio - sim, sim) < -118


def test_a_node_that_hears_itself_is_never_deaf():
    truth = scenario(turnaround_s=2e-6, fading="none", delay_spread_s=0)
    medium = SimMedium(truth, hear_self=True)
    assert medium.info().turnaround_samples == 0
    assert np.abs(heard_around_a_send(medium, truth)[416:]) == pytest.approx(1, abs=0.01)


def test_memory_stays_flat_though_a_node_goes_silent():
    truth, burst = scenario(), noise(10_000)
    medium = SimMedium(truth)
    medium.capture(3, medium.now(3), 20_000)
    sizes = []
    tracemalloc.start()
    for turn in range(60):
        medium.send(2, medium.now(2) + 3000, burst)
        medium.capture(1, medium.now(1), 10_000)
        assert len(medium.collect(1, medium.now(1) + 10_000)) == 1
        if turn in (10, 59):
            sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] < sizes[0] + burst.nbytes


@pytest.mark.parametrize("preset", ["indoor", "office", "pluto-free"])
def test_the_closed_form_holds_as_well_after_ten_hours_of_silence(preset):
    front_ends = dict.fromkeys(["transmit_evm_db", "clip_headroom_db", "converter_bits"])
    front_ends |= dict.fromkeys(["dc_offset_dbc", "lo_leakage_dbc"])
    truth = scenario(preset, iq_gain_percent=0, iq_phase_deg=0, jitter_deg=0, **front_ends)
    late = 36_000 * truth.settings.sample_rate_hz
    heard, expected = hear_tones(truth, {2: 0.3, 3: -0.2}, late, count=2000)
    # A closed form takes no account of how far a walking carrier has gone, and the links do.
    assert db(heard - expected, expected) < (-35 if preset == "pluto-free" else -50)


def test_a_gap_costs_no_memory_and_moves_the_clocks_exactly():
    medium = SimMedium(scenario("office"))
    tracemalloc.start()
    for until in 10**6, 10**9 + 1, 10**12 + 1:
        assert medium.collect(2, until) == [] and medium.now(2) == until
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 10_000
    with pytest.raises(BadInput, match=r"runs for 8.8e\+05 s"):
        medium.collect(2, 10**14)


@pytest.mark.parametrize("gap_s", [1e-4, 1, 3600])
def test_over_a_gap_the_phase_walks_and_the_room_fades_as_their_laws_say(gap_s):
    truth, start = scenario(nodes=24, doppler_hz=2000, clock_error_ppm=0, delay_spread_s=0), 7e11
    times = start + np.array([0, gap_s * 20e6])
    walks = [np.diff(truth.phase(node, times + n * times[1])) for node in (1, 2) for n in range(20)]
    assert np.degrees(np.std(walks)) == pytest.approx(0.5 * np.sqrt(gap_s / 1e-3), rel=0.3)
    links = [link for (one, other), link in truth.links.items() if one < other]
    before, after = (np.array([link.response(0, time) for link in links]) for time in times)
    correlation = np.vdot(before, after) / np.vdot(before, before)
    assert correlation == pytest.approx(special.j0(2 * np.pi * 2000 * gap_s), abs=0.15)


def test_a_clock_that_has_walked_far_still_keeps_time_and_one_past_all_reason_is_refused():
    truth = scenario(frequency_walk_hz=1000)  # 100 ppm rms after 1,440 s
    assert truth.time_at(1, truth.clock(1, 3e10)) == pytest.approx(3e10, abs=1e-3)
    with pytest.raises(BadInput, match="frequency_walk_hz takes the clocks over 250 ppm"):
        truth.clock(1, 3e11)
