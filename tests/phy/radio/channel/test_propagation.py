"""The standard models against their formulas, their published figures and quadriga-lib."""

import numpy as np
import pytest
import quadriga_lib
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats

from phy.radio.channel.propagation import LinkModel, delay_profile
from phy.radio.settings import channel_settings

RATE_HZ = 20e6


def draw(count=1500, seed=0, preset="indoor", **overrides):
    room, rng = LinkModel(channel_settings(preset, overrides), 32), np.random.default_rng(seed)
    return [room.draw_links(1, 2, (1, 1), rng)[0, 0] for _ in range(count)]


def gains(links, time_s=0.0):
    return np.array([link.gains(time_s * RATE_HZ) for link in links])


def rms_spread(delays, powers):
    return np.sqrt(np.cov(delays, aweights=powers, ddof=0))


def correlation(one, other):
    return np.vdot(other, one) / np.vdot(other, other)


@pytest.mark.parametrize(
    ("profile", "spread_ns"),
    [("tgn-b", 15.6), ("tgn-d", 50.2), ("tgn-e", 99.0), *((f"tdl-{x}", 70) for x in "abcde")],
)
def test_a_profile_has_its_delay_spread_and_frequency_correlation(profile, spread_ns):
    scaled = {"delay_spread_s": spread_ns * 1e-9} if profile.startswith("tdl") else {}
    links = draw(profile=profile, **scaled)
    delays, powers = np.array(links[0].delays), np.mean(np.abs(gains(links)) ** 2, axis=0)
    assert powers.sum() == pytest.approx(1, abs=0.04)
    assert rms_spread(delays, powers) / RATE_HZ * 1e9 == pytest.approx(spread_ns, rel=0.03)
    # From the taps that the medium uses, against the transform of the power delay profile.
    frequencies = np.array([-0.2, -0.15, 0.0, 0.3])
    taps = np.array([link.taps for link in links])
    places = links[0].first_delay + np.arange(taps.shape[1])
    responses = taps @ np.exp(-2j * np.pi * np.outer(places, frequencies))
    for n in (1, 2, 3):
        expected = powers @ np.exp(-2j * np.pi * (frequencies[n] - frequencies[0]) * delays)
        assert correlation(responses[:, n], responses[:, 0]) == pytest.approx(expected, abs=0.07)


def quadriga_tgn(model, **options):
    antenna = quadriga_lib.arrayant.generate("omni")
    (link,) = quadriga_lib.channel.get_ieee_indoor(
        antenna, antenna, model, 2.4e9, Doppler_effect=0, stack=True, **options
    )
    return link


@pytest.mark.parametrize(
    ("model", "metres", "rice_db"),
    [("B", 30, None), ("D", 30, None), ("E", 30, None), ("B", 3, 0), ("D", 3, 3), ("E", 3, 6)],
)
def test_tgn_has_quadrigas_power_at_each_delay(model, metres, rice_db):
    theirs = quadriga_tgn(model, Dist_m=np.array([metres], float), seed=1)
    delays_ns, tap = np.unique(np.round(theirs["delay"][0, 0, :, 0] * 1e9), return_inverse=True)
    powers = np.bincount(tap, theirs["path_gain"][:, 0])
    links = draw(profile=f"tgn-{model}", rice_factor_db=rice_db)
    assert np.array(links[0].delays) / RATE_HZ * 1e9 == pytest.approx(delays_ns)
    assert np.mean(np.abs(gains(links)) ** 2, axis=0) == pytest.approx(powers / powers.sum(), 0.1)
    table = delay_profile(channel_settings("indoor", {"profile": f"tgn-{model}"}))[1]
    assert table == pytest.approx(powers / powers.sum(), rel=0.005)
    if rice_db is not None:
        sight = abs(links[0].rays[0, -1]) ** 2
        assert sight == pytest.approx(theirs["path_gain"][0, 0] / powers.sum(), rel=0.01)


@pytest.mark.parametrize(
    ("overrides", "rice_db"),
    [
        ({"rice_factor_db": 6}, 6),
        ({"rice_factor_db": 0, "profile": "tgn-b"}, 0),
        ({"profile": "tdl-d"}, 13.3),
        ({"profile": "tdl-e"}, 22),
        ({"profile": "tdl-d", "rice_factor_db": 3}, 3),
    ],
)
def test_the_first_path_is_rician_and_the_next_rayleigh(overrides, rice_db):
    sizes = np.abs(gains(draw(**overrides)))
    sizes /= np.sqrt(np.mean(sizes**2, axis=0))
    factor = 10 ** (rice_db / 10)
    rice = stats.rice(np.sqrt(2 * factor), scale=np.sqrt(0.5 / (factor + 1)))
    assert stats.kstest(sizes[:, 0], rice.cdf).pvalue > 0.01
    assert stats.kstest(sizes[:, 1] ** 2, "expon").pvalue > 0.01


def clarke(cycles):
    return special.j0(2 * np.pi * cycles)


def bell(cycles):
    def part(lag):
        return integrate.quad(lambda f: 1 / (1 + 9 * f * f), 0, 5, weight="cos", wvar=lag)[0]

    return part(2 * np.pi * cycles) / part(0)


@pytest.mark.parametrize("share", [1, 0.2, 0])
@pytest.mark.parametrize("spectrum", [clarke, bell])
def test_a_channel_ages_as_its_spectrum_and_moving_share_say(spectrum, share):
    links = draw(600, doppler_hz=10, doppler_spectrum=spectrum.__name__, moving_share=share)
    first = gains(links)
    for lag_s in (1e-3, 0.01, 0.04, 0.06, 3.0):
        later, expected = gains(links, lag_s), 1 - share + share * spectrum(10 * lag_s)
        assert np.sum(np.abs(later) ** 2) / len(links) == pytest.approx(1, abs=0.08)
        change = np.sum(np.abs(later - first) ** 2) / len(links)
        assert change == pytest.approx(2 * (1 - expected), rel=0.1, abs=1e-9)


def test_a_line_of_sight_is_still_except_in_the_tdl_models():
    moving = {"rice_factor_db": 80, "doppler_hz": 10, "count": 1}
    for profile, shift_hz in (("tgn-d", 0), ("tdl-d", 7)):
        links = draw(profile=profile, **moving)
        turned = gains(links, 0.01)[0, 0] / gains(links)[0, 0]
        assert turned == pytest.approx(np.exp(2j * np.pi * shift_hz * 0.01), abs=1e-3)


@given(st.floats(0, 1), st.sampled_from(["clarke", "bell"]), st.integers(0, 99))
def test_how_a_room_moves_does_not_change_where_it_starts(share, spectrum, seed):
    motion = {"moving_share": share, "doppler_spectrum": spectrum, "doppler_hz": 5}
    still, moving = (gains(draw(1, seed, profile="tdl-d", **more)) for more in ({}, motion))
    np.testing.assert_allclose(moving, still)


def test_office_is_tgn_d_moving_with_links_spread_over_10_db():
    links = draw(preset="office")
    powers = np.abs(gains(links)) ** 2
    assert rms_spread(links[0].delays, powers.mean(axis=0)) == pytest.approx(1.004, rel=0.03)
    strengths_db = 10 * np.log10([np.sum(np.abs(link.rays) ** 2) for link in links])
    assert np.ptp(np.quantile(strengths_db, [0.1, 0.9])) == pytest.approx(8, abs=0.3)
    # Held for 25 ms, the channel is good to -8 dB.
    change = np.mean(np.abs(gains(links, 0.025) - gains(links)) ** 2) / powers.mean()
    assert 10 * np.log10(change) == pytest.approx(-8, abs=0.7)
