"""Tests of whether a preamble starts at a given sample, and the estimates that follow from it.

Evidence is a log-likelihood ratio against white noise of unknown power, so it needs no gain
control: noise alone gives more than e with a probability near exp(-e).
"""

import math
from typing import NamedTuple

import numpy as np
from numba import types

from phy.arrays import Complex
from phy.kernels import simd
from phy.kernels.fourier import fft, ramp, twiddles
from phy.kernels.jit import subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.preamble import (
    LONG_PERIOD,
    LONG_SPECTRUM,
    LONG_START,
    PREAMBLE_SAMPLES,
    SHORT_PERIOD,
    SHORT_SAMPLES,
)

_load_floats = simd.loader(types.float32, 2 * LANES)
_TWIDDLES = twiddles(LONG_PERIOD)
_LONG_CARRIERS = 52
_GUARD = 4
"""Samples left out before each boundary in the preamble, where an early path would spoil them."""
_FOLDED_PERIODS = 9
_MIN_LONG_EVIDENCE = 8.0
_MIN_SHORT_EVIDENCE = 4.0
_SUFFICIENT_LONG_EVIDENCE = 30.0
"""With this much, the short part may be missing: gain control or a squelch often eats it."""
_MAX_MISMATCH, _MISMATCH_PER_TAP = 0.12, 0.017
"""The two long periods' difference, as a share of their sum, on the channel's taps."""

# Regions of the complex64 work array, after the FFT's own two.
_SPECTRUM = 2 * LONG_PERIOD
_TAPS = _SPECTRUM + 2 * LONG_PERIOD
_WINDOWS = _TAPS + LONG_PERIOD
_SAMPLES = _WINDOWS + 2 * LONG_PERIOD
WORK_SIZE = _SAMPLES + PREAMBLE_SAMPLES


class Match(NamedTuple):
    """A place where a preamble may start."""

    score: float  # 0 if a part of it is missing
    start: int
    frequency: float  # cycles a sample
    snr: float  # linear
    short_share: float  # of the short part's energy, what repeats


class _Run(NamedTuple):
    """Neighbouring taps that hold a channel's energy."""

    evidence: float
    first: int
    length: int


class _Taps(NamedTuple):
    energy: float
    mean_delay: float  # samples


NO_MATCH = Match(0.0, 0, 0.0, 0.0, 0.0)


@subkernel
def _evidence(share: float, dimensions: int, out_of: int) -> float:
    """The evidence in finding this share of the energy in so few of the dimensions."""
    expected = dimensions / out_of
    if not share > expected:
        return 0.0
    rest = max(1 - share, 1e-6) / (1 - expected)
    return -dimensions * math.log(share / expected) - (out_of - dimensions) * math.log(rest)


@subkernel
def _correlate(work: Complex, first: int, count: int, lag: int) -> complex:
    product = simd.complex_zero()
    for at in range(first, first + count, LANES):
        product = product + load(work, at + lag) * simd.conjugate(load(work, at))
    return np.complex128(simd.total(product))


@subkernel
def _derotate(work: Complex, count: int, frequency: float) -> None:
    factor, step = ramp(0.0, -frequency)
    for at in range(_SAMPLES, _SAMPLES + count, LANES):
        store(work, at, load(work, at) * factor)
        factor = factor * step


@subkernel
def _fetch(samples: Complex, first: int, count: int, frequency: float, work: Complex) -> None:
    """Copy samples to the work array, without their mean and the frequency offset."""
    low, high = max(-first, 0), min(len(samples) - first, count)
    if low > 0 or high < count:
        for at in range(count):
            work[_SAMPLES + at] = samples[first + at] if low <= at < high else 0
    else:
        for at in range(0, count, LANES):
            store(work, _SAMPLES + at, load(samples, first + at))
    summed = simd.complex_zero()
    for at in range(_SAMPLES, _SAMPLES + count, LANES):
        summed = summed + load(work, at)
    mean = simd.total(summed * (1 / max(high - low, 1)))
    for at in range(_SAMPLES + low, _SAMPLES + high):
        work[np.uint64(at)] -= mean
    _derotate(work, count, frequency)


@subkernel
def _long_spectrum(work: Complex, first: int, sign: float) -> None:
    """The DFT of the sum or difference of two long periods, written twice in a row."""
    for at in range(0, LONG_PERIOD, LANES):
        store(work, at, load(work, first + at) + load(work, first + LONG_PERIOD + at) * sign)
    fft(work, np.int64(LONG_PERIOD), _TWIDDLES, np.int64(_SPECTRUM))
    for at in range(_SPECTRUM, _SPECTRUM + LONG_PERIOD, LANES):
        store(work, at + LONG_PERIOD, load(work, at))


@subkernel
def _find_taps(work: Complex, bins_off: int) -> None:
    """The channel's (conjugate) impulse response, if the spectrum lies `bins_off` too high."""
    for at in range(0, LONG_PERIOD, LANES):
        received = load(work, _SPECTRUM + bins_off % LONG_PERIOD + at)
        store(work, at, simd.conjugate(received) * load(LONG_SPECTRUM, at))
    fft(work, np.int64(LONG_PERIOD), _TWIDDLES, np.int64(_TAPS))


@subkernel
def _weigh(work: Complex, run: _Run) -> _Taps:
    energy = moment = 0.0
    for delay in range(run.first, run.first + run.length):
        tap = work[_TAPS + (delay & (LONG_PERIOD - 1))]
        strength = tap.real * tap.real + tap.imag * tap.imag
        energy, moment = energy + strength, moment + strength * delay
    return _Taps(energy, moment / energy)


@subkernel
def _best_run(work: Complex) -> _Run:
    """The likeliest run of 1, 2, 4, 8 or 16 taps."""
    for at in range(0, LONG_PERIOD, LANES):
        strength = simd.power(load(work, _TAPS + at))
        store(work, _WINDOWS + at, simd.make_complex(strength, strength))
    whole = _correlate(work, _TAPS, LONG_PERIOD, 0).real
    best, length = _Run(0.0, 0, 1), 1
    while length <= SHORT_PERIOD:
        peaks = _load_floats(work, _WINDOWS)
        for at in range(_WINDOWS, _WINDOWS + LONG_PERIOD, LANES):
            peaks = simd.maximum(peaks, _load_floats(work, at))
        store(work, 0, peaks)
        most = max(work[0].real, work[1].real, work[2].real, work[3].real)
        evidence = _evidence(most / whole, length, _LONG_CARRIERS)
        if evidence > best.evidence:
            first = 0
            while work[_WINDOWS + first].real < most:
                first += 1
            best = _Run(evidence, first, length)
        for at in range(_WINDOWS, _WINDOWS + SHORT_PERIOD, LANES):
            store(work, at + LONG_PERIOD, load(work, at))
        for at in range(_WINDOWS, _WINDOWS + LONG_PERIOD, LANES):
            store(work, at, load(work, at) + load(work, at + length))
        length *= 2
    return best


@subkernel
def _short_share(work: Complex, first: int) -> float:
    """The share of the energy in nine short periods that repeats in all of them."""
    folded = 0.0
    for phase in range(first, first + SHORT_PERIOD, LANES):
        summed = load(work, phase)
        for period in range(1, _FOLDED_PERIODS):
            summed = summed + load(work, phase + period * SHORT_PERIOD)
        folded += simd.total(simd.power(summed))
    energy = _correlate(work, first, _FOLDED_PERIODS * SHORT_PERIOD, 0).real
    return folded / (_FOLDED_PERIODS * energy)


@subkernel
def _weighted_turn(work: Complex, end: int, pairs: int) -> complex:
    """The correlation over a long period, up to `end`, over the power that does not repeat."""
    first = end - LONG_PERIOD - pairs
    turn = _correlate(work, first, pairs, LONG_PERIOD)
    energy = _correlate(work, first, pairs, 0) + _correlate(work, end - pairs, pairs, 0)
    return turn * (pairs / (0.5001 * energy.real - abs(turn))) if energy.real > 0 else 0j


@subkernel
def _whiteness(work: Complex) -> float:
    """1 for a spectrum as flat as white noise's. Narrower noise overstates evidence by 1 / this."""
    second = fourth = 0.0
    for at in range(_SPECTRUM, _SPECTRUM + LONG_PERIOD):
        strength = np.float64(work[at].real) ** 2 + np.float64(work[at].imag) ** 2
        second, fourth = second + strength, fourth + strength * strength
    return min(2.2 * second * second / (LONG_PERIOD * fourth), 1.0)


@subkernel
def _signed_delay(delay: float) -> int:
    return (int(np.rint(delay)) + LONG_PERIOD // 2) % LONG_PERIOD - LONG_PERIOD // 2


@subkernel
def locate(
    samples: Complex, near: int, frequency: float, lag: int, max_frequency: float, work: Complex
) -> Match:
    """Find the long periods of a preamble that may start near a sample.

    `frequency`, in cycles a sample, is known up to a multiple of 1 / `lag`. The match has the whole
    frequency, and the start up to a multiple of 64.
    """
    early = SHORT_PERIOD
    _fetch(samples, near + LONG_START - early, 2 * LONG_PERIOD, frequency, work)
    _long_spectrum(work, _SAMPLES, 1.0)
    best, start, whole = 0.0, near, frequency
    for alias in range(-lag // 2, lag // 2):
        candidate = frequency + alias / lag
        if alias == 0 or abs(candidate) <= max_frequency + 0.25 / LONG_PERIOD:
            _find_taps(work, alias * LONG_PERIOD // lag)
            run = _best_run(work)
            if run.evidence > best:
                delay = _signed_delay(_weigh(work, run).mean_delay - early)
                best, start, whole = run.evidence, near + delay, candidate
    return Match(best if best > _MIN_LONG_EVIDENCE - 2 else 0.0, start, whole, 0.0, 0.0)


@subkernel
def examine(samples: Complex, start: int, frequency: float, work: Complex) -> Match:
    """Weigh a preamble at `start`, and refine its start and frequency."""
    _fetch(samples, start, PREAMBLE_SAMPLES, frequency, work)
    short_end, end = _SAMPLES + SHORT_SAMPLES - _GUARD, _SAMPLES + PREAMBLE_SAMPLES - _GUARD
    pairs = LONG_PERIOD + SHORT_PERIOD
    turn = _weighted_turn(work, end, pairs) + _weighted_turn(work, short_end, LONG_PERIOD)
    correction = math.atan2(turn.imag, turn.real) / (2 * np.pi * LONG_PERIOD)
    _derotate(work, PREAMBLE_SAMPLES, correction)

    # A carrier repeats in the long part too, and then the short part proves little.
    span = _FOLDED_PERIODS * SHORT_PERIOD
    share = _short_share(work, short_end - span)
    short = _evidence(share, SHORT_PERIOD, span)
    carrier = _evidence(_short_share(work, end - span), SHORT_PERIOD, span)

    rejected = Match(0.0, start, frequency, 0.0, np.float64(share))
    _long_spectrum(work, end - 2 * LONG_PERIOD, 1.0)
    _find_taps(work, 0)
    long = _best_run(work)
    needed = _MIN_LONG_EVIDENCE if short > _MIN_SHORT_EVIDENCE else _SUFFICIENT_LONG_EVIDENCE
    if not long.evidence > needed:
        return rejected
    whiteness = _whiteness(work)
    matched = _weigh(work, long)
    _long_spectrum(work, end - 2 * LONG_PERIOD, -1.0)
    _find_taps(work, 0)
    mismatch = _weigh(work, long).energy / matched.energy
    if mismatch > _MAX_MISMATCH + _MISMATCH_PER_TAP * long.length:
        return rejected
    # 802.11n's later training resembles a preamble, but its long symbols lie 80 samples apart.
    stray = _best_run(work)
    if stray.evidence > _MIN_LONG_EVIDENCE and _weigh(work, stray).energy > 0.3 * matched.energy:
        return rejected

    # The noise is what fails to repeat, apart from the tone that any DC left has turned into.
    tone, step = ramp(0.0, frequency + correction)
    changes, along_tone = simd.complex_zero(), simd.complex_zero()
    for at in range(end - pairs, end, LANES):
        change = load(work, at) - load(work, at - LONG_PERIOD)
        changes, along_tone = changes + change * simd.conjugate(change), along_tone + change * tone
        tone = tone * step
    unrepeated = simd.total(changes).real - abs(simd.total(along_tone)) ** 2 / pairs
    received = _correlate(work, end - 2 * LONG_PERIOD, 2 * LONG_PERIOD, 0).real / (2 * LONG_PERIOD)
    noise = max(unrepeated / (2 * (pairs - 1)), 1e-10 * received)
    score = whiteness * (long.evidence + max(short - 3 * max(carrier - 2, 0.0), 0.0))
    snr = max(received / noise - 1, 0.05)
    start += _signed_delay(matched.mean_delay - _GUARD)
    return Match(score, start, frequency + correction, snr, rejected.short_share)
