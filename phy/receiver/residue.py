"""Tell what spoilt some symbols, from the shape of their error. Noise and distortion have none."""

from typing import NamedTuple

import numpy as np

from phy.arrays import Complex
from phy.ofdm.waveform import Waveform

_EARLY_SAMPLES, _LATE_SAMPLES = 4, 12  # of the FFT window's ends, which echoes spoil most
_SLOW_SAMPLES = 64  # phase noise is taken to be slower than a cycle in so many


class Residue(NamedTuple):
    """Parts of the error's mean power in a cell. Chance makes an absent one scatter about 0."""

    echoes: float  # at the ends of the FFT window
    phase_noise: float  # the signal, moved by a few carriers
    image: float  # the signal, mirrored about DC


def split_error(waveform: Waveform, received: Complex, errors: Complex) -> Residue:
    """Take [symbol, carrier] grids of what arrived, and of its error, which is 0 where unknown."""
    size, cells = waveform.fft_size, int(np.count_nonzero(errors))
    spectra = np.zeros((2, len(errors), size), complex)
    spectra[:, :, waveform.carriers] = received - errors, errors
    signal, error = np.fft.ifft(spectra, norm="ortho")
    signal_power = max(np.vdot(signal, signal).real / signal.size, 1e-300)

    profile = np.roll((abs(error) ** 2).sum(axis=0), waveform.backoff_samples + _EARLY_SAMPLES)
    ends = _EARLY_SAMPLES + _LATE_SAMPLES
    echoes = profile[:ends].sum() - ends * profile[ends:].mean()

    # Phase noise puts the error at right angles to the signal; chance is as likely along it. An
    # image turns, by twice the carrier offset that was taken out after the mixer had made it.
    relative, reach = error * signal.conj(), size // _SLOW_SAMPLES
    products = np.fft.fft([relative.imag, relative.real, error * signal], norm="ortho")
    powers = (abs(products) ** 2).sum(axis=1) / signal_power
    across, along, mirrored = powers[:, np.r_[-reach : reach + 1]].sum(axis=1)
    image = mirrored - (2 * reach + 1) * powers[2, reach + 1 : -reach].mean()
    # Each of the last two is seen only through the cells whose error is known.
    seen = cells / max(int(np.count_nonzero(received)), 1)
    parts = np.array([echoes * seen, across - along, image]) / max(cells * seen, 1)
    return Residue(*parts.tolist())
