"""One sender's part of a burst, as a grid of subcarrier values."""

from collections.abc import Sequence

import numpy as np

from phy.arrays import Complex, Indices
from phy.kernels import simd
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.pattern import slot_pattern
from phy.ofdm.waveform import Waveform


def lay_out(waveform: Waveform, streams: Sequence[Complex], data_symbols: int) -> Complex:
    """Fill [stream, symbol, cell] with each stream's QAM symbols, and the rest with silence."""
    cells = np.empty((len(streams), data_symbols * len(waveform.data_columns)), np.complex64)
    for row, symbols in zip(cells, streams, strict=True):
        row[: len(symbols)], row[len(symbols) :] = symbols, 0
    return cells.reshape(len(streams), data_symbols, len(waveform.data_columns))


def sender_grid(
    waveform: Waveform, sender: int, sender_count: int, cells: Complex, weights: Complex
) -> Complex:
    """Build the [symbol, subcarrier] grid of the sender at position `sender`.

    `cells` is [stream, symbol, cell], and `weights` is [stream, subcarrier]. With weights[stream,
    antenna, subcarrier], a node's antennas are the senders from there on, and each gets a grid.
    """
    training, pilots, *columns = slot_pattern(waveform, sender_count)
    (_, known, used), weights = training.shape, np.asarray(weights)
    each = weights.swapaxes(0, 1) if weights.ndim == 3 else weights[None]
    grids = np.empty((len(each), known + cells.shape[1], used), np.complex64)
    grids[:, :known] = training[sender : sender + len(each)]
    for at, own in enumerate(np.array(each, np.complex64, order="C")):
        place(grids[at, known:], cells, own, 0, pilots[sender + at], *columns)
    return grids if weights.ndim == 3 else grids[0]


def sender_grids(
    waveform: Waveform,
    symbol_counts: Indices,
    own: Indices,
    weights: Complex,
    sends: np.ndarray,
    cells: Complex,
) -> Complex:
    """`sender_grid`, in one compiled call: a node's [antenna, symbol, subcarrier] of some bursts.

    They have symbol_counts[burst, training or data], and weights[burst, stream, sender,
    subcarrier]. The node's antennas are the senders own[burst, antenna]. It sends[burst, stream],
    and each burst's [such stream, symbol, cell] lie end to end in `cells`.
    """
    grid = np.empty((own.shape[1], symbol_counts.sum(), weights.shape[3]), np.complex64)
    pattern = slot_pattern(waveform, weights.shape[2])
    _place_bursts(grid, symbol_counts, own, weights, sends, cells, *pattern)
    return grid


@kernel
def _place_bursts(
    grid: Complex,
    symbol_counts: Indices,
    own: Indices,
    weights: Complex,
    sends: np.ndarray,
    cells: Complex,
    training: Complex,
    pilots: Complex,
    pilot_columns: Indices,
    data_columns: Indices,
) -> None:
    (_, streams, _, used), width = weights.shape, data_columns.shape[1]
    sent, row, cell = np.empty((streams, used), np.complex64), 0, 0
    for burst in range(len(own)):
        known, rows, count = symbol_counts[burst, 0], symbol_counts[burst, 1], 0
        for antenna, sender in enumerate(own[burst]):
            symbols, count = grid[antenna, row : row + known + rows], 0
            for at in range(0, known * used, LANES):
                store(symbols, at, load(training[sender], at))
            for stream in range(streams):
                for at in range(0, used * sends[burst, stream], LANES):
                    store(sent[count], at, load(weights[burst, stream, sender], at))
                count += sends[burst, stream]
            data = cells[cell : cell + count * rows * width].reshape(count, rows, width)
            place(
                symbols[known:],
                data,
                sent[:count],
                np.int64(0),
                pilots[sender],
                pilot_columns,
                data_columns,
            )
        row, cell = row + known + rows, cell + count * rows * width


@subkernel
def scatter(cells: Complex, row: int, columns: Indices, entry: int, subcarriers: Complex) -> None:
    """Put each stream's cells[stream, row] in the columns[entry] of subcarriers[stream]."""
    for stream in range(len(cells)):
        for first in range(0, columns.shape[1], LANES):
            for cell in range(np.uint64(first), np.uint64(first + LANES)):
                subcarriers[stream, columns[np.uint64(entry), cell]] = cells[
                    stream, np.uint64(row), cell
                ]


@kernel
def place(
    grid: Complex,
    cells: Complex,
    weights: Complex,
    first_row: int,
    pilots: Complex,
    pilot_columns: Indices,
    data_columns: Indices,
) -> None:
    """Fill a grid of data symbols, from `first_row` of one sender's part of a `Pattern`.

    With no `weights`, the one stream goes as it is.
    """
    (rows, used), weighted = grid.shape, len(weights) == len(cells)
    subcarriers = np.zeros((len(cells), used), np.complex64)
    for row in range(rows):
        entry = (first_row + row) % len(data_columns)
        scatter(cells, row, data_columns, entry, subcarriers if weighted else grid[row:])
        for at in range(0, used if weighted else 0, LANES):
            summed = simd.complex_zero()
            for source in range(at, subcarriers.size, used):
                summed = summed + load(subcarriers, source) * load(weights, source)
            store(grid, row * used + at, summed)
        sent = (first_row + row) % len(pilots)
        for pilot in range(pilots.shape[1]):
            grid[row, pilot_columns[entry, pilot]] = pilots[sent, pilot]
