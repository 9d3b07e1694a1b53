from contextlib import suppress

import msgspec
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

from phy.coding import bit_llrs, constellation, map_bits
from phy.coding.mcs import MODULATIONS
from phy.error_rate import (
    confidence_interval,
    equalised_symbols,
    measure_error_rate,
    textbook_raw_ber,
    waterfall,
)
from phy.errors import BadInput
from phy.radio.settings import PRESETS, ChannelSettings, channel_settings

WHITE = PRESETS["indoor"].without_multipath()
SUBCARRIER_GAIN_DB = 10 * np.log10(64 / 56)


@pytest.mark.parametrize(("errors", "frames"), [(0, 100), (7, 100), (100, 100)])
def test_the_interval_for_a_fixed_number_of_frames_is_scipys(errors, frames):
    expected = stats.binomtest(errors, frames).proportion_ci()
    assert confidence_interval(errors, frames, False) == pytest.approx(tuple(expected))


def test_the_interval_for_a_fixed_number_of_errors_follows_the_negative_binomial():
    low, high = confidence_interval(10, 200, True)
    assert stats.nbinom.cdf(190, 10, low) == pytest.approx(0.025)
    assert stats.nbinom.sf(189, 10, high) == pytest.approx(0.025)


def test_a_point_ends_at_whichever_limit_comes_first():
    bad, good = (
        measure_error_rate("qpsk-1/2", snr, WHITE, target_errors=5, max_frames=20)
        for snr in (-1, 3)
    )
    assert (bad.frames, bad.errors, good.frames, good.errors) == (5, 5, 20, 0)


def test_the_waterfall_brackets_the_ideal_receivers_threshold():
    points = list(waterfall("64qam-3/4", WHITE, target_errors=10, max_frames=40))
    assert all((point.rate > 0.2) == (point.snr_db < 15.3) for point in points)
    assert points[0].rate == 1 and points[-1].errors == 0


@pytest.mark.parametrize("preset", PRESETS)
def test_every_preset_carries_frames_and_repeats_exactly(preset):
    runs = [measure_error_rate("qpsk-1/2", 30, PRESETS[preset], max_frames=15) for _ in range(2)]
    assert runs[0] == runs[1] and runs[0].errors <= 1


def test_a_room_of_several_nodes_gives_its_first_link():
    room = channel_settings("indoor", {"path_loss_db": [[0, 60, 0], [60, 0, 0], [0, 0, 0]]})
    assert measure_error_rate("qpsk-1/2", 30, room, max_frames=3).rate == 1


@pytest.mark.parametrize("weak", ["link", "time"])
def test_frames_meet_all_the_links_and_times_of_a_channel_file(tmp_path, weak):
    gains = np.zeros((100, 3, 3, 1), complex)  # node 3 has no links, and is never drawn
    gains[:, 0, 1] = gains[:, 1, 0] = 1
    gains[np.s_[:, 1, 0] if weak == "link" else np.s_[50:]] *= 0.001
    np.savez(tmp_path / "c.npz", gains=gains, delays_s=[0], interval_s=1e-3)
    room = channel_settings("indoor", {"measured_channel": tmp_path / "c.npz"})
    point = measure_error_rate("qpsk-1/2", 10, room, payload_bytes=50, max_frames=60)
    assert 0.3 < point.rate < 0.7


@pytest.mark.parametrize("modulation", MODULATIONS)
@pytest.mark.parametrize(("preset", "ber"), [("ideal", 1e-3), ("indoor", 1e-2)])
def test_raw_ber_in_white_noise_is_within_half_a_decibel_of_the_formula(modulation, preset, ber):
    """With free clocks, symbols fall between samples, which leaves an error of -49 dB."""
    room, bits = PRESETS[preset].without_multipath(), MODULATIONS[modulation]

    def formula(snr_db):
        snr, points = 10 ** ((snr_db + SUBCARRIER_GAIN_DB) / 10), 2**bits
        if bits == 1:
            return stats.norm.sf(np.sqrt(2 * snr))
        return 4 / bits * (1 - points**-0.5) * stats.norm.sf(np.sqrt(3 * snr / (points - 1)))

    snr_db = optimize.brentq(lambda snr_db: formula(snr_db) - ber, 0, 50)
    point = measure_error_rate(f"{modulation}-1/2", snr_db, room, max_frames=15)
    assert formula(snr_db + 0.5) < point.raw_ber < formula(snr_db - 0.5)
    assert point.evm_db == pytest.approx(-snr_db - SUBCARRIER_GAIN_DB, abs=0.5)
    assert textbook_raw_ber(f"{modulation}-1/2", snr_db, room) == pytest.approx(ber, rel=1e-3)


@pytest.mark.parametrize("modulation", ["16qam", "256qam"])
def test_the_textbook_curve_is_exact_where_errors_pass_the_nearest_point(modulation):
    random, bits = np.random.default_rng(0), MODULATIONS[modulation]
    sent = random.integers(0, 2, 50_000 * bits)
    noise = random.normal(0, 0.5**0.5, (50_000, 2)) @ [1, 1j]
    decided = bit_llrs(map_bits(sent, bits) + noise, 1e5, bits) < 0
    expected = textbook_raw_ber(f"{modulation}-1/2", -SUBCARRIER_GAIN_DB, WHITE)
    assert np.mean(decided != sent) == pytest.approx(expected, rel=0.01)


def test_the_textbook_curve_in_fading_is_the_mean_of_that_in_white_noise():
    def at(power):
        return textbook_raw_ber("64qam-1/2", 20 + 10 * np.log10(power), WHITE) * np.exp(-power)

    assert textbook_raw_ber("64qam-1/2", [20]) == pytest.approx([integrate.quad(at, 0, 30)[0]])


@pytest.mark.parametrize(
    "change",
    [{"near_far_db": 3}, {"rice_factor_db": 0}, {"profile": "tdl-d"}, {"fading": "none"}],
)
def test_other_rooms_have_no_textbook_curve(change):
    assert textbook_raw_ber("qpsk-1/2", 10, channel_settings("indoor", change)) is None


@pytest.mark.parametrize(("antennas", "snr_db"), [([1, 2], 10), ([2, 2], 18), ([2, 3], 10)])
def test_the_textbook_curve_with_antennas_is_that_of_zero_forcing(antennas, snr_db):
    gains = np.random.default_rng(0).normal(0, 0.5**0.5, (100_000, *antennas[::-1], 2)) @ [1, 1j]
    snrs = 1 / np.linalg.inv(gains.conj().mT @ gains)[:, 0, 0].real / antennas[0]
    expected = textbook_raw_ber("16qam-1/2", snr_db + 10 * np.log10(snrs), WHITE).mean()
    channel = channel_settings("indoor", {"antennas": antennas})
    assert textbook_raw_ber("16qam-1/2", snr_db, channel) == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize(("antennas", "snr_db"), [([1, 2], 14), ([2, 2], 22)])
def test_raw_errors_with_two_antennas_follow_the_textbook(antennas, snr_db):
    channel = channel_settings("indoor", {"antennas": antennas, "delay_spread_s": 70e-9})
    point = measure_error_rate("16qam-1/2", snr_db, channel, max_frames=200, target_errors=200)
    worst, best = textbook_raw_ber("16qam-1/2", [snr_db - 0.8, snr_db + 0.8], channel)
    assert best < point.raw_ber < worst


def test_the_raw_interval_holds_the_textbook_value_though_errors_cluster_in_faded_frames():
    options = {"payload_bytes": 200, "max_frames": 30}
    points = [measure_error_rate("16qam-1/2", 18, seed=seed, **options) for seed in range(10)]
    expected = textbook_raw_ber("16qam-1/2", 18)
    assert sum(point.raw_ber_low < expected < point.raw_ber_high for point in points) >= 8
    assert np.median([point.raw_ber_high / point.raw_ber_low for point in points]) < 2.5


def test_lost_frames_count_towards_the_raw_ber_unless_their_header_was_lost_too():
    lost, unheard = (measure_error_rate("64qam-5/6", snr, WHITE, max_frames=3) for snr in (8, -20))
    assert lost.rate == 1
    assert lost.raw_ber == pytest.approx(textbook_raw_ber("64qam-5/6", 8, WHITE), rel=0.05)
    assert unheard.raw_ber is unheard.evm_db is None
    assert not len(equalised_symbols("64qam-5/6", -20, WHITE))


def test_equalised_symbols_scatter_about_the_constellation_by_the_noise():
    symbols = equalised_symbols("16qam-1/2", 25, WHITE, count=3000)
    errors = abs(symbols[:, None] - constellation(4)).min(axis=1)
    assert symbols.shape == (3000,)
    assert 10 * np.log10(np.mean(errors**2)) == pytest.approx(-25 - SUBCARRIER_GAIN_DB, abs=0.3)


def corners():
    """The ends of each channel setting's range."""
    for field in msgspec.inspect.type_info(ChannelSettings).fields:
        kind = getattr(field.type, "types", [field.type])[0]
        if getattr(kind, "ge", None) is not None:
            yield from ((field.name, end) for end in (kind.ge, kind.le))


@given(st.sampled_from(list(PRESETS)), st.lists(st.sampled_from(list(corners())), max_size=8))
@example(
    "pluto-free",
    [
        ("frequency_walk_hz", 1000),
        ("carrier_hz", 1e6),
        ("lead_time_s", 10),
        ("frequency_walk_interval_s", 1e-6),
    ],
)
@pytest.mark.filterwarnings("error")
def test_settings_at_their_limits_give_a_rate_or_a_refusal(preset, changes):
    with suppress(BadInput):
        room = channel_settings(preset, dict(changes))
        point = measure_error_rate("qpsk-1/2", room.snr_db, room, payload_bytes=9, max_frames=1)
        assert point.rate in (0, 1) and np.isfinite(point.evm_db or 0)
