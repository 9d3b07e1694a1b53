"""The flaws that a sounding does not show, in the terms of the simulated radio.

One node sends a tone, noise in every other band, noise in the remaining bands, and nothing. Only
first antennas take part.

Over a lag τ, the second difference of one oscillator's phase has the variance

    6·jitter² + 2·walk²·τ + (2/3)·(360·drift)²·τ³

in square degrees, where `walk` is in degrees, and `drift` in hertz, after one second. Distortion
is what fills the empty bands beyond the noise, as in a test of noise power ratio.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import nnls
from scipy.signal import welch

from hcmr_app.doctor.rig import Rig
from mac.control import Command
from phy.arrays import Complex, Floats
from phy.errors import RunFailed
from phy.radio.interface import RadioInfo, SamplesLost

TONE_S, MOST_TONE_SAMPLES = 0.8, 1 << 21
TONE_PERIOD_SAMPLES = 8
TONE_BINS = 2048  # so few that a wandering tone stays in one, and beats any steady leakage
READING_SAMPLES = 64
LAG_SHARES = 0.04 / 2.0 ** np.arange(7)  # of the tone's length
BAND_COUNT, BAND_BINS = 8, 32  # only the middle half of each band is measured
NOISE_SAMPLES = 1 << 15
LEAST_MARGIN_SAMPLES = 4096  # round each part, for clocks that are read at different moments
ATTEMPTS = 3


class PhaseNoise(NamedTuple):
    """Each is an rms, for one oscillator."""

    jitter_deg: float
    phase_walk_deg: float  # after a second
    frequency_walk_hz: float  # after a second


class Heard(NamedTuple):
    variances_deg2: Floats  # [all or noise's part, lag]
    band_powers: Floats  # [part, band]


def _margin(info: RadioInfo) -> int:
    return max(info.lead_samples, LEAST_MARGIN_SAMPLES)


def _part_lengths(info: RadioInfo) -> list[int]:
    return [min(round(TONE_S * info.sample_rate_hz), MOST_TONE_SAMPLES), *[NOISE_SAMPLES] * 3]


class Queue(Command[int | None], frozen=True):
    """Gives the time at which the last part ends, or None if it came too late."""

    info: RadioInfo  # the sender's
    sends: bool

    def run(self, station: Any) -> int | None:
        radio, margin = station.port.radio, _margin(self.info)
        start, on_time = radio.now() + 3 * margin, True
        for part, length in enumerate(_part_lengths(self.info)):
            if not self.sends:
                on_time &= radio.capture(start + margin, length)
            elif part < 3:
                count = length + 2 * margin
                samples = np.zeros(radio.info.shape(count), np.complex64)
                np.atleast_2d(samples)[0] = notched_noise(count, part % 2) if part else tone(count)
                on_time &= radio.send(start, samples)
            start += length + 2 * margin
        return start if on_time else None


class Listen(Command[Heard | bool], frozen=True):
    """The sender gives True, and a node that lost samples False."""

    until: int
    sends: bool

    def run(self, station: Any) -> Heard | bool:
        try:
            captures = station.port.radio.collect(self.until)
        except SamplesLost:
            return False
        if self.sends:
            return True
        heard_tone, *noises = (np.atleast_2d(capture.samples)[0] for capture in captures[-4:])
        variances = variances_deg2(heard_tone, quiet=noises[-1])
        return Heard(variances, np.array([*map(band_powers, noises)]))


def measure_flaws(rig: Rig, sender: int, info: RadioInfo) -> tuple[PhaseNoise, float]:
    """Give the phase noise, and the distortion as a share of the power sent."""
    for _ in range(ATTEMPTS):
        ends = rig.call({node: Queue(info, node == sender) for node in rig.nodes})
        answers = rig.call(
            {node: Listen(end or 0, node == sender or not end) for node, end in ends.items()}
        )
        if all(ends.values()) and all(answers.values()):
            heard = [answer for answer in answers.values() if isinstance(answer, Heard)]
            lags_s = lags(_part_lengths(info)[0]) * READING_SAMPLES / info.sample_rate_hz
            phase_noise = fit_phase_noise([one.variances_deg2 for one in heard], lags_s)
            return phase_noise, float(np.median([distortion(one.band_powers) for one in heard]))
    raise RunFailed("The radios lost samples during a long tone. Lower the sample rate.")


def tone(count: int) -> Complex:
    return np.exp(2j * np.pi * np.arange(count) / TONE_PERIOD_SAMPLES).astype(np.complex64)


def notched_noise(count: int, parity: int) -> Complex:
    """Unit power in the even or the odd bands. A mixer's image falls in the others."""
    is_used = np.arange(count) * BAND_COUNT // count % 2 == parity
    spectrum = is_used * np.exp(2j * np.pi * np.random.default_rng(parity).random(count))
    return (2**0.5 * np.fft.ifft(spectrum, norm="ortho")).astype(np.complex64)


def band_powers(samples: Complex) -> Floats:
    _, density = welch(samples, nperseg=BAND_COUNT * BAND_BINS, return_onesided=False)
    return density.reshape(BAND_COUNT, 4, -1)[:, 1:3].mean(axis=(1, 2), dtype=float)


def distortion(powers: Floats) -> float:
    """Each band is used once and empty once, so the channel's shape cancels."""
    odd, even, quiet = powers
    used, empty = odd[1::2].sum() + even[::2].sum(), odd[::2].sum() + even[1::2].sum()
    return 2 * (empty - quiet.sum()) / (used - empty)


def fit_phase_noise(variances: Sequence[Floats], lags_s: Floats) -> PhaseNoise:
    """Fit the three terms to listeners' variances, each of which holds two oscillators' noise."""
    terms = np.stack([np.full(len(lags_s), 6), 2 * lags_s, 2 / 3 * 360**2 * lags_s**3], axis=1)
    whole = np.maximum(np.median([total for total, _ in variances], axis=0), 1e-6)
    wandered = np.median([total - noise for total, noise in variances], axis=0) / 2
    # A variance's error is in proportion to all of it, noise included.
    return PhaseNoise(*np.sqrt(nnls(terms / whole[:, None], wandered / whole)[0]).tolist())


def variances_deg2(heard: Complex, quiet: Complex) -> Floats:
    """Give the variance of a tone's second differences at each lag, and what noise adds to it.

    The noise is read as the tone is, which leaves out other units' leakage.
    """
    frequencies, density = welch(heard, nperseg=TONE_BINS, noverlap=0, return_onesided=False)
    cycles = frequencies[density.argmax()]

    def read(samples: Complex) -> Complex:
        count = len(samples) // READING_SAMPLES * READING_SAMPLES
        steady = samples[:count] * np.exp(-2j * np.pi * cycles * np.arange(count))
        return steady.reshape(-1, READING_SAMPLES).mean(axis=1)

    readings, steps = read(heard), lags(len(heard))
    phases = np.unwrap(np.angle(readings))
    noise_rad2 = np.mean(np.abs(read(quiet)) ** 2) / (2 * np.mean(np.abs(readings) ** 2))
    bends = [phases[2 * lag :] - 2 * phases[lag:-lag] + phases[: -2 * lag] for lag in steps]
    return np.array([(np.mean(bend**2), 6 * noise_rad2) for bend in bends]).T * np.degrees(1) ** 2


def lags(tone_samples: int) -> np.ndarray:
    """In readings."""
    return np.ceil(LAG_SHARES * tone_samples / READING_SAMPLES).astype(int)
