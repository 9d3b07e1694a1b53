"""Split an EVM by its causes, from the shape of the error. Noise and distortion have no shape."""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex
from phy.ofdm.waveform import Waveform
from phy.receiver.compare import mean_power

_EARLY_SAMPLES, _LATE_SAMPLES = 4, 12  # of the FFT window's ends, which echoes spoil most
_SLOW_SAMPLES = 64  # phase noise is taken to be slower than a cycle in so many


class EvmParts(NamedTuple):
    """Parts of the error's mean power in a cell. Chance makes an absent one scatter about 0."""

    echoes: float  # at the ends of the FFT window
    phase_noise: float  # the signal, moved by a few subcarriers
    image: float  # the signal, mirrored about DC


def split_error(waveform: Waveform, received: Complex, errors: Complex) -> EvmParts:
    """Take [symbol, subcarrier] grids of what arrived, and of its error (0 where unknown)."""
    size, cells = waveform.fft_size, int(np.count_nonzero(errors))
    spectra = np.zeros((2, len(errors), size), np.complex64)
    spectra[:, :, waveform.carriers] = received - errors, errors
    signal, error = np.fft.ifft(spectra, norm="ortho")
    signal /= math.sqrt(mean_power(signal)) + 1e-30

    first = size - waveform.backoff_samples - _EARLY_SAMPLES
    profile = 2 * (abs(error) ** 2).sum(axis=0).tolist()  # twice, since the ends wrap round
    echoes = _excess(profile[first : first + size], _EARLY_SAMPLES + _LATE_SAMPLES)

    # Phase noise puts the error at right angles to the signal; chance is as likely along it. An
    # image turns, by twice the carrier offset that was taken out after the mixer had made it.
    relative, reach = error * signal.conj(), size // _SLOW_SAMPLES
    products = np.fft.fft([relative.imag, relative.real, error * signal], norm="ortho")
    powers = (abs(products) ** 2).sum(axis=1).tolist()
    across, along, mirrored = (row[-reach:] + row[:-reach] for row in powers)
    slow = 2 * reach + 1
    phase_noise, image = sum(across[:slow]) - sum(along[:slow]), _excess(mirrored, slow)
    # Each of the last two is seen only through the cells whose error is known.
    seen = cells / max(int(np.count_nonzero(received)), 1)
    return EvmParts(*(part / max(cells * seen, 1) for part in (echoes * seen, phase_noise, image)))


def _excess(powers: list[float], count: int) -> float:
    """Give what the first powers hold beyond the mean of the others."""
    return sum(powers[:count]) - count * sum(powers[count:]) / (len(powers) - count)
