"""A frame has no beacons, so it keeps its own alignment: from its preamble, and then its pilots."""

import math

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels.fourier import twiddles
from phy.ofdm.pattern import frame_pattern
from phy.ofdm.symbols import MAX_STRETCH_ERROR, analyze_into, geometry
from phy.ofdm.waveform import Waveform
from phy.receiver.equaliser import equalise, lone_stream
from phy.receiver.estimation import Estimator
from phy.receiver.tracking import Model, start_tracking, track
from phy.sync.acquisition import Burst
from phy.sync.known_symbols import fit_known_symbols

_CLOCK_ERROR_RMS = 50e-6
_SEGMENT_SAMPLES = 16_000
"""The FFT windows are moved to follow the sample clock this often: 100 ppm is 1.6 samples."""
_PREAMBLE_PHASE_VARIANCE = 1 / 144
"""Of the preamble's turn over 64 samples, at an SNR of 1."""
_SETTLING_VARIANCE = (2 * math.pi * 5e-5) ** 2
"""(rad a sample)²: a real transmitter's frequency is still settling during its preamble."""


class FrameLock:
    """Call `start` with a burst, `train` with known symbols, and then `read` what follows them."""

    def __init__(self, waveform: Waveform, estimator: Estimator) -> None:
        self.waveform, self._estimator = waveform, estimator
        used = len(waveform.carriers)
        self._pattern, self._streams = frame_pattern(waveform), lone_stream(used)
        self._model = Model.blank(1, used)
        self._shape, self._table = geometry(waveform), twiddles(waveform.fft_size)
        self._period = waveform.symbol_samples
        self._times = np.arange(float(_SEGMENT_SAMPLES // self._period))
        self._sliding = (2 * math.pi * _CLOCK_ERROR_RMS * self._period / waveform.fft_size) ** 2

    def start(self, burst: Burst) -> None:
        """Start from a preamble's frequency."""
        self.rad_per_sample = burst.rad_per_sample
        noise = 10 ** (-burst.snr_db / 10)
        variance = _PREAMBLE_PHASE_VARIANCE * (noise + noise * noise / 2) / 64**2
        self._frequency_variance = variance + _SETTLING_VARIANCE

    def train(self, samples: Complex, start: int, known: Complex) -> bool:
        """Estimate the channel from known[symbol, carrier]. False if the samples are unusable.

        `samples` are complex64 and read-only, and the first known symbol's prefix is at `start`.
        """
        raw, noise, count = self._model.channels[0], self._model.noise, len(known)
        prior = float(start), self.rad_per_sample, self._frequency_variance
        frequency, variance, self._dc, common = fit_known_symbols(
            samples, known, self._shape, self._table, *prior, raw, noise
        )
        if not 0 < common < math.inf:
            return False
        raw[:], error_variance = self._estimator(raw, noise / count, self.waveform)
        noise += error_variance
        self.snr = float(np.vdot(raw, raw).real) / (self._shape[0] * common)
        self.rad_per_sample, self._frequency_variance = frequency, variance
        self.position, self.stretch = float(start + count * self._period), 1.0
        self._phase_rad = frequency * (self.position - start)
        turning = variance * self._period**2
        start_tracking(self._model, float(count), (count + 1) / 2, turning, self._sliding)
        return True

    def read(self, samples: Complex, count: int, first_row: int) -> tuple[Complex, Floats]:
        """The next `count` OFDM symbols' cells[symbol, cell], and their linear SNRs."""
        shape = count, len(self.waveform.data_columns)
        symbols, snr = np.empty(shape, np.complex64), np.empty(shape, np.float32)
        for done in range(0, count, len(self._times)):
            rows = min(count - done, len(self._times))
            grid = np.empty((rows, len(self._model.noise)), np.complex64)
            timing = self.position, self.stretch, self._phase_rad, self.rad_per_sample
            analyze_into(grid, samples, self._shape, timing, self._dc, self._table)
            burst = grid, self._times, self._pattern, first_row + done
            turns = np.empty((1, rows, 2))
            track(*burst, self._model, turns)
            equalise(*burst, self._model, turns, self._streams, symbols[done:], snr[done:])
            phase, slope = self._model.beliefs[0].tolist()
            self._advance(rows, *phase[:2], *slope[:2])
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
