"""One sender's part of a burst.

A burst opens with training from all its senders at once, kept apart by their codes. Data symbols
follow. Training and pilots are never precoded: a listener estimates each sender's own channel,
which is smooth and lasts from burst to burst, and applies the weights itself.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np

from phy.arrays import Complex, Indices
from phy.ofdm.training import sender_codes, training_symbol_count
from phy.ofdm.waveform import Waveform


@cache
def cell_columns(waveform: Waveform) -> Indices:
    """Give the data carriers in the order they are filled, so any short run spans the band."""
    golden_steps = np.arange(len(waveform.data_columns)) * 0.6180339887 % 1
    return waveform.data_columns[golden_steps.argsort().argsort()]


def lay_out(waveform: Waveform, streams: Sequence[Complex], data_symbols: int) -> Complex:
    """Fill [stream, symbol, data carrier] cells with QAM symbols, and the rest with silence."""
    cells = np.zeros((len(streams), data_symbols * len(waveform.data_columns)), np.complex64)
    for row, symbols in zip(cells, streams, strict=True):
        row[: len(symbols)] = symbols
    return cells.reshape(len(streams), data_symbols, len(waveform.data_columns))


def sender_grid(
    waveform: Waveform, sender: int, sender_count: int, cells: Complex, weights: Complex
) -> Complex:
    """Build the [symbol, carrier] grid of the sender at position `sender`.

    `cells` is [stream, symbol, data carrier], and `weights` is [stream, data carrier].
    """
    if weights.shape[1] == len(waveform.carriers):
        weights = weights[:, cell_columns(waveform)]
    training = training_symbol_count(sender_count)
    data_symbols = cells.shape[1]
    code = sender_codes(sender_count, training + data_symbols)[sender, :, None]
    grid = np.empty((training + data_symbols, len(waveform.carriers)), np.complex64)
    grid[:training] = waveform.training * code[:training]
    grid[training:, waveform.pilot_columns] = waveform.pilots(data_symbols) * code[training:]
    grid[training:, cell_columns(waveform)] = (cells * weights[:, None]).sum(axis=0)
    return grid
