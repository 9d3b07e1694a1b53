"""A listener's work on a slot's burst: fit each sender's channel, and then equalise."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels.jit import kernel
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import WANTS
from phy.receiver import smoothing
from phy.receiver.equaliser import Streams, equalise
from phy.receiver.estimation import Estimator
from phy.receiver.fit import CHANNEL, FIRST_CHANNEL_ERROR, fit_burst
from phy.receiver.memory import ChannelMemory
from phy.receiver.tracking import PHASE, Model

CFO_RAD_PER_SAMPLE = 2e-5  # rms: what synchronisation may leave of a sender's frequency
FIRST_DISTORTION = 1e-4  # of the received power, until a burst has been heard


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
        self.waveform, self._estimators = waveform, (estimator, smoothing.estimate)
        self._cfo_variance = (CFO_RAD_PER_SAMPLE * waveform.symbol_samples) ** 2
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
        waveform, count = self.waveform, len(senders)
        pattern, model = slot_pattern(waveform, count), tuple(Model.blank(count, grid.shape[1]))
        known, times = pattern.training.shape[1], np.array(times, float)
        errors, turns = np.zeros((2, count)), np.empty((count, len(grid) - known, 2))
        levels, noises = np.array([0, self._distortion]), (float(noise_power), self._cfo_variance)
        fit = fit_burst(grid, times, tuple(pattern), model, *noises, errors, turns, levels)
        for order, sender, raw, variance in fit:
            estimate = self._estimators[order](raw, variance, waveform)
            model[order][sender], errors[order, sender] = estimate
        middle, distortion = levels.tolist()
        if math.isfinite(distortion):
            self._distortion = min(max(distortion, 0.0), FIRST_CHANNEL_ERROR)

        (channels, drifts, noise, _), offsets = model, times[known:]
        turned, phases = _at_middle(channels, drifts, offsets, turns)
        heard = Heard(turned[0], turned[1], middle, errors[CHANNEL], distortion, offsets, phases)

        estimates = senders, channels, errors[CHANNEL].tolist()
        noise += sum(map(self._memory.blend, *estimates, strict=True))
        shape = len(offsets), pattern.data_columns.shape[1]
        cells = np.empty(shape, np.complex64), np.empty(shape, np.float32)
        equalise(grid[known:], offsets, pattern.data_columns, 0, model, turns, (*streams,), *cells)
        return *cells, heard


@kernel
def _at_middle(
    channels: Complex, drifts: Complex, offsets: Floats, turns: Floats
) -> tuple[tuple[Complex, Complex], Floats]:
    """Give channels and drifts with the phase that they had at time 0, and the phases less that."""
    channels, drifts, phases = channels.copy(), drifts.copy(), np.empty(turns.shape[:2])
    middle = 0
    while middle < len(offsets) - 1 and offsets[middle] < 0:
        middle += 1
    for sender in range(len(turns)):
        phase = turns[sender, middle, PHASE]
        turn = np.complex64(complex(math.cos(phase), math.sin(phase)))
        for at in range(channels.shape[1]):
            channels[sender, at] *= turn
            drifts[sender, at] *= turn
        for row in range(len(offsets)):
            phases[sender, row] = turns[sender, row, PHASE] - phase
    return (channels, drifts), phases
