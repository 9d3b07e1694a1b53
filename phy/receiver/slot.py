"""A listener's work on a slot's burst: fit each sender's channel, and then equalise."""

import math
from collections.abc import Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Complex, Floats, Indices
from phy.kernels.jit import kernel
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import WANTS
from phy.receiver import smoothing
from phy.receiver.equaliser import Streams, equalise
from phy.receiver.estimation import Estimator
from phy.receiver.fit import CHANNEL, FIRST_CHANNEL_ERROR, fit_burst
from phy.receiver.memory import ChannelMemory, blend
from phy.receiver.tracking import PHASE, Model

CFO_RAD_PER_SAMPLE = 2e-5  # rms: what synchronisation may leave of a sender's frequency
FIRST_DISTORTION = 1e-4  # of the received power, until a burst has been heard


class Heard(NamedTuple):
    """What a burst's training and pilots say of its senders, at one antenna."""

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
        """Give the first [data symbol, cell] of a grid, and the first wanted stream's gains."""
        rows, pattern = np.arange(symbol_count), slot_pattern(waveform, len(self.channels))
        columns = pattern.data_columns.take(rows, axis=0, mode="wrap")
        gains = (self.responses(rows) * streams.weights[streams.hears == WANTS][0]).sum(axis=1)
        cells = rows[:, None], columns
        return grid[pattern.training.shape[1] :][cells], gains[cells]


class SlotReceiver:
    """Hears bursts of one waveform, and remembers their senders' channels and distortion.

    A sender is one antenna of a node. Stream j reaches the listener's antennas with the gains
    g_j = Σ_m weights[j, m] · channel[m]. In each cell, a wanted stream i has

        SINR = g_iᴴ C⁻¹ g_i,   symbol = g_iᴴ C⁻¹ (y - Σ_known g_j·x_j) / SINR

    where C is the covariance of the noise, the distortion and the other streams that are not known.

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
        self._memory: ChannelMemory | None = None  # The first burst tells how many antennas.

    def receive(
        self,
        grid: Complex,
        times: Floats,
        senders: Sequence[Hashable],
        streams: Streams,
        noise_power: ArrayLike,
        nodes: Sequence[Hashable] | None = None,
    ) -> tuple[Complex, Floats, Any]:
        """Give symbols and SINRs, each [wanted stream, symbol, cell], and each antenna's `Heard`.

        The symbols of grid[antenna, symbol, subcarrier] came at `times`, counted in symbols.
        `noise_power` is a cell's when nobody sends, at each antenna or at all. Neighbouring
        `senders` that have the same one of `nodes` share an oscillator.

        For a grid[symbol, subcarrier], the results are those of the first stream and antenna.
        """
        if grid.ndim == 2:
            symbols, sinr, heard = self.receive(
                grid[None], times, senders, streams, noise_power, nodes
            )
            return symbols[0], sinr[0], heard[0]
        waveform, count, (antennas, rows, used) = self.waveform, len(senders), grid.shape
        if self._memory is None:
            self._memory = ChannelMemory(antennas, used)
            self._distortions = np.full(antennas, FIRST_DISTORTION)
        if (antennas, used) != (len(self._distortions), len(waveform.carriers)):
            expected = f"[{len(self._distortions)}, symbol, {len(waveform.carriers)}]"
            raise ValueError(f"this receiver's grids must be {expected}, not {grid.shape}")
        grid, pattern = np.ascontiguousarray(grid, np.complex64), slot_pattern(waveform, count)
        model = tuple(
            Model.blank(
                antennas, _first_senders(tuple(range(count) if nodes is None else nodes)), used
            )
        )
        known, times = pattern.training.shape[1], np.array(times, float)
        errors, turns = np.zeros((2, antennas, count)), np.empty((count, rows - known, 2))
        noises, levels = (np.full(antennas, noise_power, float), self._cfo_variance), np.empty(2)
        found = errors, turns, self._distortions, levels
        for order, antenna, sender, raw, variance in fit_burst(
            grid, times, tuple(pattern), model, *noises, *found
        ):
            estimate = self._estimators[order](raw, variance, waveform)
            model[order][antenna, sender], errors[order, antenna, sender] = estimate

        (middle, common), distortions = levels.tolist(), self._distortions.tolist()
        self._distortions[:] = [min(x, FIRST_CHANNEL_ERROR) if x > 0 else 0 for x in distortions]
        channels, drifts, phases = _at_middle(model[0], model[1], times[known:], turns)
        heard = tuple(
            Heard(
                channels[at], drifts[at], middle, errors[CHANNEL, at], level, times[known:], phases
            )
            for at, level in enumerate(distortions)
        )

        shape = streams.hears.tolist().count(WANTS), rows - known, pattern.data_columns.shape[1]
        cells = np.empty(shape, np.complex64), np.empty(shape, np.float32)
        fit = model, errors[CHANNEL], common, turns, self._memory.of(senders)
        _blend_and_equalise(grid, times, pattern.data_columns, *fit, (*streams,), *cells)
        return *cells, heard


@cache
def _first_senders(nodes: tuple[Hashable, ...]) -> Indices:
    later = [at for at in range(1, len(nodes)) if nodes[at] != nodes[at - 1]]
    return np.array([0, *later, len(nodes)])


@kernel
def _blend_and_equalise(
    grid: Complex, times: Floats, columns: Indices, held: tuple[Any, ...], errors: Floats,
    distortion: float, turns: Floats, memory: tuple[Indices, Complex, Floats],
    streams: tuple[Any, ...], symbols: Complex, sinr: Floats,
) -> None:  # fmt: skip
    """The `Model` and `Streams` come as plain tuples, with which a kernel is called much sooner."""
    model, (rows, kept, variances) = Model(*held), memory
    for antenna in range(len(grid)):
        for sender, row in enumerate(rows):
            channel, error = model.channels[antenna, sender], errors[antenna, sender]
            error = blend(channel, error, kept[row, antenna], variances[row, antenna])
            variances[row, antenna] = error
            for at in range(len(channel)):
                model.noise[antenna, at] += error
    first = np.int64(0)
    equalise(
        grid, times, columns, first, model, distortion, turns, Streams(*streams), symbols, sinr
    )


@kernel
def _at_middle(
    channels: Complex, drifts: Complex, offsets: Floats, turns: Floats
) -> tuple[Complex, Complex, Floats]:
    """Give channels and drifts with the phase that they had at time 0, and the phases less that."""
    channels, drifts, phases = channels.copy(), drifts.copy(), np.empty(turns.shape[:2])
    middle = 0
    while middle < len(offsets) - 1 and offsets[middle] < 0:
        middle += 1
    for sender in range(len(turns)):
        phase = turns[sender, middle, PHASE]
        turn = np.complex64(complex(math.cos(phase), math.sin(phase)))
        for antenna in range(len(channels)):
            for at in range(channels.shape[2]):
                channels[antenna, sender, at] *= turn
                drifts[antenna, sender, at] *= turn
        for row in range(len(offsets)):
            phases[sender, row] = turns[sender, row, PHASE] - phase
    return channels, drifts, phases
