"""Grids of subcarrier values to samples and back, at any timing, clock rate and frequency.

Fractional timing and clock error are applied to each symbol as a whole-sample slip and a phase
ramp over the subcarriers, exact at the middle of the FFT window. Each symbol runs `taper_samples`
past its end, and cross-fades there with the start of the next one's prefix.
"""

import math
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

from phy.arrays import Complex
from phy.kernels import simd
from phy.kernels.fourier import LANE_NUMBERS, fft, phasor, ramp, twiddles
from phy.kernels.jit import kernel, read_only, subkernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.waveform import Waveform

MAX_STRETCH_ERROR = 0.001
SPARE_SAMPLES = 32
"""Room on each side of a symbol for its taper, slips and a vector's overrun."""


@dataclass(frozen=True, slots=True)
class Alignment:
    """Where a signal s(t), whose first prefix begins at t = 0, lies in a node's own samples.

    Sample n is s((n - start) / stretch) · exp(j(phase_rad + rad_per_sample · (n - start))).
    """

    start: float
    stretch: float = 1.0
    phase_rad: float = 0.0
    rad_per_sample: float = 0.0


type Geometry = tuple[int, int, int, int]
"""A waveform as kernels see it: FFT size, prefix, taper and backoff."""
type Timing = tuple[float, float, float, float]
"""An alignment as kernels see it."""


@cache
def geometry(waveform: Waveform) -> Geometry:
    return (
        waveform.fft_size,
        waveform.prefix_samples,
        waveform.taper_samples,
        waveform.backoff_samples,
    )


def _timing(alignment: Alignment) -> Timing:
    start, stretch = float(alignment.start), float(alignment.stretch)
    phase, frequency = float(alignment.phase_rad), float(alignment.rad_per_sample)
    if not (abs(stretch - 1) <= MAX_STRETCH_ERROR and abs(start) + abs(phase + frequency) < 2**53):
        raise ValueError(f"{alignment} must be finite, with stretch within 1 ± {MAX_STRETCH_ERROR}")
    return start, stretch, phase, frequency


def synthesize(waveform: Waveform, grid: Complex, alignment: Alignment) -> tuple[int, Complex]:
    """Turn grid[..., symbol, subcarrier] into [..., sample]; give the first's index, ceil(start).

    With N = `fft_size` and U used subcarriers k, a row X becomes

        x[n] = Σ_k X[k] · exp(2πj·k·n/N) / √U,   n = -prefix_samples … N - 1

    So a unit-power grid gives unit-power samples, except in the tapers. The last `taper_samples`
    are a tail, which adds to the start of whatever follows. Sionna's `OFDMModulator` is the same
    transform with no taper, and divides by √N.

    >>> waveform = Waveform()
    >>> grid = np.random.default_rng(0).choice([-1, 1], (10, 56))
    >>> first, samples = synthesize(waveform, grid, Alignment(start=0))
    >>> first, samples.shape, round(float(np.mean(abs(samples[16:80]) ** 2)), 3)
    (0, (806,), 1.0)
    """
    grid = np.asarray(grid, np.complex64)
    if grid.ndim < 2 or grid.shape[-1] != len(waveform.carriers):
        raise ValueError(f"the grid must be [..., symbol, {len(waveform.carriers)}]: {grid.shape}")
    start, stretch, phase, frequency = _timing(alignment)
    first = math.ceil(start)
    lead = max(start - first, -1 + 2**-30)  # Rounding must not make it a whole sample.
    shape, rows = geometry(waveform), grid.shape[-2]
    end = lead + rows * waveform.symbol_samples * stretch
    length = math.ceil(end) + shape[2] if rows else 0
    # Each antenna's spare samples are the start of the next one's, which is written later.
    count, timing = math.prod(grid.shape[:-2]), (lead, stretch, phase, frequency)
    samples = np.empty(count * length + SPARE_SAMPLES, np.complex64)
    for at, own in enumerate(grid.reshape(count, *grid.shape[-2:])):
        own = np.ascontiguousarray(own)
        synthesize_into(samples[at * length :], own, shape, timing, twiddles(shape[0]))
    return first, samples[: count * length].reshape(*grid.shape[:-2], length)


def analyze(
    waveform: Waveform, samples: Complex, alignment: Alignment, symbol_count: int
) -> Complex:
    """The inverse of `synthesize`: grid[..., symbol, subcarrier], with `start` from sample 0.

        Y[k] = √U / N · Σ_n y[n] · exp(-2πj·k·n/N),   for N values of n from -backoff_samples

    Samples outside the array count as zero. White noise of power 1 a sample has power 7/8 on
    each subcarrier. An echo within the prefix multiplies each subcarrier by the channel's response:

    >>> waveform = Waveform()
    >>> grid = np.random.default_rng(0).choice([-1, 1], (10, 56))
    >>> echoed = np.convolve(synthesize(waveform, grid, Alignment(0))[1], [1, 0, 0.5])
    >>> response = 1 + 0.5 * np.exp(-2j * np.pi * 2 * waveform.carriers / 64)
    >>> np.allclose(analyze(waveform, echoed, Alignment(0), 10), response * grid, atol=1e-5)
    True
    """
    samples, shape, timing = np.asarray(samples), geometry(waveform), _timing(alignment)
    grid = np.empty((*samples.shape[:-1], symbol_count, len(waveform.carriers)), np.complex64)
    for antenna in product(*map(range, samples.shape[:-1])):
        own = read_only(samples[antenna], np.complex64)
        analyze_into(grid[antenna], own, shape, timing, 0j, twiddles(shape[0]))
    return grid


@subkernel
def _window(shape: Geometry, timing: Timing, symbol: int) -> tuple[int, float]:
    """The first sample of a symbol's FFT window, and how much later that is than it should be."""
    size, prefix, _, backoff = shape
    half = (size - 1) / 2
    exact = timing[0] + (symbol * (size + prefix) + prefix - backoff + half) * timing[1] - half
    first = np.rint(exact)
    return int(first), first - exact


@subkernel
def _carrier_turns(timing: Timing, sample: int) -> float:
    return (timing[2] + timing[3] * (sample - timing[0])) / (2 * np.pi)


@subkernel
def _conjugate_and_turn(
    source: Complex,
    first: int,
    target: Complex,
    to: int,
    count: int,
    gain: float,
    turns: float,
    slope: float,
) -> None:
    """target[to + n] = gain · conj(source[first + n]) · exp(2πj(turns + slope · n))."""
    if turns == 0 and slope == 0:
        for at in range(0, count, LANES):
            store(target, to + at, simd.conjugate(load(source, first + at)) * gain)
        return
    factor, step = ramp(turns, slope)
    factor = factor * gain
    for at in range(0, count, LANES):
        store(target, to + at, simd.conjugate(load(source, first + at)) * factor)
        factor = factor * step


@kernel
def synthesize_into(
    samples: Complex, grid: Complex, shape: Geometry, timing: Timing, table: Complex
) -> None:
    """`synthesize` for kernels. It writes from ceil(start) on, and needs `SPARE_SAMPLES` more."""
    size, prefix, taper, backoff = shape
    symbols, used = grid.shape
    half, period = used // 2, (size + prefix) * timing[1]
    body = 2 * size + prefix + SPARE_SAMPLES
    tail = body + size + SPARE_SAMPLES
    work = np.empty(tail + SPARE_SAMPLES, np.complex64)
    lanes = load(LANE_NUMBERS, 0)
    zero = simd.complex_zero()
    scale = 1 / math.sqrt(used)
    for at in range(0, taper, LANES):
        store(work, tail + at, zero)

    first = math.ceil(timing[0])
    for symbol in range(symbols + 1):
        edge = timing[0] + symbol * period
        if symbol < symbols:
            # The inverse DFT is the conjugate of the DFT of the conjugate.
            window, late = _window(shape, timing, symbol)
            for at in range(half, size - half, LANES):
                store(work, at, zero)
            work[0] = 0
            for side, (lowest, to) in enumerate(((-half, size - half), (1, 1))):
                column = symbol * used + side * half
                slope = -late / size
                _conjugate_and_turn(grid, column, work, to, half, scale, lowest * slope, slope)
            fft(work, size, table, body)

            source = body + first - window - backoff
            count = math.ceil(edge + period) - first
            for at in range(body - LANES, source - LANES, -LANES):
                store(work, at, load(work, at + size))
            for at in range(0, taper + 2 * LANES, LANES):
                store(work, body + size + at, load(work, body + at))
            turns, step = _carrier_turns(timing, first), timing[3] / (2 * np.pi)
            length = count + taper + LANES - 1
            _conjugate_and_turn(work, source, samples, first, length, 1.0, turns, step)
        else:
            count = 0
            for at in range(0, taper + 1, LANES):
                store(samples, first + at, zero)

        for at in range(0, taper, LANES):
            progress = simd.minimum((lanes + (at + first - edge)) * (1 / taper), 1)
            rise = 0.5 - 0.5 * simd.split(phasor(progress * 0.5))[0]
            old, new = load(work, tail + at), load(samples, first + at)
            store(work, tail + at, load(samples, first + count + at))
            store(samples, first + at, new * rise + old * (1 - rise))
        first += count


@kernel
def analyze_into(
    grid: Complex, samples: Complex, shape: Geometry, timing: Timing, dc: complex, table: Complex
) -> None:
    """`analyze` for kernels, which first takes `dc` from every sample."""
    size, _, _, backoff = shape
    symbols, used = grid.shape
    half, spectrum, mixer = used // 2, 2 * size, 3 * size
    work = np.empty(4 * size, np.complex64)
    offset = np.complex64(dc)
    # Every window is mixed down as if it began at phase 0, and its spectrum is turned afterwards.
    carrier, step = ramp(0.0, -timing[3] / (2 * np.pi))
    for at in range(0, size, LANES):
        store(work, mixer + at, carrier * (math.sqrt(used) / size))
        carrier = carrier * step
    upper, lower, was_late = carrier, carrier, np.inf
    for symbol in range(symbols):
        window, late = _window(shape, timing, symbol)
        if late != was_late:
            slope, was_late = (backoff - late) / size, late
            (upper, step), lower = ramp(slope, slope), ramp(-half * slope, slope)[0]
        turn = ramp(-_carrier_turns(timing, window), 0.0)[0]
        rising, falling = upper * turn, lower * turn
        if 0 <= window <= len(samples) - size:
            for at in range(0, size, LANES):
                store(work, at, (load(samples, window + at) - offset) * load(work, mixer + at))
        else:
            for at in range(size):
                inside = 0 <= window + at < len(samples)
                work[at] = (samples[window + at] - offset) * work[mixer + at] if inside else 0
        fft(work, size, table, spectrum)
        for at in range(0, half, LANES):
            store(grid, symbol * used + at, load(work, spectrum + size - half + at) * falling)
            store(grid, symbol * used + half + at, load(work, spectrum + 1 + at) * rising)
            rising, falling = rising * step, falling * step
