"""Thermal noise and phase noise.

Random numbers are hashes of a key and a sample's index, so any stretch of noise or of a walk can be
made alone, in any order, and always comes out the same.
"""

import math

import numpy as np
from numba import float32, int32, uint32, uint64

from phy.arrays import Floats, Indices
from phy.kernels.jit import kernel, subkernel

WALK_STEP = 64  # samples between the knots of a walk
_WALK_LEVELS = 40  # a walk is defined for 2**40 knots, which outlasts a medium's clock
_WALK_START = -4096.0  # before any time that a filter reaches back to
_CHUNK = 512


@subkernel
def _hash(key: int, index: int) -> int:
    """Output `index` of the SplitMix64 generator seeded with `key`."""
    z = uint64(key) + uint64(index) * uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@subkernel
def cos_sin(turns: float) -> tuple[float, float]:
    """Cosine and sine, to 1e-6: least-squares polynomials for the half angle, doubled."""
    x = (turns - np.rint(turns)) * float32(math.pi)
    q = x * x
    sine = float32(-0.000198095492) + q * float32(2.60648212e-06)
    sine = x + x * q * (float32(-0.166666588) + q * (float32(0.00833305815) + q * sine))
    cosine = float32(-0.00138591734) + q * float32(2.32709831e-05)
    cosine = float32(1) + q * (float32(-0.499999462) + q * (float32(0.0416643955) + q * cosine))
    return cosine * cosine - sine * sine, float32(2) * sine * cosine


@kernel
def add_noise(iq: Floats, key: int, first: int, amplitude: float) -> None:
    """Add samples `first` onward of white Gaussian noise with power amplitude², half in I.

    Box-Muller, with the logarithm taken from a float's exponent and a series for its mantissa.
    `iq` is a float32 view that alternates I and Q.
    """
    uniform = np.empty(_CHUNK, np.float32)
    angles = np.empty(_CHUNK, np.int32)
    bits = uniform.view(np.int32)
    count = iq.size // 2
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
            cosine, sine = cos_sin(float32(angles[n]) * float32(2.0**-32))
            at = uint64(2) * (uint64(done) + n)
            iq[at] += radius * cosine
            iq[at + uint64(1)] += radius * sine


@kernel
def add_noises(chosen: Indices, rows: Indices, amplitudes: Floats, iq: Floats) -> None:
    """`add_noise` for the chosen of [row, (place in `iq` in samples, count, key, first)]."""
    for n in chosen:
        place, count, key, first = rows[n]
        add_noise(iq[2 * place : 2 * (place + count)], key, first, amplitudes[n])


@subkernel
def _normal(key: int, index: int) -> float:
    z = _hash(key, index)
    uniform = (float(z >> uint64(32)) + 0.5) * 2.0**-32
    return math.sqrt(-2 * math.log(uniform)) * cos_sin(float32(int32(z)) * float32(2.0**-32))[0]


@kernel
def phase_noise(key: int, walk: float, drift: float, jitter: float, times: Floats) -> Floats:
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
