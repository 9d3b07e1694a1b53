"""Finding bursts by their preamble, knowing nothing of their time, frequency or strength.

The search has three states. It scans for 160 samples that repeat every 16, or, in case those were
cut off, every 64. A peak is a `Suspicion`, whose long part it then locates. If there is one, it
confirms the `Match` against the whole preamble.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats
from phy.errors import BadInput
from phy.kernels import simd
from phy.kernels.jit import kernel, read_only, subkernel
from phy.kernels.simd import load
from phy.ofdm.preamble import LONG_PERIOD, PREAMBLE_SAMPLES, SHORT_PERIOD, SHORT_SAMPLES
from phy.ofdm.waveform import Waveform
from phy.sync.preamble_match import NO_MATCH, WORK_SIZE, Match, examine, locate

DEFAULT_MAX_OFFSET = 0.1
"""Cycles a sample: 6.4 carrier spacings of the default waveform."""
HISTORY_SAMPLES = 192
LOOKAHEAD_SAMPLES = 512
"""The decision at a position depends on this many samples before it and after it."""

_MIN_CORRELATION = 0.17
"""A preamble at SNR s gives s / (1 + s), which is 0.33 at -3 dB. Noise gives 0.086 rms."""
_CLEAR_CORRELATION = 0.55
_MIN_SCORE = 30.0
_CLEAN_SHARE = 0.75
"""A short part that repeats this well cannot be a whole long period out of place."""
_SLACK = 4
"""A preamble found further than this from where it was examined is examined again."""
_PEAK_BLOCKS = 4
_SHORT_BLOCKS = SHORT_SAMPLES // SHORT_PERIOD
_RING = 32
# Rings of recent blocks are [lag, row, block]. Their rows hold a block's product with an earlier
# one, those products' sum over a window of ten blocks, and its squared correlation coefficient.
_SHORT, _LONG = range(2)
_REAL, _IMAGINARY, _ENERGY, _SUM_REAL, _SUM_IMAGINARY, _SUM_ENERGY, _CORRELATION = range(7)


@dataclass(slots=True)
class Burst:
    """What a preamble tells of its burst."""

    start: int
    """The preamble's first sample, at the channel's mean delay."""
    rad_per_sample: float
    snr_db: float
    score: float
    """The log-likelihood ratio against noise; at least 30."""

    @classmethod
    def of(cls, match: Match, origin: int = 0) -> Burst:
        snr_db = 10 * math.log10(match.snr)
        return cls(origin + match.start, math.tau * match.frequency, snr_db, match.score)


class Suspicion(NamedTuple):
    """Samples that repeat as a preamble's do."""

    lag: int  # 0 if none do
    turns: float  # of phase, over the lag


def checked_max_offset(cycles_per_sample: float) -> float:
    if not 0 <= cycles_per_sample <= 0.5:
        raise BadInput(
            f"the largest offset must be from 0 to 0.5 cycles a sample, not {cycles_per_sample}"
        )
    return float(cycles_per_sample)


def find_bursts(
    waveform: Waveform, samples: Complex, max_offset_cycles_per_sample: float = DEFAULT_MAX_OFFSET
) -> list[Burst]:
    """Every preamble in `samples`, in order. All waveforms share one preamble."""
    samples = read_only(samples, np.complex64)
    max_offset = checked_max_offset(max_offset_cycles_per_sample)
    bursts, position = list[Burst](), 0
    while True:
        position, match = next_burst(samples, position, len(samples), max_offset)
        if not match.score:
            return bursts
        bursts.append(Burst.of(match))


@subkernel
def _centred(samples: Complex, at: int) -> tuple[simd.Vector, ...]:
    """A block of 16 samples less its own mean, which removes DC and keeps any repetition."""
    a, b = load(samples, at), load(samples, at + 4)
    c, d = load(samples, at + 8), load(samples, at + 12)
    mean = simd.total(((a + b) + (c + d)) * (1 / SHORT_PERIOD))
    return a - mean, b - mean, c - mean, d - mean


@subkernel
def _add_block(samples: Complex, at: int, block: int, rings: Floats) -> None:
    """Correlate the block at `at` with earlier ones, and finish the window that it ends."""
    slot, window = block & (_RING - 1), (block - _SHORT_BLOCKS + 1) & (_RING - 1)
    for kind, lag in enumerate((SHORT_PERIOD, LONG_PERIOD)):
        correlation, energy = np.complex64(0), np.float32(0)
        if lag <= at <= len(samples) - SHORT_PERIOD:
            this, earlier = _centred(samples, at), _centred(samples, at - lag)
            products = this[0] * simd.conjugate(earlier[0])
            powers = simd.power(this[0]) + simd.power(earlier[0])
            for part in range(1, 4):
                products = products + this[part] * simd.conjugate(earlier[part])
                powers = powers + simd.power(this[part]) + simd.power(earlier[part])
            correlation, energy = simd.total(products), simd.total(powers * 0.5)
        rings[kind, _REAL, slot], rings[kind, _IMAGINARY, slot] = correlation.real, correlation.imag
        rings[kind, _ENERGY, slot] = energy
        # Summed afresh, since a running sum would not forget a strong burst or a NaN.
        real = imaginary = whole = 0.0
        for age in range(_SHORT_BLOCKS - lag // SHORT_PERIOD):
            old = np.uint64((block - age) & (_RING - 1))
            real += rings[kind, _REAL, old]
            imaginary += rings[kind, _IMAGINARY, old]
            whole += rings[kind, _ENERGY, old]
        rings[kind, _SUM_REAL, window], rings[kind, _SUM_IMAGINARY, window] = real, imaginary
        rings[kind, _SUM_ENERGY, window] = whole
        usable = at >= SHORT_SAMPLES - SHORT_PERIOD and whole > 0
        rings[kind, _CORRELATION, window] = (real**2 + imaginary**2) / whole**2 if usable else 0.0


@subkernel
def _is_peak(rings: Floats, kind: int, window: int) -> bool:
    height = rings[kind, _CORRELATION, window & (_RING - 1)]
    for distance in range(1, _PEAK_BLOCKS + 1):
        before = rings[kind, _CORRELATION, (window - distance) & (_RING - 1)]
        if (
            before >= height
            or rings[kind, _CORRELATION, (window + distance) & (_RING - 1)] > height
        ):
            return False
    return True


@subkernel
def _suspect(rings: Floats, window: int) -> Suspicion:
    """Whether a preamble may start at this window."""
    slot, later = window & (_RING - 1), (window + _SHORT_BLOCKS) & (_RING - 1)
    short = rings[_SHORT, _CORRELATION, slot]
    real, imaginary = rings[_SHORT, _SUM_REAL, slot], rings[_SHORT, _SUM_IMAGINARY, slot]
    # A steady carrier correlates just as well 160 samples later, and a preamble does not.
    if short > _MIN_CORRELATION**2 and _is_peak(rings, _SHORT, window):
        change = (real - rings[_SHORT, _SUM_REAL, later]) ** 2
        change += (imaginary - rings[_SHORT, _SUM_IMAGINARY, later]) ** 2
        if change > (0.6 * _MIN_CORRELATION * rings[_SHORT, _SUM_ENERGY, slot]) ** 2:
            return Suspicion(SHORT_PERIOD, math.atan2(imaginary, real) / (2 * np.pi))
    long = rings[_LONG, _CORRELATION, later] - rings[_SHORT, _CORRELATION, later]
    if long > _CLEAR_CORRELATION**2 and _is_peak(rings, _LONG, later):
        if short > _CLEAN_SHARE:
            return Suspicion(SHORT_PERIOD, math.atan2(imaginary, real) / (2 * np.pi))
        real, imaginary = rings[_LONG, _SUM_REAL, later], rings[_LONG, _SUM_IMAGINARY, later]
        return Suspicion(LONG_PERIOD, math.atan2(imaginary, real) / (2 * np.pi))
    return Suspicion(0, 0.0)


@subkernel
def _confirm(samples: Complex, located: Match, work: Complex) -> Match:
    """Examine a located preamble, and the places a long period to either side."""
    best = NO_MATCH
    for shift in (0, LONG_PERIOD, -LONG_PERIOD):
        trial = examine(samples, located.start + shift, located.frequency, work)
        if trial.score > best.score:
            best = trial
        if trial.short_share > _CLEAN_SHARE:
            break
    if best.score and abs((best.start - located.start + _SLACK) % LONG_PERIOD - _SLACK) > _SLACK:
        return examine(samples, best.start, best.frequency, work)
    return best


@kernel
def next_burst(samples: Complex, position: int, stop: int, max_offset: float) -> tuple[int, Match]:
    """Search from `position` until `stop` for one preamble; give where to resume, and the match.

    Its score is 0 if there is none. Resuming gives the same results as never having stopped.
    """
    rings = np.zeros((2, _CORRELATION + 1, _RING))
    work = np.empty(WORK_SIZE, np.complex64)
    block, windows = -_PEAK_BLOCKS, max(-((position - stop) // SHORT_PERIOD), 0)
    for window in range(windows):
        while block < window + 2 * _SHORT_BLOCKS + _PEAK_BLOCKS:
            _add_block(samples, position + block * SHORT_PERIOD, block, rings)
            block += 1
        suspicion = _suspect(rings, window)
        if not suspicion.lag:
            continue
        near, lag = position + window * SHORT_PERIOD, suspicion.lag
        match = locate(samples, near, suspicion.turns / lag, lag, max_offset, work)
        if match.score:
            match = _confirm(samples, match, work)
        if match.score >= _MIN_SCORE:
            return match.start + PREAMBLE_SAMPLES - 2 * SHORT_PERIOD, match
    return position + windows * SHORT_PERIOD, NO_MATCH
