import numpy as np
import pytest

from phy.coding.mcs import MCS_TABLE
from phy.coding.quality import SNR_GRID_DB, bit_information, headroom_db


def test_binary_signalling_carries_half_a_bit_at_the_textbook_snr():
    # Rate 1/2 on the binary-input Gaussian channel needs an Eb/N0 of 0.187 dB.
    assert np.interp(0.187 - 3.01, SNR_GRID_DB, bit_information(1)) == pytest.approx(0.5, abs=0.003)
    assert np.interp(0.187, SNR_GRID_DB, bit_information(2)) == pytest.approx(0.5, abs=0.003)


@pytest.mark.parametrize("bits", [1, 2, 4, 6, 8])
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
