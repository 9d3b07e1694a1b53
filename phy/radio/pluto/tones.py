"""A pair of tones, by which units compare their carriers."""

import math

import numpy as np

from phy.arrays import Complex

TONE_PERIOD_SAMPLES = 16
TONE_THRESHOLD = 30  # over the spectrum's median; noise passes it in both places once in e^40
TONES = (2**0.5 * np.cos(np.arange(TONE_PERIOD_SAMPLES) * math.tau / TONE_PERIOD_SAMPLES)) + 0j


def find_tones(captured: Complex) -> float | None:
    """Give the carrier offset of `TONES` in cycles a sample, if they are there.

    Only a pair at the right distance counts, since every unit leaks a single tone.
    """
    size = 8 * len(captured) // TONE_PERIOD_SAMPLES * TONE_PERIOD_SAMPLES
    tapered = (captured - captured.mean()) * np.hanning(len(captured))
    power, apart = np.abs(np.fft.fft(tapered, size)) ** 2, size // TONE_PERIOD_SAMPLES
    weaker = np.minimum(np.roll(power, apart), np.roll(power, -apart))
    if weaker.max() <= TONE_THRESHOLD * np.median(power):
        return None
    return float(np.fft.fftfreq(size)[weaker.argmax()])
