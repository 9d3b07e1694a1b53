"""A listener's work on a slot's burst: fit each sender's channel, and then equalise.

Sender m's channel at time t is (channels[m] + t·drifts[m])·exp(jθₘ(t)). The three parts are fitted
in turn to all the training and pilots, until those hold nothing more. What is left is the noise.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import WANTS
from phy.receiver import smoothing
from phy.receiver.equaliser import Streams, equalise
from phy.receiver.estimation import Estimator
from phy.receiver.memory import ChannelMemory
from phy.receiver.misfit import Misfit, add_up, least_squares
from phy.receiver.tracking import PHASE, Model, start_tracking, track

NOISE_PRIOR_CELLS = 48  # the weight of the expected noise against a burst's own pilots
TURN_RAD_PER_SAMPLE = 2e-5  # rms: what synchronisation may leave of a sender's frequency
FIRST_DISTORTION = 1e-4  # of the received power, until a burst has been heard
FIRST_MISFIT = 0.03  # of the received power: how far a channel may move from its training
MAX_REFITS = 3
NOISE_TOLERANCE = 1.6  # an estimate made for noise that was out by more than this is made again


class Heard(NamedTuple):
    """What a burst's training and pilots say of its senders."""

    channels: Complex  # [sender, carrier], at `time`
    drifts: Complex  # [sender, carrier], the change in a symbol, apart from the phase's
    time: float  # the middle of the burst, in symbols
    error_variances: Floats  # [sender], of the channels
    distortion: float  # the noise beyond what was expected, over the senders' received power
    offsets: Floats  # [data symbol]: its time less `time`
    phases_rad: Floats  # [sender, data symbol]: each one's turn from `channels`

    def responses(self, symbols: Indices | slice) -> Complex:
        """Give the [symbol, sender, carrier] channels during some of the data symbols."""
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
        pilots = self.pattern.pilots.shape[2]
        self.cells = self.known * used + (len(grid) - self.known) * pilots
        trained, later = times[: self.known].sum(), times[self.known :].sum()
        self.time = float(trained * used + later * pilots) / self.cells
        self.times = times - self.time
        self._age = float(times[self.known] - trained / self.known)
        self.model, self._misfit = Model.blank(senders, used), Misfit.blank(senders, used)
        self.turns = np.empty((senders, len(grid) - self.known, 2))
        self.error_variances = np.zeros(senders)
        self._freedom = np.zeros((3, senders))  # taken from the cells by channels, drifts, phases
        self._raw, self._variance = np.empty(used, np.complex64), np.empty(used, np.float32)

        add_up(grid[: self.known], self.times, self.pattern, self.model, self.turns, self._misfit)
        for sender in range(senders):
            self._read(0, sender)
            self.model.channels[sender] = self._raw
        self.received = np.square(abs(self.model.channels)).sum(axis=0)  # [carrier]

    def expect(self, distortion: float) -> None:
        self.distortion = distortion
        if distortion > 0:
            self.model.noise[:] = self.noise_power + distortion * self.received
        else:
            self.model.noise[:] = self.noise_power + distortion * self.received.mean()

    def follow_phases(self) -> None:
        turning = (TURN_RAD_PER_SAMPLE * self.waveform.symbol_samples) ** 2
        start_tracking(self.model, float(self.known), self._age, turning, 0.0)
        data, times = self.grid[self.known :], self.times[self.known :]
        self._freedom[2, 0] = track(data, times, self.pattern, 0, self.model, self.turns)
        add_up(self.grid, self.times, self.pattern, self.model, self.turns, self._misfit)

    def measure_noise(self) -> float:
        """Put what the cells show beyond `noise_power` down to distortion; give the total."""
        total = self._misfit.energies.sum() + NOISE_PRIOR_CELLS * self.model.noise.mean()
        noise = float(total) / (max(self.cells - self._freedom.sum(), 0) + NOISE_PRIOR_CELLS)
        noise = max(noise, 1e-3 * self.noise_power)
        self.expect((noise - self.noise_power) / (float(self.received.mean()) + 1e-36))
        return noise

    def _read(self, order: int, sender: int) -> bool:
        """Make the raw channel (order 0) or drift (1); say if it differs from the model's."""
        fitted, (errors, weights, *_) = self.model[order][sender], self._misfit
        sums = errors[order, sender], weights[2 * order, sender]
        return least_squares(fitted, *sums, self.model.noise, self._raw, self._variance) > 1

    def _replace(self, order: int, sender: int, estimator: Estimator) -> float:
        fitted, (errors, weights, *_) = self.model[order][sender], self._misfit
        new, error = estimator(self._raw, self._variance, self.waveform)
        errors[1 - order, sender] -= weights[1, sender] * (new - fitted)
        fitted[:] = new
        freedom = error * np.reciprocal(self._variance).sum()
        self._freedom[order, sender] = min(freedom, len(new))
        return error

    def refit(self, estimator: Estimator, drifts: bool, channels: bool) -> bool:
        """Estimate again what the cells belie, or all the `channels`; say if there was any."""
        changed = False
        for sender in range(len(self.turns)):
            if moved := drifts and self._read(1, sender):
                self._replace(1, sender, smoothing.estimate)
            if self._read(0, sender) or moved or channels:
                self.error_variances[sender], changed = self._replace(0, sender, estimator), True
        return changed

    def allow_for_errors(self, channel_error: float) -> None:
        """Make the noise that of the data, with the model's errors and any narrow interferer."""
        noise, (_, _, energies, counts) = self.model.noise, self._misfit
        hit = energies > noise * (counts + 6 * np.sqrt(counts))
        noise[hit] = energies[hit] / counts[hit]
        noise *= 1 + self._freedom[1:].sum() / self.cells
        noise += channel_error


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
        self._memory = ChannelMemory(waveform)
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

        The symbols of grid[symbol, carrier] came at `times`, counted in symbols. `noise_power` is
        a cell's when nobody sends.
        """
        fit = _Fit(self.waveform, grid, np.asarray(times, float), len(senders), noise_power)
        fit.expect(self._distortion + FIRST_MISFIT)
        fit.follow_phases()
        fit.expect(self._distortion)
        assumed = float(fit.model.noise.mean())
        fit.refit(self._estimator, drifts=False, channels=True)
        for refits in range(MAX_REFITS + 1):
            fit.follow_phases()
            noise = fit.measure_noise()
            misjudged = not 1 / NOISE_TOLERANCE < noise / assumed < NOISE_TOLERANCE
            if refits == MAX_REFITS or not fit.refit(self._estimator, True, misjudged):
                break
            assumed = noise
        if np.isfinite(fit.distortion):
            self._distortion = min(max(fit.distortion, 0.0), FIRST_MISFIT)

        model, errors, phases = fit.model, fit.error_variances, fit.turns[:, :, PHASE]
        data, offsets = grid[fit.known :], fit.times[fit.known :]
        middle = phases[:, min(offsets.searchsorted(0), len(data) - 1), None]
        turn = np.exp(1j * middle).astype(np.complex64)
        fitted = model.channels * turn, model.drifts * turn
        heard = Heard(*fitted, fit.time, errors, fit.distortion, offsets, phases - middle)

        error = 0.0
        for at, sender in enumerate(senders):
            model.channels[at], left = self._memory.blend(
                sender, model.channels[at].copy(), errors[at]
            )
            error += left
        fit.allow_for_errors(error)
        symbols = np.empty((len(data), len(self.waveform.data_columns)), np.complex64)
        sinr = np.empty(symbols.shape, np.float32)
        equalise(data, offsets, fit.pattern, 0, model, fit.turns, streams, symbols, sinr)
        return symbols, sinr, heard
