"""A frame has no beacons, so it keeps its own alignment: from its preamble, and then its pilots."""

import math
from typing import Any

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels.fourier import twiddles
from phy.kernels.jit import kernel, subkernel
from phy.ofdm.pattern import Pattern, frame_pattern
from phy.ofdm.symbols import MAX_STRETCH_ERROR, Geometry, analyze_into, geometry
from phy.ofdm.waveform import Waveform
from phy.receiver.equaliser import Streams, equalise, lone_stream
from phy.receiver.estimation import Estimator
from phy.receiver.tracking import PHASE, SLOPE, Model, start_tracking, track
from phy.sync.acquisition import Burst
from phy.sync.known_symbols import fit_known_symbols

_CLOCK_ERROR_RMS = 50e-6
_SEGMENT_SAMPLES = 16_000
"""The FFT windows are moved to follow the sample clock this often: 100 ppm is 1.6 samples."""
_PREAMBLE_PHASE_VARIANCE = 1 / 144
"""Of the preamble's turn over 64 samples, at an SNR of 1."""
_SETTLING_VARIANCE = (2 * math.pi * 5e-5) ** 2
"""(rad a sample)²: a real transmitter's frequency is still settling during its preamble."""
# A frame's `Timing` at its next symbol, as an array that kernels can move on.
_POSITION, _STRETCH, _PHASE_RAD, _RAD_PER_SAMPLE = range(4)


class FrameLock:
    """Call `start` with a burst, `train` with known symbols, and then `read` what follows them."""

    def __init__(self, waveform: Waveform, estimator: Estimator) -> None:
        self.waveform, self._estimator = waveform, estimator
        used = len(waveform.carriers)
        # Kernels are called much sooner with plain tuples than with named ones.
        channels, drifts = np.zeros((2, 1, 1, used), np.complex64)
        self._model = channels, drifts, np.empty((1, used), "f4"), np.empty((1, 2, 5)), np.arange(2)
        self._tables = *frame_pattern(waveform), *lone_stream(used), twiddles(waveform.fft_size)
        self._raw, self._variance = np.empty(used, np.complex64), np.empty(used, np.float32)
        self._shape, self._row_cells = geometry(waveform), len(waveform.data_columns)
        self.timing = np.empty(4)
        """Where the next symbol lies: the fields of an `Alignment`."""

    def start(self, burst: Burst) -> None:
        """Start from a preamble's frequency."""
        noise = 10 ** (-burst.snr_db / 10)
        variance = _PREAMBLE_PHASE_VARIANCE * (noise + noise * noise / 2) / 64**2
        self._frequency = burst.rad_per_sample, variance + _SETTLING_VARIANCE

    def train(self, samples: Complex, start: int, known: Complex) -> bool:
        """Estimate the channel from known[symbol, subcarrier]. False if the samples are unusable.

        `samples` are complex64 and read-only, and the first known symbol's prefix is at `start`.
        """
        where = samples, known, self._shape, self._tables[-1], float(start)
        frequency, variance, self._dc, self._noise = fit_known_symbols(
            *where, *self._frequency, self._raw, self._variance
        )
        if not 0 < self._noise < math.inf:
            return False
        self._frequency = frequency, variance
        channel, error = self._estimator(self._raw, self._variance, self.waveform)
        self._fitted = channel, error, self._variance, float(start), len(known), frequency, variance
        return True

    def read(self, samples: Complex, count: int, first_row: int) -> tuple[Complex, Floats]:
        """The cells of `count` OFDM symbols after the training, in a row, and their linear SNRs.

        `first_row` is the first one's place in the pilots' cycle. Sets `snr` and `timing`.
        """
        size = count * self._row_cells
        cells = np.empty(size, np.complex64), np.empty(size, np.float32)
        state = self._shape, self._tables, self._model, self.timing
        self.snr = _read(samples, self._dc, first_row, self._fitted, *state, *cells) / self._noise
        return cells


@subkernel
def _adopt(fitted: tuple[Any, ...], shape: Geometry, model: Model, timing: Floats) -> float:
    """Take the estimates from `count` symbols at `start`; give the channel's power a sample."""
    channel, error_variance, raw_variance, start, count, frequency, frequency_variance = fitted
    period, energy = shape[0] + shape[1], 0.0
    for at in range(len(channel)):
        model.channels[0, 0, at] = channel[at]
        model.noise[0, at] = count * raw_variance[at] + error_variance
        energy += np.float64(channel[at].real) ** 2 + np.float64(channel[at].imag) ** 2
    timing[_POSITION], timing[_STRETCH] = start + count * period, 1.0
    timing[_PHASE_RAD], timing[_RAD_PER_SAMPLE] = frequency * count * period, frequency
    sliding = (2 * np.pi * _CLOCK_ERROR_RMS * period / shape[0]) ** 2
    start_tracking(model, float(count), (count + 1) / 2, frequency_variance * period**2, sliding)
    return energy / shape[0]


@kernel
def _read(
    samples: Complex,
    dc: complex,
    first_row: int,
    fitted: tuple[Any, ...],
    shape: Geometry,
    tables: tuple[np.ndarray, ...],
    held: tuple[Complex, Complex, Floats, Floats, Indices],
    timing: Floats,
    flat_symbols: Complex,
    flat_snr: Floats,
) -> float:
    pattern, streams, model = Pattern(*tables[:4]), Streams(*tables[4:7]), Model(*held)
    power = _adopt(fitted, shape, model, timing)
    cells = pattern.data_columns.shape[1]
    symbols, snr = flat_symbols.reshape(-1, cells), flat_snr.reshape(-1, cells)
    segment = min(_SEGMENT_SAMPLES // (shape[0] + shape[1]), len(symbols))
    times = np.empty(segment)
    for row in range(segment):
        times[row] = row
    for done in range(0, len(symbols), segment):
        rows, row = min(len(symbols) - done, segment), first_row + done
        grid, turns = np.empty((rows, 1, model.noise.size), np.complex64), np.empty((1, rows, 2))
        now = timing[_POSITION], timing[_STRETCH], timing[_PHASE_RAD], timing[_RAD_PER_SAMPLE]
        analyze_into(grid.reshape(rows, -1), samples, shape, now, dc, tables[7])
        track(grid, times, pattern, row, model, turns)
        end = done + rows
        out = symbols[done:end].reshape(1, -1, cells), snr[done:end].reshape(1, -1, cells)
        equalise(grid, times, tables[3], row, model, 0.0, turns, streams, *out)
        _advance(timing, shape, rows, model.beliefs)
    return power


@subkernel
def _advance(timing: Floats, shape: Geometry, rows: int, beliefs: Floats) -> None:
    """Move past `rows` symbols, and fold what was tracked over them into the timing."""
    size, prefix, _, backoff = shape
    phase, turn = beliefs[0, PHASE, 0], beliefs[0, PHASE, 1]
    slope, slide = beliefs[0, SLOPE, 0], beliefs[0, SLOPE, 1]
    period, samples_per_slope = size + prefix, -size / (2 * np.pi)
    lag, coasted = (prefix - backoff + size / 2) / period, rows * period * timing[_STRETCH]
    step = coasted + (slope - lag * slide) * samples_per_slope
    stretch = timing[_STRETCH] + slide * samples_per_slope / period
    if not (abs(stretch - 1) < MAX_STRETCH_ERROR and math.isfinite(step + phase + turn)):
        # The samples were not a signal here. Their blocks will fail; coast over them.
        step, stretch, phase, turn = coasted, timing[_STRETCH], 0.0, 0.0
    timing[_POSITION], timing[_STRETCH] = timing[_POSITION] + step, stretch
    timing[_PHASE_RAD] += timing[_RAD_PER_SAMPLE] * step + phase - lag * turn
    timing[_RAD_PER_SAMPLE] += turn / period
