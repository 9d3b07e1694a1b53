"""A white-noise channel with delay, frequency and clock offsets, written apart from the product."""

import numpy as np
from scipy import fft, signal

SAMPLE_RATE_HZ = 20e6


def resample(samples, delay, stretch):
    """x((n - delay) / stretch) by exact band-limited interpolation, with a quiet margin after."""
    size = fft.next_fast_len(int(len(samples) * stretch + delay) + 200)
    frequencies = fft.fftshift(fft.fftfreq(size))
    spectrum = fft.fftshift(fft.fft(samples.astype(complex), size))
    spectrum *= np.exp(-2j * np.pi * frequencies * delay / stretch) / size
    chirped = signal.czt(spectrum, size, np.exp(2j * np.pi / (size * stretch)))
    return chirped * np.exp(2j * np.pi * frequencies[0] * np.arange(size) / stretch)


def white_noise(random, count, snr_db):
    """Complex noise whose I and Q together have power 10^(-snr_db / 10)."""
    pairs = random.standard_normal(2 * count, np.float32)
    return pairs.view(np.complex64) * np.float32(10 ** (-snr_db / 20) / 2**0.5)


def impair(random, samples, snr_db, offset_hz=100e3, clock_ppm=40.0):
    """Apply a random delay and phase, and both offsets at full size with independent signs."""
    frequency, clock = random.choice([-1, 1], 2) * [offset_hz / SAMPLE_RATE_HZ, clock_ppm * 1e-6]
    moved = resample(samples, random.uniform(50, 400), 1 + clock)
    moved *= np.exp(2j * np.pi * (frequency * np.arange(len(moved)) + random.random()))
    return moved.astype(np.complex64) + white_noise(random, len(moved), snr_db)
