import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.rate_thresholds import Trial, fading_db
from phy.coding.mcs import MCS_TABLE, mcs_named
from phy.coding.quality import NEEDED_INFORMATION, SNR_GRID_DB, bit_information, headroom_db


def test_binary_signalling_carries_half_a_bit_at_the_textbook_snr():
    # Rate 1/2 on the binary-input Gaussian channel needs an Eb/N0 of 0.187 dB.
    assert np.interp(0.187 - 3.01, SNR_GRID_DB, bit_information(1)) == pytest.approx(0.5, abs=0.003)
    assert np.interp(0.187, SNR_GRID_DB, bit_information(2)) == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize("bits", [1, 2, 4, 6, 8, 10, 12])
def test_information_stays_under_shannons_limit_and_reaches_the_whole_symbol(bits):
    information = bits * bit_information(bits)
    assert np.all(information <= np.log2(1 + 10 ** (SNR_GRID_DB / 10)) + 1e-3)
    assert information[-1] == pytest.approx(bits, abs=1e-3)


def test_a_faded_channel_has_less_headroom_than_a_flat_one_of_equal_power():
    flat = np.full(52, 20.0)
    faded = 10 * np.log10(np.resize([199.0, 1.0], 52))
    margins = headroom_db(np.array([flat, faded]))
    assert margins.shape == (2, len(MCS_TABLE))
    assert np.all(margins[1] < margins[0])


@given(st.lists(st.floats(-20, 70), min_size=1, max_size=60), st.sampled_from(MCS_TABLE))
def test_headroom_is_the_drop_that_leaves_just_the_needed_information(sinr_db, mcs):
    def surplus(drop_db):
        curve = bit_information(mcs.bits_per_symbol)
        information = np.interp(np.array(sinr_db) - drop_db, SNR_GRID_DB, curve).mean()
        return information - NEEDED_INFORMATION[str(mcs.code_rate)]

    # Where the information is flat the drop is ill defined, so compare the information.
    assert abs(surplus(headroom_db([sinr_db])[0, mcs.index])) < 0.004


@pytest.mark.parametrize(("sinr_db", "sign"), [(np.nan, -1), (-np.inf, -1), (np.inf, 1)])
def test_extremes_give_finite_headroom_of_the_right_sign(sinr_db, sign):
    margins = sign * headroom_db(np.full((1, 52), sinr_db))
    assert np.all((margins > 30) & (margins <= 100))


@pytest.mark.parametrize(
    ("name", "fft_size", "spread_samples"),
    [("qpsk-2/3", 64, 0), ("64qam-1/2", 128, 3), ("1024qam-3/4", 64, 1), ("4096qam-5/6", 512, 1)],
)
def test_blocks_begin_to_fail_where_headroom_ends(name, fft_size, spread_samples):
    mcs = mcs_named(name)
    gains_db = fading_db(np.random.default_rng(1), 100, fft_size, spread_samples)
    edge_db = gains_db - headroom_db(gains_db)[:, [mcs.index]]
    trial = Trial(mcs, gains_db)
    assert trial.loss(edge_db + 0.3) < 0.01 < trial.loss(edge_db - 0.3)
