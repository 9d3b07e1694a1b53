"""Known symbols, and the channel estimates that they give."""

import numpy as np

from phy.arrays import Complex
from phy.kernels.jit import kernel
from phy.ofdm.waveform import Waveform


def repeated_training(waveform: Waveform, symbol_count: int) -> Complex:
    """Give the [symbol, subcarrier] grid of a beacon or a sounding."""
    return np.tile(waveform.training, (symbol_count, 1))


def average_training(waveform: Waveform, grid: Complex) -> tuple[Complex, float]:
    """Turn repeated training [..., symbol, subcarrier] into raw channels and a cell's noise."""
    grids = grid.reshape(-1, *grid.shape[-2:])
    channels = np.empty((len(grids), grid.shape[-1]), np.complex64)
    noise_power = _average(grids, waveform.training, channels)
    return channels.reshape(*grid.shape[:-2], -1), noise_power


@kernel
def _average(grids: Complex, training: Complex, channels: Complex) -> float:
    antennas, rows, used = grids.shape
    power = scatter = 0.0
    for antenna in range(antennas):
        for subcarrier in range(used):
            mean = 0j
            for row in range(rows):
                mean += grids[antenna, row, subcarrier] * (1 / rows)
            for row in range(rows):
                left = grids[antenna, row, subcarrier] - mean
                scatter += left.real**2 + left.imag**2
            channels[antenna, subcarrier] = mean * training[subcarrier].conjugate()
            power += mean.real**2 + mean.imag**2
    # No link counts as better than 60 dB, which keeps a noiseless medium within feedback's range.
    return max(scatter / (rows - 1), 1e-6 * power) / channels.size + 1e-30
