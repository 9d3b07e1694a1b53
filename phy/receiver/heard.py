"""What a listener has measured of its senders, for feedback and diagnostics."""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.kernels.jit import subkernel
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import WANTS
from phy.receiver.equaliser import Streams
from phy.receiver.tracking import PHASE, Model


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
        return grid[-len(self.offsets) :][cells], gains[cells]


class Fits(NamedTuple):
    """The fields of `Heard` for several bursts and antennas, with room for the most senders."""

    channels: Complex  # [burst, antenna, sender, subcarrier]
    drifts: Complex
    times: Floats  # [burst]
    error_variances: Floats  # [burst, antenna, sender]
    distortions: Floats  # [burst, antenna]
    offsets: Floats  # [symbol]
    phases_rad: Floats  # [symbol, sender]
    data_symbols: Indices  # [burst, start or stop]
    sender_counts: Indices  # [burst]

    @classmethod
    def blank(cls, sender_counts: Indices, antennas: int, subcarriers: int, times: Floats) -> Fits:
        bursts, _, senders = links = len(sender_counts), antennas, int(sender_counts.max())
        channels, drifts = np.empty((2, *links, subcarriers), np.complex64)
        levels = np.empty(bursts), np.zeros(links), np.empty(links[:2])
        turns = np.array(times, float), np.empty((len(times), senders))
        return cls(
            channels, drifts, *levels, *turns, np.empty((bursts, 2), np.int64), sender_counts.copy()
        )

    def heard(self, burst: int) -> tuple[Heard, ...]:
        """Give one burst's, at each antenna."""
        rows, time = slice(*self.data_symbols[burst]), float(self.times[burst])
        count, distortions = self.sender_counts[burst], self.distortions[burst].tolist()
        turns = self.offsets[rows], self.phases_rad[rows, :count].T.copy()
        links = (
            each[burst, :, :count] for each in (self.channels, self.drifts, self.error_variances)
        )
        return tuple(
            Heard(channels, drifts, time, errors, distortion, *turns)
            for channels, drifts, errors, distortion in zip(*links, distortions, strict=True)
        )


@subkernel
def note_fit(model: Model, turns: Floats, fits: Fits, burst: int, first: int) -> None:
    """Keep channels with the phase that they had amid a burst whose data began at row `first`."""
    middle, rows = 0, turns.shape[1]
    fits.data_symbols[burst, 0], fits.data_symbols[burst, 1] = first, first + rows
    while middle < rows - 1 and fits.offsets[first + middle] < 0:
        middle += 1
    for sender in range(len(turns)):
        phase = turns[sender, middle, PHASE]
        turn = np.complex64(complex(math.cos(phase), math.sin(phase)))
        for antenna in range(len(model.channels)):
            for at in range(model.channels.shape[2]):
                link = antenna, sender, at
                fits.channels[burst, antenna, sender, at] = model.channels[link] * turn
                fits.drifts[burst, antenna, sender, at] = model.drifts[link] * turn
        for row in range(rows):
            fits.phases_rad[first + row, sender] = turns[sender, row, PHASE] - phase
