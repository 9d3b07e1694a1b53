"""Known symbols, and the channel estimates that they give."""

import numpy as np

from phy.arrays import Complex
from phy.kernels.jit import kernel
from phy.ofdm.waveform import Waveform


def repeated_training(waveform: Waveform, symbol_count: int) -> Complex:
    """Give the [symbol, subcarrier] grid of a beacon or a sounding."""
    return np.tile(waveform.training, (symbol_count, 1))


def average_training(waveform: Waveform, grid: Complex) -> tuple[Complex, float]:
    """Turn repeated training [symbol, subcarrier] into a raw channel and a cell's noise power."""
    channel = np.empty(grid.shape[1], np.complex64)
    return channel, _average(grid, waveform.training, channel)


@kernel
def _average(grid: Complex, training: Complex, channel: Complex) -> float:
    rows, used = grid.shape
    power = scatter = 0.0
    for subcarrier in range(used):
        mean = 0j
        for row in range(rows):
            mean += grid[row, subcarrier] * (1 / rows)
        for row in range(rows):
            left = grid[row, subcarrier] - mean
            scatter += left.real**2 + left.imag**2
        channel[subcarrier] = mean * training[subcarrier].conjugate()
        power += mean.real**2 + mean.imag**2
    # No link counts as better than 60 dB, which keeps a noiseless medium within feedback's range.
    return max(scatter / (rows - 1), 1e-6 * power) / used + 1e-30
