"""A listener's work on slots' bursts: fit each sender's channel, and then equalise."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.kernels.callback import Callback
from phy.kernels.jit import kernel, kernel_part
from phy.ofdm.pattern import DATA, SENDERS, STREAMS, TRAINING, pattern_of, slot_patterns
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import KNOWS, WANTS
from phy.receiver import smoothing
from phy.receiver.equaliser import Streams, equalise
from phy.receiver.estimation import Estimator
from phy.receiver.fit import FIRST_CHANNEL_ERROR, Estimating, fit_burst, fit_phases
from phy.receiver.heard import Fits, note_fit
from phy.receiver.memory import Memory, blend
from phy.receiver.tracking import Model

CFO_RAD_PER_SAMPLE = 2e-5  # rms: what synchronisation may leave of a sender's frequency


class Bursts(NamedTuple):
    """What a listener knows of some bursts beforehand. After `sizes`, each one's lie end to end."""

    sizes: Indices  # [burst, TRAINING to STREAMS]; with no training, channels are recalled
    senders: Indices  # [sender], the numbers under which their channels are remembered
    nodes: Indices  # [sender]; neighbours that have the same share an oscillator
    weights: Complex  # [stream, sender, subcarrier], flat
    hears: Bytes  # [stream]
    known: Complex  # [known stream, symbol, cell], flat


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
        self.waveform, self._estimator = waveform, estimator
        self._cfo_variance = (CFO_RAD_PER_SAMPLE * waveform.symbol_samples) ** 2
        self._memory: Memory | None = None  # The first burst tells how many antennas.
        used, self._callback = len(waveform.carriers), Callback(self._estimate)
        self._raw, self._variance = np.empty(used, np.complex64), np.empty(used, np.float32)
        address = 0 if estimator is smoothing.estimate else self._callback.address
        bank = smoothing.bank(waveform.fft_size, waveform.prefix_samples)
        self._estimating = address, self._raw, self._variance, *bank

    def receive(
        self,
        grid: Complex,
        times: Floats,
        senders: Sequence[int],
        streams: Streams,
        noise_power: ArrayLike,
        nodes: Sequence[int] | None = None,
    ) -> tuple[Complex, Floats, Any]:
        """Give symbols and SINRs, each [wanted stream, symbol, cell], and each antenna's `Heard`.

        The symbols of grid[antenna, symbol, subcarrier] came at `times`, counted in symbols.
        `noise_power` is a cell's when nobody sends, at each antenna or at all. Neighbouring
        `senders` that have the same one of `nodes` share an oscillator.

        For a grid[symbol, subcarrier], the results are those of the first stream and antenna.
        """
        known, (weights, hears, cells) = self.waveform.training_symbols(len(senders)), streams
        rows, nodes = grid.shape[-2] - known, senders if nodes is None else nodes
        burst = Bursts(
            np.array([(known, rows, len(senders), len(hears))]),
            np.array(senders, np.int64),
            np.array(nodes, np.int64),
            np.array(weights, np.complex64).ravel(),
            np.array(hears, np.uint8),
            np.array(cells, np.complex64).ravel(),
        )
        antennas = grid if grid.ndim == 3 else grid[None]
        symbols, sinr, fits = self.receive_bursts(antennas, times, burst, noise_power)
        shape = -1, rows, len(self.waveform.data_columns)
        symbols, sinr = symbols.reshape(shape), sinr.reshape(shape)
        if grid.ndim == 3:
            return symbols, sinr, fits.heard(0)
        return symbols[0], sinr[0], fits.heard(0)[0]

    def receive_bursts(
        self, grid: Complex, times: Floats, bursts: Bursts, noise_power: ArrayLike
    ) -> tuple[Complex, Floats, Fits]:
        """`receive`, in one compiled call, bursts whose symbols follow one another in the grid.

        Each one's symbols and SINRs, [wanted stream, symbol, cell], lie end to end.
        """
        training, data, senders, streams = bursts.sizes.T
        used, width = len(self.waveform.carriers), len(self.waveform.data_columns)
        memory, rows = (
            self._memory or Memory.blank(len(grid), used),
            int(training.sum() + data.sum()),
        )
        known, wanted = (
            width * int(data.repeat(streams) @ (bursts.hears == role)) for role in (KNOWS, WANTS)
        )
        given = grid.shape, *map(len, (times, *bursts[1:4], bursts.known))
        shape = memory.channels.shape[1], rows, used
        needed = shape, rows, *[int(senders.sum())] * 2, used * int(senders @ streams), known
        if given != needed or bursts.senders.min() < 0:
            raise ValueError(
                f"grid, times, senders, nodes, weights and cells must have the sizes {needed}, "
                f"not {given}, and senders count from 0"
            )
        self._memory = memory.with_room_for(int(bursts.senders.max()))
        fits = Fits.blank(senders, len(grid), used, times)
        cells = np.empty(wanted, np.complex64), np.empty(wanted, np.float32)
        patterns = slot_patterns(self.waveform, frozenset(senders.tolist()))
        # Kernels are called much sooner with plain tuples than with named ones.
        tables = bursts, patterns, self._estimating, self._memory, fits
        by_symbol = np.ascontiguousarray(grid.swapaxes(0, 1), np.complex64)
        noise_powers = np.full(len(grid), noise_power, float)
        _receive(by_symbol, noise_powers, self._cfo_variance, tuple(map(tuple, tables)), *cells)
        self._callback.check()
        return *cells, fits

    def _estimate(self) -> float:
        self._raw[:], error = self._estimator(self._raw, self._variance, self.waveform)
        return error


@kernel_part
def _blank_model(antennas: int, nodes: Indices, used: int) -> Model:
    first_senders, count = np.zeros(len(nodes) + 1, np.int64), 0
    for sender in range(1, len(nodes) + 1):
        if sender == len(nodes) or nodes[sender] != nodes[sender - 1]:
            count += 1
            first_senders[count] = sender
    links, noise = (antennas, len(nodes), used), np.empty((antennas, used), np.float32)
    channels, drifts = np.zeros(links, np.complex64), np.zeros(links, np.complex64)
    return Model(channels, drifts, noise, np.empty((count, 2, 5)), first_senders)


@kernel
def _receive(
    grid: Complex,
    noise_powers: Floats,
    cfo_variance: float,
    tables: tuple[Any, ...],
    symbols: Complex,
    sinr: Floats,
) -> None:
    bursts, estimating = Bursts(*tables[0]), Estimating(*tables[2])
    memory, fits, (_, antennas, used) = Memory(*tables[3]), Fits(*tables[4]), grid.shape
    end = sender_end = stream_end = weight_end = known_end = wanted_end = 0
    for burst, size in enumerate(bursts.sizes):
        training, rows, pattern = size[TRAINING], size[DATA], pattern_of(tables[1], size[SENDERS])
        start, end = end, end + training + rows
        first, sender_end = sender_end, sender_end + size[SENDERS]
        own, times, senders = (
            grid[start:end],
            fits.offsets[start:end],
            bursts.senders[first:sender_end],
        )
        model = _blank_model(antennas, bursts.nodes[first:sender_end], used)
        turns, width = np.empty((len(senders), rows, 2)), pattern.data_columns.shape[1]
        errors, distortions = fits.error_variances[burst], fits.distortions[burst]
        for antenna in range(antennas):
            distortions[antenna] = memory.distortions[antenna]
        if training:
            fits.times[burst], memory.distortions[antennas] = fit_burst(
                own, times, pattern, model, turns, noise_powers, cfo_variance, estimating, errors,
                distortions,
            )  # fmt: skip
        else:
            fits.times[burst] = fit_phases(
                own,
                times,
                pattern,
                model,
                turns,
                noise_powers,
                cfo_variance,
                memory,
                senders,
                errors,
            )
        note_fit(model, turns, fits, burst, start + training)
        for antenna in range(antennas if training else 0):
            level = distortions[antenna]
            memory.distortions[antenna] = min(level, FIRST_CHANNEL_ERROR) if level > 0 else 0.0
            for at, sender in enumerate(senders):
                kept, variance = memory.channels[sender, antenna], memory.variances[sender, antenna]
                variance = blend(model.channels[antenna, at], errors[antenna, at], kept, variance)
                memory.variances[sender, antenna] = variance
                for column in range(used):
                    model.noise[antenna, column] += variance

        hears = bursts.hears[stream_end : stream_end + size[STREAMS]]
        weight_start, known_start, wanted_start = weight_end, known_end, wanted_end
        stream_end, weight_end = (
            stream_end + len(hears),
            weight_end + len(hears) * len(senders) * used,
        )
        weights = bursts.weights[weight_start:weight_end].reshape(len(hears), -1, used)
        for role in hears:
            known_end += (role == KNOWS) * rows * width
            wanted_end += (role == WANTS) * rows * width
        known = bursts.known[known_start:known_end].reshape(-1, rows, width)
        equalise(
            own, times, pattern.data_columns, np.int64(0), model, memory.distortions[-1], turns,
            Streams(weights, hears, known),
            symbols[wanted_start:wanted_end].reshape(-1, rows, width),
            sinr[wanted_start:wanted_end].reshape(-1, rows, width),
        )  # fmt: skip
