import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import dequantise, quantise


def error_db(seed, bits, waveform):
    rng = np.random.default_rng(seed)
    delays = rng.uniform(-1, 1) + np.arange(9)
    taps = 30 * np.exp(-np.arange(9) / 2) * rng.normal(size=18).view(complex)
    turns = np.outer(waveform.carriers, delays) / waveform.fft_size
    channel = (np.exp(-2j * np.pi * turns) @ taps).astype(np.complex64)
    error = dequantise(waveform, quantise(waveform, channel, bits), bits) - channel
    return 20 * np.log10(np.linalg.norm(error) / np.linalg.norm(channel))


@given(st.integers(0, 10_000), st.sampled_from([Waveform(), Waveform(128, 32)]))
def test_eight_bits_keep_an_indoor_channel_to_35_db(seed, waveform):
    assert error_db(seed, 8, waveform) < -35


def test_each_bit_is_worth_six_decibels():
    coarse, fine = (np.mean([error_db(s, bits, Waveform()) for s in range(20)]) for bits in (5, 7))
    assert 11 < coarse - fine < 13.5
