"""Known symbols, and the channel estimates that they give."""

import numpy as np

from phy.arrays import Complex
from phy.ofdm.waveform import Waveform
from phy.receiver.compare import mean_power


def repeated_training(waveform: Waveform, symbol_count: int) -> Complex:
    """Give the [symbol, carrier] grid of a beacon or a sounding."""
    return np.tile(waveform.training, (symbol_count, 1))


def average_training(waveform: Waveform, grid: Complex) -> tuple[Complex, float]:
    """Turn repeated training [symbol, carrier] into a raw channel and one symbol's noise power."""
    readings = grid * waveform.training.conj()
    channel = readings.mean(axis=0)
    noise_power = mean_power(readings - channel) * len(grid) / (len(grid) - 1)
    # No link counts as better than 60 dB, which keeps a noiseless medium within feedback's range.
    return channel, max(noise_power, 1e-6 * mean_power(channel), 1e-30)
