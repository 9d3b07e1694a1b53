import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import MODES, coefficients_of, fitter, modes_at, pack, quantise, unpack

NOTHING = np.zeros(2 * MODES, int)


def channel(seed, fft_size, spread=1):
    """An exponential profile at 30 dB, a fraction of a sample early or late."""
    rng = np.random.default_rng(seed)
    powers = np.exp(-np.arange(10 * spread) / spread)
    taps = np.sqrt(500 * powers / powers.sum()) * rng.normal(size=2 * len(powers)).view(complex)
    delays = rng.uniform(-1, 1) + np.arange(len(powers))
    turns = np.outer(Waveform(fft_size).carriers, delays) / fft_size
    return (np.exp(-2j * np.pi * turns) @ taps).astype(np.complex64)


def error_db(seed, bits, fft_size=64, spread=1):
    found = fitter(256).fit(channel(seed, 256, spread))[0]
    modes = modes_at(Waveform(fft_size).carriers / fft_size)
    truth = channel(seed, fft_size, spread)
    error = coefficients_of(quantise(found[None], NOTHING, 0, bits)[0]) @ modes - truth
    return 20 * np.log10(np.linalg.norm(error) / np.linalg.norm(truth))


@given(st.integers(0, 10_000), st.sampled_from([64, 1024]), st.sampled_from([1, 6]))
def test_eight_bits_keep_a_channel_to_34_db_in_any_waveform(seed, fft_size, spread):
    assert error_db(seed, 8, fft_size, spread) < -34


def test_each_bit_is_worth_about_six_decibels():
    coarse, fine = (np.mean([error_db(seed, bits) for seed in range(20)]) for bits in (5, 7))
    assert 10 < coarse - fine < 13.5


@pytest.mark.parametrize("stride", [1, 4])
def test_a_fit_knows_its_own_error_and_the_noise(stride):
    rows, modes = [], modes_at(Waveform(256).carriers / 256)
    for seed in range(40):
        truth = channel(seed, 256)
        noise = np.random.default_rng(seed + 99).normal(0, 0.5**0.5, 2 * len(truth)).view(complex)
        found, error, noise_power = fitter(256, 0, stride).fit((truth + noise)[::stride])
        rows.append((np.mean(abs(found @ modes - truth) ** 2), error, noise_power))
    true_error, error, noise_power = np.mean(rows, axis=0)
    assert true_error < 0.1 * stride
    assert error == pytest.approx(true_error, rel=0.3)
    assert noise_power == pytest.approx(1, rel=0.1)


@given(st.lists(st.lists(st.integers(-(2**40), 2**40), max_size=2 * MODES), min_size=1, max_size=3))
def test_any_changes_survive_packing(rows):
    changes = np.array([row + [0] * (2 * MODES - len(row)) for row in rows])
    assert np.array_equal(unpack(pack(changes), len(rows)), changes)


def test_a_small_change_is_cheap_to_feed_back():
    first, other = (fitter(256).fit(channel(seed, 256))[0][None] for seed in (0, 1))
    known = quantise(first, NOTHING, 0.1, 8)
    change = quantise(first + 0.03 * other, known, 0.1, 8)
    assert len(pack(change)) < len(pack(known)) / 2
