"""How the phase between two carriers wanders, in the terms of the simulated oscillator.

Over a lag τ, the second difference of one oscillator's phase has the variance

    6·jitter² + 2·walk²·τ + (2/3)·(360·drift)²·τ³

in square degrees, where `walk` is in degrees, and `drift` in hertz, after one second.
"""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from phy.arrays import Complex, Floats
from phy.errors import RunFailed
from phy.radio.interface import Radio, SamplesLost

TONE_S = 0.8
TONE_PERIOD_SAMPLES = 8
READING_SAMPLES = 64  # whose noise passes for jitter, 21 dB under the noise itself
LAGS_S = (0.5e-3, 1e-3, 2e-3, 4e-3, 8e-3, 16e-3, 32e-3)
ATTEMPTS = 3


class Wander(NamedTuple):
    """Each is an rms, for one oscillator."""

    jitter_deg: float
    phase_walk_deg: float  # after a second
    frequency_walk_hz: float  # after a second


def measure_wander(radios: Mapping[int, Radio], sender: int, pool: Executor) -> Wander:
    """Have one radio send a tone, and follow its phase at all the others."""
    info = radios[sender].info
    count, margin = round(TONE_S * info.sample_rate_hz), info.lead_samples
    tone = np.exp(2j * np.pi * np.arange(count + 2 * margin) / TONE_PERIOD_SAMPLES)

    def take_part(node: int, start: int) -> Complex | None:
        radio = radios[node]
        try:
            if node == sender:
                on_time = radio.send(start - margin, tone.astype(np.complex64))
            else:
                on_time = radio.capture(start, count)
            captures = radio.collect(start + count + 2 * margin)
        except SamplesLost:
            return None
        heard = (capture.samples for capture in captures if capture.start == start)
        return next(heard, np.zeros(0, np.complex64)) if on_time else None

    for _ in range(ATTEMPTS):
        starts = [radio.now() + 5 * margin for radio in radios.values()]
        results = list(pool.map(take_part, radios, starts))
        if all(result is not None for result in results):
            heard = [result for result in results if result is not None and len(result)]
            return fit_wander(heard, info.sample_rate_hz)
    raise RunFailed("The units lost samples during a long tone. Lower pluto.sample_rate_hz.")


def fit_wander(tones: Sequence[Complex], sample_rate_hz: float) -> Wander:
    """Fit the three terms to received tones, each of which holds two oscillators' wander."""
    reading_s = READING_SAMPLES / sample_rate_hz
    lags = np.round(np.array(LAGS_S) / reading_s).astype(int)
    variances = np.mean([_variances_deg2(tone, lags) for tone in tones], axis=0) / 2  # [lag]
    lags_s = lags * reading_s
    terms = np.stack([np.full(len(lags), 6), 2 * lags_s, 2 / 3 * 360**2 * lags_s**3], axis=1)
    # Each lag counts by its relative error.
    squares, _ = nnls(terms / np.maximum(variances, 1e-6)[:, None], np.ones(len(lags)))
    return Wander(*np.sqrt(squares).tolist())


def _variances_deg2(tone: Complex, lags: np.ndarray) -> Floats:
    """Give the second differences' variance at each lag."""
    tone = tone[: len(tone) // READING_SAMPLES * READING_SAMPLES]
    cycles = np.fft.fftfreq(len(tone))[np.abs(np.fft.fft(tone - tone.mean())).argmax()]
    steady = tone * np.exp(-2j * np.pi * cycles * np.arange(len(tone)))
    phases = np.degrees(np.unwrap(np.angle(steady.reshape(-1, READING_SAMPLES).mean(axis=1))))
    bends = [phases[2 * lag :] - 2 * phases[lag:-lag] + phases[: -2 * lag] for lag in lags]
    return np.array([np.mean(bend**2) for bend in bends])
