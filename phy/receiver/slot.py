"""A listener's work on a slot's burst: fit each sender's channel, and then equalise.

Sender m's channel at time t is (channels[m] + t·drifts[m])·exp(jθₘ(t)). The three parts are fitted
in turn to all the training and pilots, until those hold nothing more. What is left is the noise.
"""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import WANTS
from phy.receiver import smoothing
from phy.receiver.compare import mean_power
from phy.receiver.equaliser import Streams, equalise
from phy.receiver.estimation import Estimator
from phy.receiver.memory import ChannelMemory
from phy.receiver.residuals import (
    Readings,
    Residuals,
    add_up,
    allow_for_errors,
    expect_noise,
    read_raw,
)
from phy.receiver.tracking import PHASE, Model, start_tracking, track

NOISE_PRIOR_CELLS = 48  # the weight of the expected noise against a burst's own pilots
TURN_RAD_PER_SAMPLE = 2e-5  # rms: what synchronisation may leave of a sender's frequency
FIRST_DISTORTION = 1e-4  # of the received power, until a burst has been heard
FIRST_CHANNEL_ERROR = 0.03  # of the received power: how far a channel may move from its training
MAX_REFITS = 3
NOISE_TOLERANCE = 1.6  # an estimate made for noise that was out by more than this is made again


class Heard(NamedTuple):
    """What a burst's training and pilots say of its senders."""

    channels: Complex  # [sender, subcarrier], at `time`
    drifts: Complex  # [sender, subcarrier], the change in a symbol, apart from the phase's
    time: float  # the middle of the burst, in symbols
    error_variances: Floats  # [sender], of the channels
    distortion: float  # the noise beyond what was expected, over the senders' received power
    offsets: Floats  # [data symbol]: its time less `time`
    phases_rad: Floats  # [sender, data symbol]: each one's turn from `channels`

    def responses(self, symbols: Indices | slice) -> Complex:
        """Give the [symbol, sender, subcarrier] channels during some of the data symbols."""
        moved = self.channels + self.offsets[symbols, None, None].astype("f4") * self.drifts
        return moved * np.exp(1j * self.phases_rad.T[symbols, :, None]).astype("c8")

    def wanted_cells(
        self, waveform: Waveform, grid: Complex, streams: Streams, symbol_count: int
    ) -> tuple[Complex, Complex]:
        """Give the first [data symbol, cell] of a grid, and the wanted stream's gain in each."""
        rows, pattern = np.arange(symbol_count), slot_pattern(waveform, len(self.channels))
        columns = pattern.data_columns.take(rows, axis=0, mode="wrap")
        gains = (self.responses(rows) * streams.weights[streams.hears == WANTS][0]).sum(axis=1)
        cells = rows[:, None], columns
        return grid[pattern.training.shape[1] :][cells], gains[cells]


class _Fit:
    """One burst's model, as it is refined."""

    def __init__(
        self, waveform: Waveform, grid: Complex, times: Floats, senders: int, noise_power: float
    ) -> None:
        self.waveform, self.grid, self.noise_power = waveform, grid, noise_power
        self.pattern = slot_pattern(waveform, senders)
        self.known, used = self.pattern.training.shape[1:]
        pilots, listed = self.pattern.pilots.shape[2], times.tolist()
        self.cells = self.known * used + (len(grid) - self.known) * pilots
        trained, later = sum(listed[: self.known]), sum(listed[self.known :])
        self.time = (trained * used + later * pilots) / self.cells
        self.times = np.subtract(times, self.time, dtype=float)
        self.data, self.offsets = grid[self.known :], self.times[self.known :]
        self._age = listed[self.known] - trained / self.known
        self.model, self.residuals = Model.blank(senders, used), Residuals.blank(senders, used)
        self.turns = np.empty((senders, len(self.data), 2))
        self.error_variances = [0.0] * senders
        self.freedom = [[0.0] * senders, [0.0] * senders, [0.0]]  # channels', drifts', phases'

        add_up(grid[: self.known], self.times, self.pattern, self.model, self.turns, self.residuals)
        self._trained, self._readings = Readings.blank(senders, used), Readings.blank(senders, used)
        read_raw(0, self.model.channels, self.residuals, self.model.noise, self._trained)
        self.model.channels[:] = self._trained.raw
        self._received = senders * mean_power(self._trained.raw) + 1e-36

    def expect(self, distortion: float) -> None:
        self.distortion, self.noise = distortion, self.noise_power + distortion * self._received
        floor = min(self.noise_power, self.noise)
        expect_noise(self._trained.raw, floor, max(distortion, 0.0), self.model.noise)

    def follow_phases(self) -> None:
        turning = (TURN_RAD_PER_SAMPLE * self.waveform.symbol_samples) ** 2
        model, turns = self.model, self.turns
        start_tracking(model, float(self.known), self._age, turning, 0.0)
        self.freedom[2][0] = track(self.data, self.offsets, self.pattern, 0, model, turns)
        self._left = add_up(self.grid, self.times, self.pattern, model, turns, self.residuals)

    def measure_noise(self) -> None:
        """Put what the cells show beyond `noise_power` down to distortion."""
        cells = max(self.cells - sum(map(sum, self.freedom)), 0) + NOISE_PRIOR_CELLS
        noise = max((self._left + NOISE_PRIOR_CELLS * self.noise) / cells, 1e-3 * self.noise_power)
        self.expect((noise - self.noise_power) / self._received)

    def refit_drifts(self) -> list[int]:
        """Estimate again the drifts that the cells belie, and give their senders."""
        moved = self._read(1)
        for sender in moved:
            before = self.model.drifts[sender].copy()
            self._replace(1, sender, smoothing.estimate)
            change = self.model.drifts[sender] - before
            self.residuals.errors[0, sender] -= self.residuals.weights[1, sender] * change
        return moved

    def refit_channels(self, estimator: Estimator, also: Iterable[int]) -> bool:
        """The same for channels, and `also` for some senders anyway; say if there were any."""
        senders = sorted({*self._read(0), *also})
        for sender in senders:
            self.error_variances[sender] = self._replace(0, sender, estimator)
        return bool(senders)

    def _read(self, order: int) -> list[int]:
        read_raw(order, self.model[order], self.residuals, self.model.noise, self._readings)
        return [at for at, size in enumerate(self._readings.surprises.tolist()) if size > 1]

    def _replace(self, order: int, sender: int, estimator: Estimator) -> float:
        raw, variances, precisions, _ = self._readings
        self.model[order][sender], error = estimator(raw[sender], variances[sender], self.waveform)
        self.freedom[order][sender] = min(error * precisions.item(sender), raw.shape[1])
        return error


class SlotReceiver:
    """Hears bursts of one waveform, and remembers their senders' channels and distortion.

    Stream j arrives with the gain g_j = Σ_m weights[j, m] · channel[m]. In each cell,

        symbol = (y - Σ_known g_j·x_j) / g_wanted,   SINR = |g_wanted|² / (noise + Σ_nulled |g_j|²)

    This is the part of `phy.SlotModem` between `phy.ofdm.analyze` and `phy.coding.decode`. Here one
    sender's stream arrives at half its size, turned by 90°:

    >>> from phy.ofdm.transmit import sender_grid
    >>> waveform, random = Waveform(), np.random.default_rng(0)
    >>> cells = random.choice(np.complex64([1, -1]), (1, 40, 52))  # [stream, symbol, cell]
    >>> streams = Streams(np.ones((1, 1, 56), np.complex64), np.uint8([WANTS]), known=cells[:0])
    >>> grid = 0.5j * sender_grid(waveform, 0, 1, cells, streams.weights[0])
    >>> grid += random.normal(0, 0.025, (*grid.shape, 2)) @ [1, 1j]
    >>> receiver = SlotReceiver(waveform, smoothing.estimate)
    >>> symbols, sinr, heard = receiver.receive(grid, np.arange(42), [1], streams, 0.00125)
    >>> np.array_equal(np.sign(symbols.real), cells[0]), round(10 * np.log10(sinr.mean()))
    (True, 23)
    """

    def __init__(self, waveform: Waveform, estimator: Estimator) -> None:
        self.waveform, self._estimator = waveform, estimator
        self._memory = ChannelMemory()
        self._distortion = FIRST_DISTORTION

    def receive(
        self,
        grid: Complex,
        times: Floats,
        senders: Sequence[int],
        streams: Streams,
        noise_power: float,
    ) -> tuple[Complex, Floats, Heard]:
        """Give the wanted symbols and their SINRs, each [symbol, cell], and what was measured.

        The symbols of grid[symbol, subcarrier] came at `times`, counted in symbols. `noise_power`
        is a cell's when nobody sends.
        """
        fit = _Fit(self.waveform, grid, times, len(senders), float(noise_power))
        self._refine(fit)
        model, errors, offsets = fit.model, fit.error_variances, fit.offsets
        middle = fit.turns[:, min(offsets.searchsorted(0), len(offsets) - 1), :1]
        turn, phases = np.exp(1j * middle, dtype=np.complex64), fit.turns[:, :, PHASE] - middle
        fitted = model.channels * turn, model.drifts * turn
        heard = Heard(*fitted, fit.time, np.array(errors), fit.distortion, offsets, phases)

        error = sum(map(self._memory.blend, senders, model.channels, errors, strict=True))
        factor = 1 + sum(map(sum, fit.freedom[1:])) / fit.cells
        allow_for_errors(fit.residuals, factor, error, model.noise)
        shape = len(offsets), len(self.waveform.data_columns)
        symbols, sinr = np.empty(shape, np.complex64), np.empty(shape, np.float32)
        equalise(fit.data, offsets, fit.pattern, 0, model, fit.turns, streams, symbols, sinr)
        return symbols, sinr, heard

    def _refine(self, fit: _Fit) -> None:
        everyone = range(len(fit.turns))
        fit.expect(self._distortion + FIRST_CHANNEL_ERROR)
        fit.follow_phases()
        fit.expect(self._distortion)
        fit.refit_channels(self._estimator, everyone)
        for refits in range(MAX_REFITS + 1):
            assumed = fit.noise
            fit.follow_phases()
            fit.measure_noise()
            if refits == MAX_REFITS:
                break
            moved = fit.refit_drifts()
            fair = assumed / NOISE_TOLERANCE < fit.noise < assumed * NOISE_TOLERANCE
            if not fit.refit_channels(self._estimator, moved if fair else everyone):
                break
        if math.isfinite(fit.distortion):
            self._distortion = min(max(fit.distortion, 0.0), FIRST_CHANNEL_ERROR)
