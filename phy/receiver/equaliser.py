"""Data symbols to the wanted streams' QAM symbols: subtract what is known, and equalise.

Stream j reaches the antennas with the gains g[j] = Σₘ weights[j, m] · channel[m] · exp(j·turn[m]).
A wanted symbol is f · (y - Σ g[j]·x[j] over known streams), where the MMSE filter f rejects the
other streams and the senders' distortion. A frame is the case of one antenna, sender and stream.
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
from phy.precoding.precoders import KNOWS, WANTS
from phy.receiver.mmse import design_filter
from phy.receiver.tracking import PHASE, SLOPE, Model

STALE_GAINS = 0.02
"""Gains are worked out anew once their error would be this share of the noise."""


class Streams(NamedTuple):
    """What a listener knows of a burst's streams beforehand."""

    weights: Complex  # [stream, sender, subcarrier]
    hears: Bytes  # [stream]: KNOWS, WANTS, or NULLED for one that is neither known nor wanted
    known: Complex  # [known stream, symbol, cell], in the streams' order


@cache
def lone_stream(subcarriers: int) -> Streams:
    nothing = np.empty((0, 0, 0), np.complex64)
    return Streams(np.ones((1, 1, subcarriers), np.complex64), np.full(1, WANTS, np.uint8), nothing)


@subkernel
def _find_paths(
    model: Model, turns: Floats, row: int, time: float, weights: Complex, sending: Indices,
    paths: Complex,
) -> None:  # fmt: skip
    """Fill paths[stream and then sender, antenna, subcarrier] with their gains.

    Each stream's senders lie from sending[stream, 0] to before sending[stream, 1].
    """
    (antennas, senders, used), streams = model.channels.shape, len(weights)
    for sender in range(senders):
        apart = (turns[sender, row, PHASE] - turns[0, row, PHASE]) / (2 * np.pi)
        turn = ramp(apart, 0.0)[0]
        for antenna in range(antennas):
            link, own = (antenna * senders + sender) * used, paths[streams + sender, antenna]
            for at in range(0, used, LANES):
                moved = load(model.channels, link + at) + load(model.drifts, link + at) * time
                store(own, at, moved * turn)
    for stream in range(streams):
        own, first, end = weights[stream], sending[stream, 0], sending[stream, 1]
        for antenna in range(antennas):
            gains, responses = paths[stream, antenna], (streams * antennas + antenna) * used
            for at in range(0, used, 2 * LANES):
                low = high = simd.complex_zero()
                for sender in range(first, end):
                    response, weight = responses + sender * antennas * used + at, sender * used + at
                    low = low + load(paths, response) * load(own, weight)
                    high = high + load(paths, response + LANES) * load(own, weight + LANES)
                store(gains, at, low)
                store(gains, at + LANES, high)


@subkernel
def _find_senders(weights: Complex, sending: Indices) -> None:
    """Bound those of each stream whose weights are not all 0."""
    streams, senders, used = weights.shape
    for stream in range(streams):
        first, end = senders, 0
        for sender in range(senders):
            own = (stream * senders + sender) * used
            if _total_power(weights, own, np.int64(LANES)) or _total_power(weights, own, used):
                first, end = min(first, sender), sender + 1
        sending[stream, 0], sending[stream, 1] = first, end


@subkernel
def _total_power(values: Complex, first: int, count: int) -> float:
    powers = simd.power(load(values, first))
    for at in range(first + LANES, first + count, LANES):
        powers = powers + simd.power(load(values, at))
    return np.float64(simd.total(powers))


@subkernel
def _pass_known(paths: Complex, hears: Bytes, taps: Complex) -> None:
    """After a filter's taps[antenna], put the gain that each known stream has through it."""
    _, antennas, used = paths.shape
    to = antennas * used
    for stream in range(len(hears)):
        if hears[stream] == KNOWS:
            for at in range(0, used, LANES):
                gain = simd.complex_zero()
                for tap in range(at, antennas * used, used):
                    gain = gain + load(taps, tap) * load(paths, stream * antennas * used + tap)
                store(taps, to + at, gain)
            to += used


@inlined_subkernel
def _separate(
    grid: Complex, row: int, phase: float, slope: float, taps: Complex, sent: Complex, out: Complex
) -> None:
    """Filter a row, turn it back by a phase and slope, and subtract sent[known stream]."""
    (_, antennas, used), half = grid.shape, grid.shape[2] // 2
    first = row * antennas * used
    at_dc, tilt = phase / (-2 * np.pi), slope / (-2 * np.pi)
    (low, step), high = ramp(at_dc - half * tilt, tilt), ramp(at_dc + tilt, tilt)[0]
    for at in range(0, half, LANES):
        left = load(grid, first + at) * load(taps, at)
        right = load(grid, first + half + at) * load(taps, half + at)
        for tap in range(used + at, antennas * used, used):
            left = left + load(grid, first + tap) * load(taps, tap)
            right = right + load(grid, first + tap + half) * load(taps, tap + half)
        left, right = left * low, right * high
        for known in range(len(sent)):
            cell, tap = known * used + at, (antennas + known) * used + at
            left = left - load(sent, cell) * load(taps, tap)
            right = right - load(sent, cell + half) * load(taps, tap + half)
        store(out, at, left)
        store(out, half + at, right)
        low, high = low * step, high * step


@kernel
def equalise(
    grid: Complex,
    times: Floats,
    columns: Indices,
    first_row: int,
    model: Model,
    distortion: float,
    turns: Floats,
    streams: Streams,
    symbols: Complex,
    sinr: Floats,
) -> None:
    """Fill symbols[wanted stream, symbol, cell], unbiased, and their linear `sinr`.

    They are the last rows of a tracked grid[symbol, antenna, subcarrier], and `columns` are a
    `Pattern`'s for data. Each sender adds `distortion` of its power, beside the model's noise.
    All senders share the first one's sample clock.
    """
    (antennas, senders, used), (weights, hears, known) = model.channels.shape, streams
    (layers, rows, cells), first = symbols.shape, len(grid) - symbols.shape[1]
    paths = np.empty((len(hears) + senders, antennas, used), np.complex64)
    taps = np.empty((layers, antennas + len(known), used), np.complex64)
    lower, pivots = np.empty((antennas, antennas, used), np.complex64), np.empty_like(model.noise)
    sent, separated = np.zeros((len(known), used), np.complex64), np.empty(used, np.complex64)
    sinrs, powers = np.empty((layers, used), np.float32), np.empty(len(paths))
    sending = np.empty((len(hears), 2), np.int64)
    _find_senders(weights, sending)
    for path in range(len(paths)):
        powers[path] = distortion if path >= len(hears) else 1.0 * (hears[path] != KNOWS)
    strengths, tolerance, fresh = np.zeros((2, senders)), 0.0, 0  # of the channels and drifts
    for link in range(antennas * senders):
        strengths[0, link % senders] += _total_power(model.channels, link * used, used)
        strengths[1, link % senders] += _total_power(model.drifts, link * used, used)
    for at in range(0, model.noise.size, LANES):
        tolerance += STALE_GAINS * simd.total(load(model.noise, at))
    for row in range(rows):
        entry, time, change = (first_row + row) % len(columns), times[first + row], 0.0
        for sender in range(senders):
            turned = turns[sender, row, PHASE] - turns[sender, fresh, PHASE]
            turned -= turns[0, row, PHASE] - turns[0, fresh, PHASE]
            change += strengths[0, sender] * turned**2
            change += strengths[1, sender] * (time - times[first + fresh]) ** 2
        if row == 0 or change > tolerance:
            fresh, layer = row, 0
            _find_paths(model, turns, row, time, weights, sending, paths)
            for stream in range(len(hears)):
                if hears[stream] == WANTS:
                    out = taps[layer], sinrs[layer]
                    design_filter(paths, powers, stream, model.noise, lower, pivots, *out)
                    _pass_known(paths, hears, taps[layer])
                    layer += 1
        scatter(known, row, columns, entry, sent)
        phase, slope = turns[0, row, PHASE], turns[0, row, SLOPE]
        for layer in range(layers):
            to = (layer * rows + row) * cells
            _separate(grid, first + row, phase, slope, taps[layer], sent, separated)
            _gather(separated, 0, columns, entry, symbols, to)
            if row == fresh or len(columns) > 1:
                _gather(sinrs, layer * used, columns, entry, sinr, to)
            else:
                for at in range(to, to + cells, LANES):
                    store(sinr, at, load(sinr, at - cells))


@subkernel
def _gather(
    values: np.ndarray, first: int, columns: Indices, entry: int, cells: np.ndarray, to: int
) -> None:
    for cell in range(0, columns.shape[1], LANES):
        for lane in range(LANES):
            column = columns[np.uint64(entry), np.uint64(cell + lane)]
            cells.flat[np.uint64(to + cell + lane)] = values.flat[np.uint64(first + column)]
