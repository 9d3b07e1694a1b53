"""The simulated medium's inner loops.

Random numbers are hashes of a key and a sample's index, so any stretch of noise or of a walk can be
made alone, in any order, and always comes out the same. Complex samples arrive as `rails`: float32
views that alternate I and Q. Indices are unsigned, which lets the compiler vectorise.
"""

import math

import numpy as np
from numba import complex64, float32, int32, uint32, uint64

from phy.arrays import Floats, Indices
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import loader, split, store

WALK_STEP = 64  # samples between the knots of a walk
_WALK_LEVELS = 40  # a walk is defined for 2**40 knots: years, at 20 MS/s
_WALK_START = -4096.0  # before any time that a filter reaches back to
RUN = 16  # samples that a filter computes at once; any left over are slower
_CHUNK = 512

_load_run = loader(float32, 2 * RUN)
_load_samples = loader(complex64, RUN)


@subkernel
def _hash(key: int, index: int) -> int:
    """Output `index` of the SplitMix64 generator seeded with `key`."""
    z = uint64(key) + uint64(index) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@subkernel
def _phasor(turns: float) -> tuple[float, float]:
    """Cosine and sine, to 1e-6: least-squares polynomials for the half angle, doubled."""
    x = (turns - np.rint(turns)) * float32(math.pi)
    q = x * x
    sine = float32(-0.000198095492) + q * float32(2.60648212e-06)
    sine = x + x * q * (float32(-0.166666588) + q * (float32(0.00833305815) + q * sine))
    cosine = float32(-0.00138591734) + q * float32(2.32709831e-05)
    cosine = float32(1) + q * (float32(-0.499999462) + q * (float32(0.0416643955) + q * cosine))
    return cosine * cosine - sine * sine, float32(2) * sine * cosine


@kernel
def add_noise(rails: Floats, key: int, first: int, amplitude: float) -> None:
    """Add samples `first` onward of white Gaussian noise with power amplitude², half a rail.

    Box-Muller, with the logarithm taken from a float's exponent and a series for its mantissa.
    """
    uniform = np.empty(_CHUNK, np.float32)
    angles = np.empty(_CHUNK, np.int32)
    bits = uniform.view(np.int32)
    count = rails.size // 2
    for done in range(0, count, _CHUNK):
        size = uint64(min(_CHUNK, count - done))
        for n in range(size):
            z = _hash(key, first + done + np.int64(n))
            uniform[n] = float32(uint32(z >> uint64(32))) + float32(0.5)
            angles[n] = int32(z)
        for n in range(size):
            exponent = int32(int32(bits[n] - int32(0x3F3504F3)) >> int32(23))
            mantissa = np.int32(bits[n] - int32(exponent << int32(23))).view(np.float32)
            s = (mantissa - float32(1)) / (mantissa + float32(1))
            log = s * (float32(2) + s * s * (float32(2 / 3) + s * s * float32(2 / 5)))
            power = (float32(32) - float32(exponent)) * float32(math.log(2)) - log
            radius = float32(amplitude) * np.sqrt(abs(power))
            cosine, sine = _phasor(float32(angles[n]) * float32(2.0**-32))
            at = uint64(2) * (uint64(done) + n)
            rails[at] += radius * cosine
            rails[at + uint64(1)] += radius * sine


@subkernel
def _normal(key: int, index: int) -> float:
    z = _hash(key, index)
    uniform = (float(z >> uint64(32)) + 0.5) * 2.0**-32
    return math.sqrt(-2 * math.log(uniform)) * _phasor(float32(int32(z)) * float32(2.0**-32))[0]


@kernel
def wander(key: int, walk: float, drift: float, jitter: float, times: Floats) -> Floats:
    """An oscillator's random phase at rising `times`: [all of it or the drift alone, time].

    `walk` is the rms of a Brownian phase after one knot, `drift` that of a Brownian frequency (in
    phase a knot), and `jitter` that of a stationary part. Both walks are built by Lévy's method:
    from the two ends of time, halve only the intervals that hold `times`.
    """
    first = int((times[0] - _WALK_START) // WALK_STEP)
    last = int((times[-1] - _WALK_START) // WALK_STEP) + 1
    knots = np.empty((last - first + 4, 3))  # [knot, (walk, drift's phase, drift's frequency)]
    span = 2.0**_WALK_LEVELS
    knots[0, 0] = knots[0, 1] = knots[0, 2] = 0.0
    knots[1, 0] = walk * math.sqrt(span) * _normal(key, 0)
    knots[1, 2] = drift * math.sqrt(span) * _normal(key, 1)
    knots[1, 1] = span * (knots[1, 2] / 2 + drift * math.sqrt(span / 12) * _normal(key, 2))
    finer = np.empty_like(knots)
    for level in range(_WALK_LEVELS - 1, -1, -1):
        low, coarse_low, root = first >> level, first >> (level + 1), math.sqrt(span)
        for knot in range(low, ((last - 1) >> level) + 2):
            left, row, index = (knot >> 1) - coarse_low, knot - low, 4 * (knot << level)
            phase, slow, frequency = knots[left, 0], knots[left, 1], knots[left, 2]
            if knot & 1:
                phase = (phase + knots[left + 1, 0]) / 2 + walk * root / 2 * _normal(key, index)
                if drift:
                    rise, end = knots[left + 1, 1] - slow, knots[left + 1, 2]
                    slow += rise / 2 + span * (frequency - end) / 8
                    slow += drift * span * root / math.sqrt(192) * _normal(key, index + 1)
                    frequency = 1.5 * rise / span - (frequency + end) / 4
                    frequency += drift * root / 4 * _normal(key, index + 2)
            finer[row, 0], finer[row, 1], finer[row, 2] = phase, slow, frequency
        knots, finer, span = finer, knots, span / 2
    if jitter:
        for knot in range(first, last + 1):
            # Straight lines between knots keep two thirds of the knots' variance.
            knots[knot - first, 0] += jitter * math.sqrt(1.5) * _normal(key, 4 * knot + 3)
    result = np.empty((2, times.size))
    for n in range(times.size):
        place = (times[n] - _WALK_START) / WALK_STEP - first
        row = min(int(place), last - first - 1)
        part = place - row
        result[1, n] = knots[row, 1] + part * (knots[row + 1, 1] - knots[row, 1])
        result[0, n] = knots[row, 0] + part * (knots[row + 1, 0] - knots[row, 0]) + result[1, n]
    return result


@kernel
def resample_and_mix(
    source: Floats, places: Floats, turns: Floats, table: Floats, out: Floats
) -> None:
    """Add `source` to `out`, read at `places` and rotated by `turns` (both at block edges).

    The fractional delay is held within a block. `table` is [fraction, weight], and the caller pads
    `source` by more than half of its width, and at the end by what a block lacks of a run.
    """
    width = table.shape[1]
    step = out.size // (2 * (places.size - 1))
    total = np.empty(2 * max(step, RUN), np.float32)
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
            cosine, sine = _phasor(start + slope * float32(int32(n)))
            i, q = uint64(2) * n, uint64(2) * n + uint64(1)
            out[at + i] += total[i] * cosine - total[q] * sine
            out[at + q] += total[i] * sine + total[q] * cosine


@subkernel
def _filter(source: Floats, taps: Floats, out: Floats, first: int, last: int, work: Floats) -> None:
    """`add_filtered` for out[first:last], in rails. `work` has room for two runs."""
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
def add_routed(source: Floats, taps: Floats, routes: Indices, air: Floats) -> None:
    """`add_filtered` for each of one burst's `medium.Routes`. `taps` is [listener, rail]."""
    work = np.empty(4 * RUN, np.float32)
    for n in range(routes.shape[0]):
        listener, oldest, place, count, memory = routes[n, 1:6]
        own = taps[listener, : 2 * memory + 2]
        _filter(source[2 * oldest :], own, air[2 * place :], count * 0, 2 * count, work)


@kernel
def add_faded(
    source: Floats, knots: Floats, origin: float, step: float, time: int, hold: int, out: Floats
) -> None:
    """`add_filtered` with taps that go straight from row to row of `knots`.

    Row n is at the time origin + n·step, and out[0] at `time`. Taps change at multiples of `hold`.
    """
    taps, work = np.empty(knots.shape[1], np.float32), np.empty(4 * RUN, np.float32)
    for first in range(-(time % hold), out.size // 2, hold):
        place = max((time + first + (hold - 1) / 2 - origin) / step, 0.0)
        row = min(int(place), knots.shape[0] - 2)
        part = float32(place - row)
        for k in range(uint64(taps.size)):
            taps[k] = knots[row, k] + part * (knots[row + 1, k] - knots[row, k])
        _filter(source, taps, out, 2 * max(first, 0), min(2 * (first + hold), out.size), work)
