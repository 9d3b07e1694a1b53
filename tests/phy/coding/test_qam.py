import numpy as np
import pytest
from scipy.special import erfc

from benchmarks.offset_channel import white_noise
from phy.coding import decode, encode
from phy.coding.mcs import mcs_named
from phy.coding.qam import constellation


@pytest.mark.parametrize("bits", [1, 2, 4, 6, 8, 10, 12])
def test_constellations_have_unit_power_and_gray_labels(bits):
    points = constellation(bits)
    assert np.mean(abs(points) ** 2) == pytest.approx(1)
    distances = abs(points[:, None] - points) + 9 * np.eye(len(points))
    first, second = np.nonzero(distances < 1.01 * distances.min())
    assert (np.bitwise_count(first ^ second) == 1).all()


@pytest.mark.parametrize(
    ("name", "snr_db"),
    [
        ("bpsk", 7.0),
        ("qpsk", 10.0),
        ("16qam", 17.0),
        ("64qam", 23.0),
        ("256qam", 29.0),
        ("1024qam", 35.0),
        ("4096qam", 41.0),
    ],
)
def test_bit_error_rate_before_correction_matches_theory(name, snr_db):
    """With no weight on the parity symbols, the decoder can only return the raw decisions."""
    random, mcs = np.random.default_rng(0), mcs_named(f"{name}-2/3")
    data = random.integers(0, 256, 500 * mcs.block_bytes, np.uint8)
    symbols = encode(data, mcs)
    snr, bits = 10 ** (snr_db / 10), mcs.bits_per_symbol
    weights = np.full((500, len(symbols) // 500), snr)
    weights[:, 1296 // bits :] = 0
    received = symbols + white_noise(random, len(symbols), snr_db)
    measured = np.bitwise_count(decode(received, weights, len(data), mcs)[0] ^ data).mean() / 8
    expected = erfc(snr**0.5) / 2
    if bits > 1:
        expected = 2 / bits * (1 - 2 ** (-bits / 2)) * erfc((1.5 * snr / (2**bits - 1)) ** 0.5)
    assert measured == pytest.approx(expected, rel=0.2)
