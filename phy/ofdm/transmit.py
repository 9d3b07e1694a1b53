"""One sender's part of a burst, as a grid of subcarrier values."""

from collections.abc import Sequence

import numpy as np

from phy.arrays import Complex, Indices
from phy.kernels import simd
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.pattern import (
    DATA,
    SENDERS,
    STREAMS,
    TRAINING,
    pattern_of,
    slot_pattern,
    slot_patterns,
)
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
    sizes: Indices,
    own: Indices,
    weights: Complex,
    sends: np.ndarray,
    cells: Complex,
) -> Complex:
    """`sender_grid`, in one compiled call: a node's [antenna, symbol, subcarrier] of some bursts.

    They have sizes[burst, TRAINING to STREAMS], and the node's antennas are their senders
    own[burst, antenna]. The rest have each burst's end to end: weights[stream, sender, subcarrier],
    whether the node sends[stream], and cells[such stream, symbol, cell].
    """
    grid = np.empty((own.shape[1], sizes[:, : DATA + 1].sum(), len(waveform.carriers)), "c8")
    patterns = slot_patterns(waveform, frozenset(sizes[:, SENDERS].tolist()))
    _place_bursts(grid, sizes, own, weights, sends, cells, patterns)
    return grid


@kernel
def _place_bursts(
    grid: Complex, sizes: Indices, own: Indices, weights: Complex, sends: np.ndarray,
    cells: Complex, patterns: tuple[np.ndarray, ...],
) -> None:  # fmt: skip
    used, row, cell, weight, first_stream = grid.shape[2], 0, 0, 0, 0
    for burst, size in enumerate(sizes):
        known, rows, senders, streams = size[TRAINING], size[DATA], size[SENDERS], size[STREAMS]
        training, pilots, pilot_columns, data_columns = pattern_of(patterns, senders)
        sent, width, count = np.empty((streams, used), np.complex64), data_columns.shape[1], 0
        for antenna, sender in enumerate(own[burst]):
            symbols, count = grid[antenna, row : row + known + rows], 0
            for at in range(0, known * used, LANES):
                store(symbols, at, load(training[sender], at))
            for stream in range(streams):
                if sends[first_stream + stream]:
                    source = weight + (stream * senders + sender) * used
                    for at in range(0, used, LANES):
                        store(sent, count * used + at, load(weights, source + at))
                    count += 1
            data = cells[cell : cell + count * rows * width].reshape(count, rows, width)
            tables = pilots[sender], pilot_columns, data_columns
            place(symbols[known:], data, sent[:count], np.int64(0), *tables)
        row, cell = row + known + rows, cell + count * rows * width
        weight, first_stream = weight + streams * senders * used, first_stream + streams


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
