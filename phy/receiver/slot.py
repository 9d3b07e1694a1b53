"""A listener's work on a slot's burst: estimate each sender's channel, and then equalise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats, Indices
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform
from phy.receiver.compare import mean_power
from phy.receiver.equaliser import Streams, equalise
from phy.receiver.estimation import Estimator
from phy.receiver.memory import ChannelMemory
from phy.receiver.tracking import PHASE, Model, start_tracking, track

NOISE_PRIOR_CELLS = 48  # the weight of the expected noise against a burst's own pilots
TURN_RAD_PER_SAMPLE = 1e-4  # rms: what synchronisation may leave of a sender's frequency
DISTORTION = 5e-5  # of received power: symbol-edge interference and estimation error


class Heard(NamedTuple):
    """What a burst's training and pilots say of its senders."""

    channels: Complex  # [sender, carrier]
    phases_rad: Floats  # [sender, data symbol]: each one's turn since the training
    error_variances: Floats  # [sender], of the channels

    def responses(self, symbols: Indices | slice) -> Complex:
        """Give the [symbol, sender, carrier] channels during some of the data symbols."""
        return self.channels * np.exp(1j * self.phases_rad.T[symbols, :, None]).astype("c8")


class SlotReceiver:
    def __init__(self, waveform: Waveform, estimator: Estimator) -> None:
        self.waveform, self._estimator = waveform, estimator
        self._memory = ChannelMemory(waveform)

    def receive(
        self,
        grid: Complex,
        times: Floats,
        senders: Sequence[int],
        streams: Streams,
        noise_power: float,
    ) -> tuple[Complex, Floats, Indices, Heard]:
        """Give the wanted symbols and their SINRs, each [symbol, cell], and what was measured.

        The symbols of grid[symbol, carrier] came at `times`, counted in symbols.
        """
        waveform, pattern = self.waveform, slot_pattern(self.waveform, len(senders))
        known = pattern.training.shape[1]
        data, times = grid[known:], times[known:] - np.mean(times[:known])
        model, errors = Model.blank(len(senders), grid.shape[1]), np.empty(len(senders))
        model.noise[:] = expected = noise_power + DISTORTION * mean_power(grid[:known])
        for at, raw in enumerate((grid[:known] * pattern.training).sum(axis=1) / known):
            estimate = self._estimator(raw, model.noise / known, waveform)
            model.channels[at], errors[at] = self._memory.blend(senders[at], *estimate)

        turning = (TURN_RAD_PER_SAMPLE * waveform.symbol_samples) ** 2
        turns, rows = np.empty((len(senders), len(data), 2)), np.arange(len(data))
        start_tracking(model, float(known), times[0], turning, 0.0)
        freedom = track(data, times, pattern, 0, model, turns)
        columns = pattern.pilot_columns.take(rows, axis=0, mode="wrap")
        pilots = pattern.pilots.take(rows, axis=1, mode="wrap") * model.channels[:, columns]
        left = data[rows[:, None], columns] - (pilots * np.exp(1j * turns[..., :1])).sum(axis=0)
        total = mean_power(left) * left.size + expected * NOISE_PRIOR_CELLS
        model.noise[:] = total / (left.size - 2 * freedom + NOISE_PRIOR_CELLS)

        symbols = np.empty((len(data), len(waveform.data_columns)), np.complex64)
        sinr = np.empty(symbols.shape, np.float32)
        start_tracking(model, float(known), times[0], turning, 0.0)
        equalise(data, times, pattern, 0, model, streams, symbols, sinr)
        return symbols, sinr, Heard(model.channels, turns[:, :, PHASE], errors)
