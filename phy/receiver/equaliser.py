"""Data symbols to the wanted stream's QAM symbols: subtract what is known, and equalise.

Stream j arrives with the gain g[j] = Σₘ weights[j, m] · channel[m] · exp(j·turn[m]). The wanted
symbol is (y - Σ g[j]·x[j] over known streams) / g[wanted], and nulled streams add |g[j]|² to its
noise. A frame is the case of one sender and one stream.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from phy.arrays import Bytes, Complex, Floats
from phy.kernels import simd
from phy.kernels.fourier import ramp
from phy.kernels.jit import kernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.pattern import Pattern
from phy.ofdm.transmit import scatter
from phy.precoding.precoders import KNOWS, WANTS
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
    """Fill symbols[symbol, cell], unbiased, and their linear `sinr`, from a tracked grid."""
    (channels, drifts, noise, _), (weights, hears, known) = model, streams
    (rows, used), half = grid.shape, grid.shape[1] // 2
    responses, sent = np.empty_like(channels), np.zeros((len(known), used), np.complex64)
    row_symbols, row_sinr = np.empty(used, np.complex64), np.empty(used, np.float32)
    for row in range(rows):
        time = times[row]
        for sender in range(len(channels)):
            at_dc, tilt = turns[sender, row, PHASE], turns[sender, row, SLOPE]
            at_dc, tilt = at_dc / (2 * np.pi), tilt / (2 * np.pi)
            (low, step), high = ramp(at_dc - half * tilt, tilt), ramp(at_dc + tilt, tilt)[0]
            for at in range(sender * used, sender * used + half, LANES):
                store(responses, at, (load(channels, at) + load(drifts, at) * time) * low)
                above = at + half
                store(responses, above, (load(channels, above) + load(drifts, above) * time) * high)
                low, high = low * step, high * step
        columns = pattern.data_columns[(first_row + row) % len(pattern.data_columns)]
        scatter(known, row, columns, sent)
        for at in range(0, used, LANES):
            left, spoilt = load(grid, row * used + at), load(noise, at)
            wanted, source = simd.complex_zero(), at
            for stream in range(len(hears)):
                gain, first = simd.complex_zero(), stream * responses.size
                for path in range(at, responses.size, used):
                    gain = gain + load(responses, path) * load(weights, first + path)
                if hears[stream] == WANTS:
                    wanted = gain
                elif hears[stream] == KNOWS:
                    left, source = left - gain * load(sent, source), source + used
                else:
                    spoilt = spoilt + simd.power(gain)
            power = simd.maximum(simd.power(wanted), 1e-36)
            store(row_symbols, at, left * (simd.conjugate(wanted) * (1 / power)))
            store(row_sinr, at, power / spoilt)
        for cell in range(len(columns)):
            symbols[row, cell], sinr[row, cell] = (
                row_symbols[columns[cell]],
                row_sinr[columns[cell]],
            )
