"""Data symbols to the wanted stream's QAM symbols: subtract what is known, and equalise.

Stream j arrives with the gain g[j] = Σₘ weights[j, m] · channel[m] · exp(j·turn[m]). The wanted
symbol is (y - Σ g[j]·x[j] over known streams) / g[wanted], and nulled streams add |g[j]|² to its
noise. A frame is the case of one sender and one stream.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.kernels import simd
from phy.kernels.fourier import ramp
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.pattern import Pattern
from phy.ofdm.transmit import scatter
from phy.precoding.precoders import KNOWS, NULLED, WANTS
from phy.receiver.tracking import PHASE, SLOPE, Model


class Streams(NamedTuple):
    """What a listener knows of a burst's streams beforehand."""

    weights: Complex  # [stream, sender, carrier]
    hears: Bytes  # [stream]: KNOWS, WANTS or NULLED
    known: Complex  # [known stream, symbol, cell], in the streams' order


@cache
def lone_stream(carriers: int) -> Streams:
    nothing = np.empty((0, 0, 0), np.complex64)
    return Streams(np.ones((1, 1, carriers), np.complex64), np.full(1, WANTS, np.uint8), nothing)


@subkernel
def _find_gains(
    model: Model,
    turns: Floats,
    row: int,
    time: float,
    streams: Streams,
    work: Complex,
    sinr: Floats,
) -> None:
    """Fill work[stream] with a known stream's gains or the wanted one's inverse, and `sinr`."""
    (channels, drifts, noise, _), (weights, hears, _) = model, streams
    (senders, used), responses = channels.shape, len(hears) * channels.shape[1]
    for sender in range(senders):
        apart = (turns[sender, row, PHASE] - turns[0, row, PHASE]) / (2 * np.pi)
        turn = ramp(apart, 0.0)[0]
        for at in range(sender * used, sender * used + used, LANES):
            store(work, responses + at, (load(channels, at) + load(drifts, at) * time) * turn)
    for at in range(0, used, LANES):
        power = spoilt = load(noise, at)
        for stream in range(len(hears)):
            gain, first = simd.complex_zero(), stream * senders * used
            for path in range(at, senders * used, used):
                gain = gain + load(work, responses + path) * load(weights, first + path)
            if hears[stream] == WANTS:
                power = simd.maximum(simd.power(gain), 1e-36)
                gain = simd.conjugate(gain) * (1 / power)
            elif hears[stream] == NULLED:
                spoilt = spoilt + simd.power(gain)
            store(work, stream * used + at, gain)
        store(sinr, at, power / spoilt)


@subkernel
def _separate(
    grid: Complex, row: int, turns: Floats, hears: Bytes, work: Complex, sent: Complex
) -> None:
    """Turn a row back by the first sender's phase and slope, and leave its symbols in work[-1]."""
    used, half = grid.shape[1], grid.shape[1] // 2
    at_dc, tilt = turns[0, row, PHASE] / (-2 * np.pi), turns[0, row, SLOPE] / (-2 * np.pi)
    (low, step), high = ramp(at_dc - half * tilt, tilt), ramp(at_dc + tilt, tilt)[0]
    result, wanted, source = work.size - used, 0, 0
    for at in range(0, half, LANES):
        store(work, result + at, load(grid, row * used + at) * low)
        store(work, result + half + at, load(grid, row * used + half + at) * high)
        low, high = low * step, high * step
    for stream in range(len(hears)):
        if hears[stream] == WANTS:
            wanted = stream * used
        elif hears[stream] == KNOWS:
            for at in range(0, used, LANES):
                known = load(work, stream * used + at) * load(sent, source + at)
                store(work, result + at, load(work, result + at) - known)
            source += used
    for at in range(0, used, LANES):
        store(work, result + at, load(work, result + at) * load(work, wanted + at))


@kernel
def equalise(
    grid: Complex,
    times: Floats,
    pattern: Pattern,
    first_row: int,
    model: Model,
    turns: Floats,
    streams: Streams,
    symbols: Complex,
    sinr: Floats,
) -> None:
    """Fill symbols[symbol, cell], unbiased, and their linear `sinr`, from a tracked grid.

    All senders share the first one's sample clock.
    """
    (rows, used), (_, hears, known), columns = grid.shape, streams, pattern.data_columns
    work = np.empty((len(hears) + len(turns) + 1, used), np.complex64)
    sent, carrier_sinr = np.zeros((len(known), used), np.complex64), np.empty(used, np.float32)
    changing, (period, cells) = len(turns) > 1, columns.shape
    for drift in model.drifts[0]:
        changing |= drift != 0
    for row in range(rows):
        entry = (first_row + row) % period
        if changing or row == 0:
            _find_gains(model, turns, row, times[row], streams, work, carrier_sinr)
        scatter(known, row, columns, entry, sent)
        _separate(grid, row, turns, hears, work, sent)
        _gather(work, work.size - used, columns, entry, symbols, row)
        if changing or row == 0 or period > 1:
            _gather(carrier_sinr, 0, columns, entry, sinr, row)
        else:
            for at in range(0, cells, LANES):
                store(sinr, row * cells + at, load(sinr, at))


@subkernel
def _gather(
    values: np.ndarray, first: int, columns: Indices, entry: int, cells: np.ndarray, row: int
) -> None:
    for cell in range(0, columns.shape[1], LANES):
        for lane in range(LANES):
            column = columns[np.uint64(entry), np.uint64(cell + lane)]
            cells[np.uint64(row), np.uint64(cell + lane)] = values.flat[np.uint64(first + column)]
