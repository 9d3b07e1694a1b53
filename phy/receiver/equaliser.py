"""One burst's samples to equalised QAM symbols, with no knowledge of what they mean."""

import math

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels.fourier import twiddles
from phy.ofdm.symbols import MAX_STRETCH_ERROR, analyze_into, geometry
from phy.ofdm.waveform import Waveform
from phy.receiver.estimation import fit_known_symbols
from phy.receiver.smoothing import bank, smooth_in_place
from phy.receiver.tracking import equalise
from phy.sync.acquisition import Burst

_CLOCK_ERROR_RMS = 50e-6
_SEGMENT_SAMPLES = 16_000
"""The FFT windows are moved to follow the sample clock this often: 100 ppm is 1.6 samples."""
_PREAMBLE_PHASE_VARIANCE = 1 / 144
"""Of the preamble's turn over 64 samples, at an SNR of 1."""
_SETTLING_VARIANCE = (2 * math.pi * 5e-5) ** 2
"""(rad a sample)²: a real transmitter's frequency is still settling during its preamble."""


class Equaliser:
    """Call `lock` with a burst, `train` with known symbols, and then `read` what follows them."""

    def __init__(self, waveform: Waveform) -> None:
        self.waveform = waveform
        self.channel = np.empty(len(waveform.carriers), np.complex64)
        self._noise = np.empty(len(waveform.carriers), np.float32)
        self._shape, self._table = geometry(waveform), twiddles(waveform.fft_size)
        self._bank = bank(waveform)
        self._period = waveform.symbol_samples
        self._segment_symbols = _SEGMENT_SAMPLES // self._period
        self._pilots = waveform.data_columns, waveform.pilot_columns, waveform.pilot_cycle

    def lock(self, burst: Burst) -> None:
        """Start from a preamble's frequency."""
        self.rad_per_sample = burst.rad_per_sample
        noise = 10 ** (-burst.snr_db / 10)
        variance = _PREAMBLE_PHASE_VARIANCE * (noise + noise * noise / 2) / 64**2
        self._frequency_variance = variance + _SETTLING_VARIANCE

    def train(self, samples: Complex, start: int, known: Complex) -> bool:
        """Estimate the channel from known[symbol, carrier]. False if the samples are unusable.

        `samples` are complex64 and read-only, and the first known symbol's prefix is at `start`.
        """
        frequency, variance, self._dc, noise = fit_known_symbols(
            samples,
            known,
            self._shape,
            self._table,
            float(start),
            self.rad_per_sample,
            self._frequency_variance,
            self.channel,
            self._noise,
        )
        if not 0 < noise < math.inf:
            return False
        self._noise += smooth_in_place(self.channel, noise / len(known), *self._bank)
        self.snr = float(np.vdot(self.channel, self.channel).real) / (self._shape[0] * noise)
        self.rad_per_sample, self._frequency_variance = frequency, variance
        self.position = float(start + len(known) * self._period)
        self.stretch = 1.0
        self._phase_rad = frequency * (self.position - start)

        # Phase and slope are zero, as nearly as the channel is known, amid the known symbols.
        age = (len(known) + 1) / 2
        error = 1 / (32 * len(known) * self.snr + 1)
        turning = variance * self._period**2
        self._phase_spread = error + age * age * turning, age * turning, turning
        drifting = (2 * math.pi * _CLOCK_ERROR_RMS * self._period / self._shape[0]) ** 2
        error *= 16 / self._shape[0] ** 2
        self._slope_spread = error + age * age * drifting, age * drifting, drifting
        return True

    def read(self, samples: Complex, count: int, first_pilot_row: int) -> tuple[Complex, Floats]:
        """The data carriers of the next `count` OFDM symbols in one row, and their linear SNRs."""
        width = len(self.waveform.data_columns)
        symbols, snr = np.empty(count * width, np.complex64), np.empty(count * width, np.float32)
        for done in range(0, count, self._segment_symbols):
            rows = min(count - done, self._segment_symbols)
            grid = np.empty((rows, len(self.channel)), np.complex64)
            timing = self.position, self.stretch, self._phase_rad, self.rad_per_sample
            analyze_into(grid, samples, self._shape, timing, self._dc, self._table)
            phase, slope, centre = equalise(
                grid,
                self.channel,
                self._noise,
                *self._pilots,
                first_pilot_row + done,
                (0.0, 0.0, *self._phase_spread),
                (0.0, 0.0, *self._slope_spread),
                symbols[done * width :],
                snr[done * width :],
            )
            self._phase_spread, self._slope_spread = phase[2:], slope[2:]
            self._advance(
                rows, phase[0] - slope[0] * centre, phase[1] - slope[1] * centre, *slope[:2]
            )
        return symbols, snr

    def _advance(self, rows: int, phase: float, turn: float, slope: float, drift: float) -> None:
        """Move past `rows` symbols, and fold what was tracked over them into the alignment."""
        size, prefix, _, backoff = self._shape
        lag = (prefix - backoff + size / 2) / self._period
        samples_per_slope = -size / (2 * math.pi)
        step = rows * self._period * self.stretch + (slope - lag * drift) * samples_per_slope
        stretch = self.stretch + drift * samples_per_slope / self._period
        if not (abs(stretch - 1) < MAX_STRETCH_ERROR and math.isfinite(step + phase + turn)):
            # The samples were not a signal here. Their blocks will fail; coast over them.
            step, stretch, phase, turn = rows * self._period * self.stretch, self.stretch, 0.0, 0.0
        self.position += step
        self.stretch = stretch
        self._phase_rad += self.rad_per_sample * step + phase - lag * turn
        self.rad_per_sample += turn / self._period
