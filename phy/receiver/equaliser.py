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
from phy.kernels.jit import inlined_subkernel, kernel, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.transmit import scatter
from phy.precoding.precoders import KNOWS, NULLED, WANTS
from phy.receiver.tracking import PHASE, SLOPE, Model

STALE_GAINS = 0.01
"""Gains are worked out anew once their error would be this share of the noise."""


class Streams(NamedTuple):
    """What a listener knows of a burst's streams beforehand."""

    weights: Complex  # [stream, sender, subcarrier]
    hears: Bytes  # [stream]: KNOWS, WANTS or NULLED
    known: Complex  # [known stream, symbol, cell], in the streams' order


@cache
def lone_stream(subcarriers: int) -> Streams:
    nothing = np.empty((0, 0, 0), np.complex64)
    return Streams(np.ones((1, 1, subcarriers), np.complex64), np.full(1, WANTS, np.uint8), nothing)


@subkernel
def _find_gains(
    model: Model, turns: Floats, row: int, time: float, streams: Streams, work: Complex
) -> None:
    """Fill work[stream] with each stream's gains, using work[-1] for one sender's channel."""
    (channels, drifts, _, _), (weights, hears, _) = model, streams
    (senders, used), response = channels.shape, work.size - channels.shape[1]
    for at in range(0, len(hears) * used, LANES):
        store(work, at, simd.complex_zero())
    for sender in range(senders):
        apart = (turns[sender, row, PHASE] - turns[0, row, PHASE]) / (2 * np.pi)
        turn, first = ramp(apart, 0.0)[0], sender * used
        for at in range(0, used, LANES):
            moved = load(channels, first + at) + load(drifts, first + at) * time
            store(work, response + at, moved * turn)
        for stream in range(len(hears)):
            first = (stream * senders + sender) * used
            if _total_power(weights, first, LANES) or _total_power(weights, first, used):
                for at in range(0, used, LANES):
                    path = load(work, response + at) * load(weights, first + at)
                    store(work, stream * used + at, load(work, stream * used + at) + path)


@subkernel
def _total_power(values: Complex, first: int, count: int) -> float:
    powers = simd.power(load(values, first))
    for at in range(first + LANES, first + count, LANES):
        powers = powers + simd.power(load(values, at))
    return np.float64(simd.total(powers))


@subkernel
def _invert(hears: Bytes, wanted: int, noise: Floats, work: Complex, sinr: Floats) -> None:
    """Replace the wanted stream's gains by their inverses, and fill sinr[subcarrier]."""
    used = len(noise)
    for at in range(0, used, LANES):
        gain, spoilt = load(work, wanted * used + at), load(noise, at)
        for stream in range(len(hears)):
            if hears[stream] == NULLED:
                spoilt = spoilt + simd.power(load(work, stream * used + at))
        power = simd.maximum(simd.power(gain), 1e-36)
        store(work, wanted * used + at, simd.conjugate(gain) * (1 / power))
        store(sinr, at, power / spoilt)


@inlined_subkernel
def _separate(
    grid: Complex, row: int, turns: Floats, order: Indices, work: Complex, sent: Complex
) -> None:
    """Turn a row back by the first sender's phase and slope, and leave its symbols in work[-1].

    `order` lists the known streams, and then the wanted one.
    """
    used, half = grid.shape[1], grid.shape[1] // 2
    at_dc, tilt = turns[0, row, PHASE] / (-2 * np.pi), turns[0, row, SLOPE] / (-2 * np.pi)
    (low, step), high = ramp(at_dc - half * tilt, tilt), ramp(at_dc + tilt, tilt)[0]
    result, wanted = work.size - used, order[len(sent)] * used
    for at in range(0, half, LANES):
        left, right = load(grid, row * used + at) * low, load(grid, row * used + half + at) * high
        for known in range(len(sent)):
            gains, values = order[known] * used + at, known * used + at
            left = left - load(work, gains) * load(sent, values)
            right = right - load(work, gains + half) * load(sent, values + half)
        store(work, result + at, left * load(work, wanted + at))
        store(work, result + half + at, right * load(work, wanted + half + at))
        low, high = low * step, high * step


@kernel
def equalise(
    grid: Complex,
    times: Floats,
    columns: Indices,
    first_row: int,
    held: tuple[Complex, Complex, Floats, Floats],
    turns: Floats,
    given: tuple[Complex, Bytes, Complex],
    symbols: Complex,
    sinr: Floats,
) -> None:
    """Fill symbols[symbol, cell], unbiased, and their linear `sinr`, from a tracked grid.

    `columns` are a `Pattern`'s for data. The `Model` and the `Streams` come as plain tuples, with
    which a kernel is called much sooner. All senders share the first one's sample clock.
    """
    model, streams = Model(*held), Streams(*given)
    (rows, used), (_, hears, known) = grid.shape, streams
    work, order = np.empty((len(hears) + 1, used), np.complex64), np.empty(len(hears), np.int64)
    sent, subcarrier_sinr = np.zeros((len(known), used), np.complex64), np.empty(used, np.float32)
    (period, cells), count, fresh = columns.shape, 0, 0
    powers, tolerance = np.empty((len(turns), 2)), 0.0  # of each sender's channel and drift
    for sender in range(len(turns)):
        powers[sender, 0] = _total_power(model.channels, sender * used, used)
        powers[sender, 1] = _total_power(model.drifts, sender * used, used)
    for noise in model.noise:
        tolerance += STALE_GAINS * noise
    for role in (KNOWS, WANTS):
        for stream in range(len(hears)):
            if hears[stream] == role:
                order[count], count = stream, count + 1
    for row in range(rows):
        entry = (first_row + row) % period
        change = 0.0
        for sender in range(len(turns)):
            turned = turns[sender, row, PHASE] - turns[sender, fresh, PHASE]
            turned -= turns[0, row, PHASE] - turns[0, fresh, PHASE]
            change += powers[sender, 0] * turned**2
            change += powers[sender, 1] * (times[row] - times[fresh]) ** 2
        if row == 0 or change > tolerance:
            fresh = row
            _find_gains(model, turns, row, times[row], streams, work)
            _invert(hears, order[len(known)], model.noise, work, subcarrier_sinr)
        scatter(known, row, columns, entry, sent)
        _separate(grid, row, turns, order, work, sent)
        _gather(work, work.size - used, columns, entry, symbols, row)
        if row == fresh or period > 1:
            _gather(subcarrier_sinr, 0, columns, entry, sinr, row)
        else:
            for at in range(0, cells, LANES):
                store(sinr, row * cells + at, load(sinr, fresh * cells + at))


@subkernel
def _gather(
    values: np.ndarray, first: int, columns: Indices, entry: int, cells: np.ndarray, row: int
) -> None:
    for cell in range(0, columns.shape[1], LANES):
        for lane in range(LANES):
            column = columns[np.uint64(entry), np.uint64(cell + lane)]
            cells[np.uint64(row), np.uint64(cell + lane)] = values.flat[np.uint64(first + column)]
