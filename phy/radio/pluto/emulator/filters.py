"""The filters between a unit's converters and its mixers, as taps at the sample rate.

Only their magnitude is modelled: that of the FIR which the client loaded, times that of the
analogue low-pass filters, whose corners follow `rf_bandwidth`.
"""

from functools import lru_cache

import numpy as np

from phy.arrays import Complex
from phy.radio.pluto.emulator.chip import Chip, Fir
from phy.radio.pluto.emulator.description import FIR, RX, TX
from phy.radio.pluto.emulator.hardware import Hardware
from phy.radio.sim.kernels import add_filtered

DELAY_SAMPLES = 23
TAP_COUNT = 2 * DELAY_SAMPLES + 1
# Butterworth stages: the order, and the corner over half of `rf_bandwidth`. These are assumed.
ANALOGUE_STAGES = {TX: ((3, 1.6), (1, 5.0)), RX: ((3, 1.4), (1, 2.5))}
FLAT = Fir((1,), 1)


class Filter:
    """One direction of one unit. It remembers the end of the last samples that it was given."""

    def __init__(self, chip: Chip, place: str, hardware: Hardware) -> None:
        self._chip, self._place, self._shaped = chip, place, hardware.filters
        self._memory = np.zeros((hardware.antennas, TAP_COUNT - 1), np.complex64)

    def __call__(self, samples: Complex) -> Complex:
        source = np.concatenate([self._memory, samples], axis=1)  # [antenna, sample]
        self._memory = source[:, samples.shape[1] :].copy()
        if not self._shaped or not source.view(np.int64).any():
            return source[:, DELAY_SAMPLES:-DELAY_SAMPLES]
        chip, place = self._chip, self._place
        fir = chip.fir if chip.number(FIR, "voltage_filter_fir_en") else FLAT
        width = chip.number(place, "rf_bandwidth") / chip.number(place, "sampling_frequency")
        out = np.zeros_like(samples)
        for row, filtered in zip(source, out, strict=True):
            add_filtered(row.view("f"), taps(place, fir, width).view("f"), filtered.view("f"))
        return out


@lru_cache(maxsize=16)
def taps(place: str, fir: Fir, bandwidth_over_rate: float) -> Complex:
    frequencies = np.fft.fftfreq(512)  # cycles a sample
    gain = np.abs(np.polyval(fir.taps, np.exp(2j * np.pi * frequencies / fir.factor)))
    gain /= gain[0] or 1
    for order, corner in ANALOGUE_STAGES[place]:
        gain /= np.sqrt(1 + (2 * frequencies / (corner * bandwidth_over_rate)) ** (2 * order))
    return np.roll(np.fft.ifft(gain).real, DELAY_SAMPLES)[:TAP_COUNT].astype(np.complex64)
