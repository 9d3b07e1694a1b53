"""802.11's legacy preamble: ten short periods of 16 samples, a guard, and two long ones of 64."""

import numpy as np

from phy.arrays import Complex
from phy.ofdm.waveform import Waveform

SHORT_PERIOD = 16
LONG_PERIOD = 64
SHORT_SAMPLES = 160
LONG_START = 192
"""The first sample of the first whole long period."""
PREAMBLE_SAMPLES = 320


def _spectrum(signs: str, spacing: int) -> Complex:
    """complex64[FFT bin] from signs listed in order of frequency, centred on DC."""
    values = np.array([{"+": 1, "-": -1, "0": 0}[sign] for sign in signs])
    spectrum = np.zeros(LONG_PERIOD, np.complex64)
    spectrum[spacing * (np.arange(len(values)) - len(values) // 2)] = values
    return spectrum


LONG_SPECTRUM = _spectrum("++--++-+-++++++--++-+-++++0+--++-+-+-----++--+-+-++++", 1)
SHORT_SPECTRUM = _spectrum("+-+--+0--++++", 4) * np.complex64((1 + 1j) * (13 / 6) ** 0.5)


def _samples() -> Complex:
    short, long = np.fft.ifft([SHORT_SPECTRUM, LONG_SPECTRUM]) * LONG_PERIOD / 52**0.5
    guard = long[SHORT_SAMPLES - LONG_START :]
    return np.r_[np.resize(short, SHORT_SAMPLES), guard, long, long].astype(np.complex64)


_SAMPLES = _samples()


def preamble(waveform: Waveform) -> Complex:
    """complex64[320] at unit power. It is the same for every waveform."""
    return _SAMPLES.copy()
