import numpy as np
import pytest

from benchmarks.offset_channel import white_noise
from phy.ofdm.waveform import Waveform
from phy.receiver.smoothing import smooth

PROFILES = {"flat": [1], "indoor": np.exp(-np.arange(10)), "whole prefix": np.ones(17)}


def gains_db(waveform, powers, snr_db, scale=1.0):
    """How far the error is below the noise: as measured, and as `smooth` reports it."""
    random, noise, errors = np.random.default_rng(0), 10 ** (-snr_db / 10), []
    for _ in range(60):
        delays = np.arange(len(powers)) + random.uniform(-4, 4)
        paths = np.exp(-2j * np.pi * np.outer(waveform.carriers, delays) / waveform.fft_size)
        channel = paths @ (white_noise(random, len(powers), 0) * np.sqrt(powers))
        channel /= np.mean(abs(channel) ** 2) ** 0.5
        raw = channel + white_noise(random, len(channel), snr_db)
        smoothed, variance = smooth(waveform, raw * scale, noise * scale**2)
        errors.append((np.mean(abs(smoothed / scale - channel) ** 2), variance / scale**2))
    return 10 * np.log10(noise / np.mean(errors, axis=0))


@pytest.mark.parametrize("snr_db", [5, 30, 55])
@pytest.mark.parametrize(("name", "least_db"), [("flat", 12), ("indoor", 4), ("whole prefix", 2.4)])
def test_the_error_falls_at_every_snr_and_is_known(name, least_db, snr_db):
    measured, reported = gains_db(Waveform(), PROFILES[name], snr_db)
    assert measured > least_db
    assert reported == pytest.approx(measured, abs=2)


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_scale_is_irrelevant(scale):
    usual = gains_db(Waveform(), PROFILES["indoor"], 20)
    assert gains_db(Waveform(), PROFILES["indoor"], 20, scale) == pytest.approx(usual, abs=0.05)


def test_more_carriers_gain_more():
    assert gains_db(Waveform(256, 16), PROFILES["indoor"], 20)[0] > 11


def test_a_channel_longer_than_the_prefix_is_not_harmed():
    assert gains_db(Waveform(), np.ones(60), 30)[0] > -0.3


def test_silence_and_noiseless_estimates_are_left_alone():
    assert not smooth(Waveform(), np.zeros(56), 1.0)[0].any()
    channel, variance = smooth(Waveform(), Waveform().training, 0.0)
    assert np.array_equal(channel, Waveform().training) and variance == 0
