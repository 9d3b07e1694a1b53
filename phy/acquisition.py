"""Finding bursts by their preamble, knowing nothing of their time, frequency or strength.

A cheap scan looks for 160 samples that repeat every 16. Each peak of it is then checked against
the long part of the preamble, which also settles the timing and the whole frequency offset.
"""

import math
from dataclasses import dataclass

import numpy as np

from phy import simd
from phy.arrays import Complex, Floats
from phy.errors import BadInput
from phy.jit import kernel, subkernel
from phy.preamble import LONG_PERIOD, PREAMBLE_SAMPLES, SHORT_PERIOD, SHORT_SAMPLES
from phy.preamble_match import WORK_SIZE, examine, locate
from phy.simd import load
from phy.waveform import Waveform

DEFAULT_MAX_OFFSET = 0.1
"""Cycles a sample: 6.4 carrier spacings of the default waveform."""
HISTORY_SAMPLES = 192
LOOKAHEAD_SAMPLES = 512
"""The decision at a position depends on this many samples before it and after it."""

_MIN_CORRELATION = 0.17
"""A preamble at SNR s gives s / (1 + s), which is 0.33 at -3 dB. Noise gives 0.086 rms."""
_MIN_SCORE = 30.0
_CLEAN_SHARE = 0.75
"""A short part that repeats this well cannot be a whole long period out of place."""
_PEAK_BLOCKS = 4
_SHORT_BLOCKS = SHORT_SAMPLES // SHORT_PERIOD
_RING = 32
# Rows of the ring of recent blocks: the products with the next block, and their sums over a window.
_REAL, _IMAGINARY, _ENERGY, _SUM_REAL, _SUM_IMAGINARY, _SUM_ENERGY, _CORRELATION = range(7)


@dataclass(frozen=True, slots=True)
class Burst:
    """What a preamble tells of its burst."""

    start: int
    """The preamble's first sample, at the channel's mean delay."""
    rad_per_sample: float
    snr_db: float
    score: float
    """The log-likelihood ratio against noise; at least 30."""

    @classmethod
    def measured(cls, start: int, frequency: float, snr: float, score: float) -> "Burst":
        """From cycles a sample and a linear SNR."""
        return cls(start, 2 * math.pi * frequency, 10 * math.log10(snr), score)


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
    samples = np.ascontiguousarray(samples, np.complex64)
    max_offset = checked_max_offset(max_offset_cycles_per_sample)
    bursts, position = [], 0
    while True:
        position, start, frequency, snr, score = next_burst(
            samples, position, len(samples), max_offset
        )
        if not score:
            return bursts
        bursts.append(Burst.measured(start, frequency, snr, score))


@subkernel
def _centred(samples: Complex, at: int) -> tuple[simd.Vector, ...]:
    """A block of 16 samples less its own mean, which removes DC and keeps any repetition."""
    a, b = load(samples, at), load(samples, at + 4)
    c, d = load(samples, at + 8), load(samples, at + 12)
    mean = simd.total(((a + b) + (c + d)) * (1 / SHORT_PERIOD))
    return a - mean, b - mean, c - mean, d - mean


@subkernel
def _add_block(samples: Complex, at: int, block: int, ring: Floats) -> None:
    """Correlate the block at `at` with the next, and finish the window that ends with them."""
    slot = block & (_RING - 1)
    if 0 <= at <= len(samples) - 2 * SHORT_PERIOD:
        this, following = _centred(samples, at), _centred(samples, at + SHORT_PERIOD)
        product = following[0] * simd.conjugate(this[0])
        energy = simd.power(this[0]) + simd.power(following[0])
        for part in range(1, 4):
            product = product + following[part] * simd.conjugate(this[part])
            energy = energy + simd.power(this[part]) + simd.power(following[part])
        correlation = simd.total(product)
        ring[_REAL, slot], ring[_IMAGINARY, slot] = correlation.real, correlation.imag
        ring[_ENERGY, slot] = simd.total(energy) / 2
    else:
        ring[_REAL, slot] = ring[_IMAGINARY, slot] = ring[_ENERGY, slot] = 0.0
    # Summed afresh, since a running sum would not forget a strong burst or a NaN.
    real = imaginary = whole = 0.0
    for age in range(_SHORT_BLOCKS - 1):
        slot = (block - age) & (_RING - 1)
        real, imaginary = real + ring[_REAL, slot], imaginary + ring[_IMAGINARY, slot]
        whole += ring[_ENERGY, slot]
    ring[_SUM_REAL, slot], ring[_SUM_IMAGINARY, slot] = real, imaginary
    ring[_SUM_ENERGY, slot] = whole
    begun = at >= (_SHORT_BLOCKS - 2) * SHORT_PERIOD
    ring[_CORRELATION, slot] = (real * real + imaginary * imaginary) / whole**2 if begun else 0.0


@subkernel
def _is_peak(ring: Floats, window: int) -> bool:
    slot, later = window & (_RING - 1), (window + _SHORT_BLOCKS) & (_RING - 1)
    height = ring[_CORRELATION, slot]
    if not height > _MIN_CORRELATION**2:
        return False
    for distance in range(1, _PEAK_BLOCKS + 1):
        before, after = (window - distance) & (_RING - 1), (window + distance) & (_RING - 1)
        if ring[_CORRELATION, before] >= height or ring[_CORRELATION, after] > height:
            return False
    # A steady carrier correlates just as well 160 samples later, and a preamble does not.
    real = ring[_SUM_REAL, slot] - ring[_SUM_REAL, later]
    imaginary = ring[_SUM_IMAGINARY, slot] - ring[_SUM_IMAGINARY, later]
    return math.hypot(real, imaginary) > 0.6 * _MIN_CORRELATION * ring[_SUM_ENERGY, slot]


@kernel
def next_burst(
    samples: Complex, position: int, stop: int, max_offset: float
) -> tuple[int, int, float, float, float]:
    """Search from `position` until `stop` for one preamble.

    Returns where to resume, and the burst's start, cycles a sample, linear SNR and score. The score
    is 0 if there is none. Resuming gives the same results as never having stopped.
    """
    ring = np.zeros((_CORRELATION + 1, _RING))
    work = np.empty(WORK_SIZE, np.complex64)
    block, windows = -_PEAK_BLOCKS, max(-((position - stop) // SHORT_PERIOD), 0)
    for window in range(windows):
        while block < window + 2 * _SHORT_BLOCKS - 1:
            _add_block(samples, position + block * SHORT_PERIOD, block, ring)
            block += 1
        if not _is_peak(ring, window):
            continue
        slot, near = window & (_RING - 1), position + window * SHORT_PERIOD
        turn = math.atan2(ring[_SUM_IMAGINARY, slot], ring[_SUM_REAL, slot]) / (2 * np.pi)
        likely, start, frequency = locate(samples, near, turn / SHORT_PERIOD, max_offset, work)
        if not likely:
            continue
        best = 0.0, 0, 0.0, 0.0, 0.0
        for shift in (0, LONG_PERIOD, -LONG_PERIOD):
            trial = examine(samples, start + shift, frequency, work)
            if trial[0] > best[0]:
                best = trial
            if trial[4] > _CLEAN_SHARE:
                break
        score, start, frequency, snr, _ = best
        if score >= _MIN_SCORE:
            return start + PREAMBLE_SAMPLES - 2 * SHORT_PERIOD, start, frequency, snr, score
    return position + windows * SHORT_PERIOD, 0, 0.0, 0.0, 0.0
