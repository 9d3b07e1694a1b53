import komm
import numpy as np
import pytest
from scipy.special import erfc

from benchmarks.offset_channel import white_noise
from phy.coding import bit_llrs, constellation, decode, encode, ldpc_encode, map_bits
from phy.coding.decoder import LLR_LIMIT, LLR_SCALE
from phy.coding.mapper import demap
from phy.coding.mcs import mcs_named
from phy.errors import BadInput
from phy.kernels.jit import kernel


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


@pytest.mark.parametrize("bits", [1, 2, 4, 6, 8])
def test_llrs_agree_with_komms(bits):
    random, snr = np.random.default_rng(0), 2.0**bits
    received = map_bits(random.integers(0, 2, (2, 20 * bits)), bits) + white_noise(random, 20, 15)
    points = komm.Constellation(constellation(bits)[:, None].astype(complex))
    labels = komm.Labeling(np.arange(2**bits)[:, None] >> np.arange(bits) & 1)
    expected = labels.marginalize(points.posteriors(received, 1 / snr))
    np.testing.assert_allclose(bit_llrs(received, snr, bits), expected, rtol=1e-3, atol=1e-3)


@kernel
def fast_llrs(symbols, snr, bits, llrs):
    demap(symbols, snr, 1.0, 0, len(symbols), bits, llrs)


@pytest.mark.parametrize("bits", [1, 2, 4, 6, 8, 10, 12])
def test_the_links_llrs_are_close_to_the_exact_ones(bits):
    random, count = np.random.default_rng(0), 1003
    snr = (2.0**bits * random.uniform(0.7, 2, count)).astype(np.float32)
    sent = map_bits(random.integers(0, 2, count * bits), bits)
    received = (sent + white_noise(random, count, 0) / np.sqrt(snr)).astype(np.complex64)
    fast_llrs(received, snr, bits, llrs := np.empty(count * bits, np.int8))
    exact = (LLR_SCALE * bit_llrs(received, snr, bits)).clip(-LLR_LIMIT, LLR_LIMIT)
    assert (abs(llrs - exact) <= (0.501 if bits <= 2 else 2 + 0.12 * abs(exact))).all()


@pytest.mark.parametrize("name", ["bpsk", "qpsk", "16qam", "64qam", "256qam", "4096qam"])
def test_the_link_sends_what_its_public_stages_would(name):
    mcs = mcs_named(f"{name}-2/3")
    symbols = encode(np.random.default_rng(0).bytes(mcs.block_bytes), mcs)
    information = bit_llrs(symbols, 1e5, mcs.bits_per_symbol)[:1296] < 0
    assert np.array_equal(map_bits(ldpc_encode(information, "2/3"), mcs.bits_per_symbol), symbols)


@pytest.mark.parametrize(
    ("bits", "size", "message"),
    [([0, 1, 1], 2, "add 1 more"), ([0, 2], 2, "0 or 1"), ([0, 1, 1], 3, "one of 1, 2, 4")],
)
def test_mistakes_are_explained(bits, size, message):
    with pytest.raises(BadInput, match=message):
        map_bits(bits, size)
