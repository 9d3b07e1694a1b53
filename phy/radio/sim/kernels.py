"""The simulated medium's inner loops.

Complex samples arrive as float32 views that alternate I and Q. Indices are unsigned, which lets the
compiler vectorise.
"""

import numpy as np
from numba import complex64, float32, int32, uint64

from phy.arrays import Floats, Indices
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import loader, split, store
from phy.radio.channel.interpolation import RUN
from phy.radio.channel.noise import cos_sin

_load_run = loader(float32, 2 * RUN)
_load_samples = loader(complex64, RUN)


@kernel
def convert(
    chosen: Indices,
    rows: Indices,
    source: Floats,
    places: Floats,
    turns: Floats,
    table: Floats,
    step: int,
    out: Floats,
) -> None:
    """Do the chosen rows of `Conversions`, whose block is `step`. `table` is [fraction, weight]."""
    total = np.empty(2 * max(step, RUN), np.float32)
    for n in chosen:
        first, _, low, high, at = rows[n]
        edges = places[low:high], turns[low:high]
        _resample_and_mix(source[2 * first :], *edges, table, step, out[2 * at :], total)


@subkernel
def _resample_and_mix(
    source: Floats,
    places: Floats,
    turns: Floats,
    table: Floats,
    step: int,
    out: Floats,
    total: Floats,
) -> None:
    """Add `source` to `out`, read at `places` and rotated by `turns` (both at block edges).

    The fractional delay is held within a block. The caller pads `source` by more than half of the
    table's width, and at the end by what a block lacks of a run.
    """
    width = table.shape[1]
    for block in range(places.size - 1):
        advance = places[block + 1] - places[block]
        place = places[block] + (advance / step - 1) * (step - 1) / 2
        whole = int(place)
        row = uint64(np.rint((place - whole) * (table.shape[0] - 1)))
        oldest = 2 * (whole - width // 2 + 1)
        for done in range(0, 2 * step, 2 * RUN):
            run = _load_run(source, oldest + done) * table[row, 0]
            for k in range(1, width):
                run = run + _load_run(source, oldest + done + 2 * k) * table[row, uint64(k)]
            store(total, done, run)
        start = float32(turns[block] - np.rint(turns[block]))
        slope = float32((turns[block + 1] - turns[block]) / step)
        at = uint64(2 * step * block)
        for n in range(uint64(step)):
            cosine, sine = cos_sin(start + slope * float32(int32(n)))
            i, q = uint64(2) * n, uint64(2) * n + uint64(1)
            out[at + i] += total[i] * cosine - total[q] * sine
            out[at + q] += total[i] * sine + total[q] * cosine


@subkernel
def _filter(source: Floats, taps: Floats, out: Floats, first: int, last: int, work: Floats) -> None:
    """`add_filtered` for out[first:last], as I and Q. `work` has room for two runs."""
    top = taps.size - 2
    runs_end = last - (last - first) % (2 * RUN)
    for done in range(first, runs_end, 2 * RUN):
        value = _load_run(source, done)
        by_real, by_imag = _load_run(out, done) + value * taps[top], value * taps[top + 1]
        for k in range(2, taps.size, 2):
            value = _load_run(source, done + k)
            by_real = by_real + value * taps[uint64(top - k)]
            by_imag = by_imag + value * taps[uint64(top - k + 1)]
        store(work, 0, by_real)
        store(work, 2 * RUN, by_imag)
        real_i, real_q = split(_load_samples(work, 0))
        imag_i, imag_q = split(_load_samples(work, 2 * RUN))
        store(out, done, (real_i - imag_q, real_q + imag_i))
    for n in range(runs_end, last, 2):
        for k in range(0, taps.size, 2):
            real, imag = taps[top - k], taps[top - k + 1]
            out[n] += real * source[n + k] - imag * source[n + k + 1]
            out[n + 1] += real * source[n + k + 1] + imag * source[n + k]


@kernel
def add_filtered(source: Floats, taps: Floats, out: Floats) -> None:
    """Add to `out` the part of `source` convolved with `taps` that needs no padding."""
    _filter(source, taps, out, out.size * 0, out.size, np.empty(4 * RUN, np.float32))


@kernel
def carry(
    chosen: Indices,
    routes: Indices,
    knots: Indices,
    steps: Floats,
    holds: Indices,
    taps: Floats,
    source: Floats,
    air: Floats,
) -> None:
    """`add_filtered` for the chosen `Routes`.

    `knots` is [route, (first row of `taps`, last, first knot)]. From row to row the taps go
    straight, in stairs that change at multiples of the link's hold. A hold of 0 keeps them still.
    """
    now, work = np.empty(taps.shape[1], np.float32), np.empty(4 * RUN, np.float32)
    for n in chosen:
        i, j, oldest, place, count, memory, time = routes[n]
        low, high, knot = knots[n]
        read, out, size, hold = source[2 * oldest :], air[2 * place :], 2 * memory + 2, holds[i, j]
        if not hold:
            _filter(read, taps[low, :size], out, count * 0, 2 * count, work)
            continue
        for first in range(-(time % hold), count, hold):
            since = max((time + first + (hold - 1) / 2) / steps[i, j] - knot, 0.0)
            whole = min(int(since), high - low - 1)
            before, after, part = taps[low + whole], taps[low + whole + 1], float32(since - whole)
            for k in range(uint64(size)):
                now[k] = before[k] + part * (after[k] - before[k])
            _filter(read, now[:size], out, 2 * max(first, 0), 2 * min(first + hold, count), work)
