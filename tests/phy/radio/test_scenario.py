"""Draws against the statistics that their settings state."""

import subprocess
import sys

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from phy.errors import BadInput
from phy.radio.scenario import draw_scenario
from phy.radio.settings import PRESETS, changes_from_preset, channel_settings, idle_settings
from phy.radio.sim.medium import SimMedium


def scenario(preset="indoor", nodes=2, seed=0, **overrides):
    return draw_scenario(channel_settings(preset, overrides), nodes, seed)


def links(truth):
    return [link for (sender, listener), link in truth.links.items() if sender < listener]


def db(power):
    return 10 * np.log10(power)


@pytest.mark.parametrize(("rate_hz", "spread_s"), [(20e6, 50e-9), (2e6, 50e-9), (20e6, 150e-9)])
def test_taps_are_rayleigh_with_the_stated_spread(rate_hz, spread_s):
    drawn = links(scenario(nodes=60, sample_rate_hz=rate_hz, delay_spread_s=spread_s))
    powers = np.abs([link.gains(0) for link in drawn]) ** 2
    profile, delays_s = powers.mean(axis=0), np.array(drawn[0].delays) / rate_hz
    assert profile.sum() == pytest.approx(1, abs=0.05)
    assert np.sqrt(np.cov(delays_s, aweights=profile, ddof=0)) == pytest.approx(spread_s, rel=0.03)
    assert stats.linregress(delays_s, np.log(profile)).rvalue < -0.999
    assert stats.kstest(powers[:, 1] / profile[1], "expon").pvalue > 0.01


def test_a_seed_gives_the_same_room_whatever_else_changes():
    frequencies_hz = np.linspace(-8e5, 8e5, 9)
    expected = scenario(seed=3).frequency_response(1, 2, frequencies_hz / 20e6)
    for other in (
        scenario(seed=3, nodes=7, snr_db=5, lead_time_s=0.1, doppler_hz=9),
        scenario("pluto-free", seed=3),
    ):
        frequencies = frequencies_hz / other.settings.sample_rate_hz
        np.testing.assert_allclose(other.frequency_response(1, 2, frequencies), expected)
        np.testing.assert_allclose(other.frequency_response(2, 1, frequencies), expected)
    assert not np.allclose(scenario(seed=4).frequency_response(1, 2, 0), expected[4])


def test_ideal_is_flat_with_perfect_clocks():
    truth = scenario("ideal")
    assert np.ptp(np.abs(truth.frequency_response(1, 2, np.linspace(-0.5, 0.5)))) < 1e-12
    assert (truth.clock(2, 1e9), truth.phase(2, 1e9)) == (1e9, 0)


def test_the_released_rooms_are_drawn_as_they_were():
    truth = scenario(nodes=3, doppler_hz=3, near_far_db=10)
    assert truth.frequency_response(1, 3, 0.2, time=1e6) == pytest.approx(
        0.6816787 - 0.9417292j, abs=1e-6
    )


def test_path_loss_by_matrix_position_and_spread():
    flat = {"fading": "none", "delay_spread_s": 0}
    truth = scenario(path_loss_db=[[0, 7], [-3, 0]], **flat)
    assert db([truth.links[1, 2].power, truth.links[2, 1].power]) == pytest.approx([-7, 3], 1e-4)
    truth = scenario(positions_m=[[0, 0], [30, 40]], **flat)
    low, high = truth.frequency_response(1, 2, [0, 0.01])
    assert db(abs(low) ** 2) == pytest.approx(-30)
    assert np.angle(low / high) / (2 * np.pi * 0.01 * 20e6) == pytest.approx(166.8e-9, rel=1e-3)
    powers = [link.power for link in links(scenario(nodes=60, near_far_db=20, **flat))]
    assert np.ptp(db(powers)) == pytest.approx(20, abs=0.1)
    assert np.mean(powers) == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("preset", "ppm"), [("indoor", 20), ("pluto-free", 25), ("pluto-shared", 0)]
)
def test_clock_errors_fill_their_range(preset, ppm):
    truth = scenario(preset, nodes=50)
    errors = [(truth.clock(n, 1e5) - truth.clock(n, 0) - 1e5) * 10 for n in range(1, 51)]
    assert (min(errors), max(errors)) == pytest.approx((-ppm, ppm), rel=0.15, abs=1e-3)


def degrees(truth, times):
    return np.degrees(truth.phase(1, times))


@pytest.mark.parametrize("lag_s", [1e-4, 1e-3, 0.1])
def test_phase_walks_half_a_degree_in_a_millisecond(lag_s):
    steps = np.diff(degrees(scenario(clock_error_ppm=0), 20e6 * lag_s * np.arange(4000)))
    assert steps.std() == pytest.approx(0.5 * np.sqrt(lag_s / 1e-3), rel=0.04)
    assert abs(np.corrcoef(steps[1:], steps[:-1])[0, 1]) < 0.05


def test_pluto_shared_has_its_walk_and_jitter():
    steps = np.diff(degrees(scenario("pluto-shared", jitter_deg=0), 2e6 * np.arange(4000)))
    assert steps.std() == pytest.approx(1, rel=0.04)
    jitter = degrees(scenario("pluto-shared", phase_walk_deg=0), 1001 * np.arange(4000))
    assert jitter.std() == pytest.approx(0.3, rel=0.04)


def test_pluto_free_carriers_walk_5_hz_in_25_ms_and_take_the_clock_along():
    truth = scenario("pluto-free", phase_walk_deg=0, jitter_deg=0)
    times = 50_000 * np.arange(4000)
    frequency_hz = (degrees(truth, times + 200) - degrees(truth, times)) / 360 / 1e-4
    assert np.diff(frequency_hz).std() == pytest.approx(5, rel=0.04)
    gained_s = (truth.clock(1, 2e8) - truth.clock(1, 0) - 2e8) / 2e6
    assert np.diff(degrees(truth, [0, 2e8])) / 360 == pytest.approx(gained_s * 2.4e9, rel=1e-9)
    assert truth.time_at(1, truth.clock(1, 2e8)) == pytest.approx(2e8, abs=1e-4)


def through_front_ends(samples, snr_db=200, **overrides):
    """What node 2 hears of node 1 over a link of gain 1, and what it hears after."""
    truth = scenario("ideal", fading="none", snr_db=snr_db, **overrides)
    medium = SimMedium(truth)
    medium.send(1, 4096, samples)
    medium.capture(2, 4096, len(samples))
    medium.capture(2, 5000 + len(samples), 1000)
    during, after = (c.samples / truth.links[1, 2].taps[0] for c in medium.collect(2, 10**6))
    return during, after


TONE = np.exp(2j * np.pi * 1001 / 2**15 * np.arange(2**15))


def level_db(samples, reference):
    return db(np.abs(np.mean(samples * reference.conj())) ** 2)


@pytest.mark.parametrize(("setting", "level"), [("snr_db", 17), ("transmit_evm_db", -40)])
def test_noise_and_evm_have_their_levels(setting, level):
    heard, _ = through_front_ends(TONE, **{setting: level})
    assert db(np.var(heard - TONE)) == pytest.approx(-abs(level), abs=0.1)


def test_leakage_comes_with_a_send_and_dc_always():
    during, after = through_front_ends(TONE, lo_leakage_dbc=-50)
    assert db(abs(during.mean()) ** 2) == pytest.approx(-50, abs=0.1)
    assert abs(after).max() < 1e-8
    for heard in through_front_ends(TONE, dc_offset_dbc=-45):
        assert db(abs(heard.mean()) ** 2) == pytest.approx(-45, abs=0.1)


def test_iq_imbalance_gives_the_textbook_image_at_each_end():
    front_end = scenario("pluto-shared").front_ends[1]
    expected = db((0.002**2 + np.radians(0.2) ** 2) / 4)
    sent, heard = TONE.astype(np.complex64), TONE.astype(np.complex64)
    front_end.transmitter.mix(sent)
    front_end.receive(heard)
    assert level_db(sent, TONE.conj()) == pytest.approx(expected, abs=0.1)
    assert level_db(heard, TONE.conj()) == pytest.approx(expected, abs=0.2)


def test_clipping_and_quantisation_have_their_levels():
    rail_limit = 10 ** (12 / 20) / np.sqrt(2)
    heard, _ = through_front_ends(100 * TONE, clip_headroom_db=12)
    assert abs(heard).max() <= np.sqrt(2) * rail_limit * 1.001
    sent = (100 * TONE).astype(np.complex64)
    scenario(clip_headroom_db=12).front_ends[1].transmit(0, sent)
    assert sent.real.max() == pytest.approx(rail_limit) == -sent.imag.min()
    heard, _ = through_front_ends(TONE, clip_headroom_db=12, converter_bits=12)
    step = 2 * rail_limit / 2**12
    assert db(np.var(heard - TONE)) == pytest.approx(db(2 * step**2 / 6), abs=0.3)  # two converters


@pytest.mark.parametrize("smoothness", [1, 3])
def test_the_amplifier_compresses_as_rapps_model_and_keeps_the_phase(smoothness):
    amplifier = {"amplifier_backoff_db": 20 * np.log10(2), "amplifier_smoothness": smoothness}
    for drive, gain in ((0.02, 1), (2, 2 ** (-0.5 / smoothness)), (200, 0.01)):
        heard, _ = through_front_ends(drive * TONE[:500], **amplifier)
        np.testing.assert_allclose(heard, gain * drive * TONE[:500], rtol=1e-3)


def test_a_change_displaces_what_it_contradicts_and_every_change_is_listed():
    placed = channel_settings("office", {"positions_m": [[0, 0], [1, 1]], "fading": "none"})
    assert changes_from_preset("office", placed) == {
        "fading": "none",
        "doppler_hz": 0,
        "positions_m": ((0, 0), (1, 1)),
        "near_far_db": 0,
    }
    assert not any(changes_from_preset(name, channel_settings(name)) for name in PRESETS)


def test_numbers_may_be_text_and_names_in_any_case():
    typed = {"doppler_hz": "3", "doppler_spectrum": "Bell", "profile": "TDL-A"}
    assert changes_from_preset("indoor", channel_settings("indoor", typed)) == {
        "doppler_hz": 3,
        "doppler_spectrum": "bell",
        "profile": "tdl-a",
    }


OTHER_VALUES = {
    "fading": "none",
    "profile": "tdl-a",
    "delay_profile": ((0.0, 0.0), (1e-7, -3.0)),
    "doppler_spectrum": "bell",
    "positions_m": ((0.0, 0.0), (3.0, 9.0)),
    "shared_reference": True,
    "moving_share": 0.0,
    "amplifier_backoff_db": 3.0,
    "rice_factor_db": 3.0,
    "doppler_hz": 50.0,
    "frequency_walk_hz": 50.0,
    "phase_walk_deg": 0.0,
}


def heard_in(settings):
    medium = SimMedium(draw_scenario(settings, 2, seed=0))
    medium.send(1, medium.now(1) + 10**5, TONE[:200])
    medium.capture(2, medium.now(2) + 10**5, 200)
    return medium.collect(2, 10**7)[0].samples


@pytest.mark.parametrize("other", OTHER_VALUES)
def test_a_setting_is_called_idle_exactly_when_it_changes_no_sample(other):
    room = replace(PRESETS["indoor"], **{other: OTHER_VALUES[other]})
    scaled = ["delay_spread_s", "path_loss_exponent", "reference_distance_m", "clock_error_ppm"]
    scaled += ["phase_walk_interval_s", "frequency_walk_interval_s", "amplifier_smoothness"]
    changes = OTHER_VALUES | {name: getattr(room, name) / 2 for name in scaled}
    heard = heard_in(room)
    for name in changes.keys() - {other, "fading", "doppler_hz" if other == "fading" else ""}:
        same = np.allclose(heard, heard_in(replace(room, **{name: changes[name]})), atol=1e-6)
        assert same == (name in idle_settings(room)), name


def test_without_fading_a_line_of_sight_keeps_its_mean_power():
    sizes = [
        abs(link.gains(0)) for link in links(scenario(nodes=4, profile="tdl-d", fading="none"))
    ]
    assert np.ptp(sizes, axis=0).max() < 1e-9 and np.sum(sizes[0] ** 2) == pytest.approx(1)


def test_without_multipath_every_link_has_a_gain_of_one():
    room = channel_settings("office", {"rice_factor_db": 3, "moving_share": 0.5})
    truth = draw_scenario(room.without_multipath(), 2, seed=0)
    assert np.abs(truth.frequency_response(1, 2, [0, 0.3], time=1e7)) == pytest.approx(1)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"snr": 3}, "Did you mean 'snr_db'"),
        ({"snr_db": "high"}, "channel.snr_db cannot be 'high'"),
        ({"doppler_spectrum": "jakes"}, "cannot be 'jakes': choose from clarke, bell"),
        ({"positions_m": [[0, 0], [1, "far"]]}, "channel.positions_m cannot be"),
        ({"snr_db": float("nan")}, "snr_db"),
        ({"doppler_hz": -1}, "doppler_hz"),
        ({"delay_spread_s": 0.05}, "in seconds"),
        ({"profile": "tdl-e", "delay_spread_s": 3e-6}, "in seconds"),
        ({"profile": "tgn-c"}, "choose from exponential, tgn-b"),
        ({"profile": "TGn-D", "delay_spread_s": 1e-7}, "delays are fixed"),
        ({"profile": "tgn-d", "delay_profile": [[0, 0]]}, "keep one"),
        ({"measured_channel": "room.npz", "rice_factor_db": 3}, "rice_factor_db does nothing"),
        ({"converter_bits": 12}, "clip_headroom_db"),
        ({"near_far_db": 3, "positions_m": [[0, 0], [1, 1]]}, "keep one"),
        ({"path_loss_db": [[0, 1]]}, "square"),
        ({"positions_m": [[0, 0], [1, 1], [2, 2]]}, "describes 3 nodes but the run has 2"),
        ({"positions_m": [[1, 1], [1, 1]]}, "0 m apart"),
        ({"measured_channel": "/no/such/run"}, "cannot read"),
    ],
)
def test_bad_settings_say_why(overrides, message):
    with pytest.raises(BadInput, match=message):
        scenario(**overrides)


def test_an_unknown_preset_lists_the_known():
    with pytest.raises(BadInput, match=", ".join(PRESETS)):
        channel_settings("outdoor")


def test_settings_load_without_numpy():
    code = "import sys, phy.radio.settings; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
