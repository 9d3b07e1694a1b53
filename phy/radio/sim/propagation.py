"""The paths between two antennas, as taps on the global sample grid."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from phy.arrays import Complex, Floats
from phy.errors import BadInput
from phy.radio.settings import MAX_DELAY_SAMPLES, ChannelSettings
from phy.radio.sim.interpolation import pulse
from phy.radio.sim.kernels import TAP_GROUP
from phy.radio.sim.measured import MeasuredChannel, MeasuredLink

LIGHT_M_PER_S = 299_792_458.0
_RAYS = 16  # in each path, when it fades in time


@dataclass(frozen=True)
class Link:
    """Path p has the gain Σ_r rays[p, r]·exp(2πj·shifts[p, r]·T), which is Clarke's model."""

    delays: tuple[float, ...]  # [path] in samples
    rays: np.ndarray  # [path, ray] complex
    shifts: Floats  # [path, ray] in cycles a sample
    width: int  # of the interpolator that places paths between samples

    def gains(self, time: float) -> np.ndarray:
        return (self.rays * np.exp(2j * np.pi * self.shifts * time)).sum(axis=1)

    def taps_at(self, time: float) -> Complex:
        return (self.gains(time) @ _pulses(self.delays, self.width)[1]).astype(np.complex64)

    @cached_property
    def taps(self) -> Complex:
        return self.taps_at(0.0)

    @cached_property
    def first_delay(self) -> int:
        """Of taps[0]; negative when a path lies between samples."""
        return _pulses(self.delays, self.width)[0]

    @property
    def power(self) -> float:
        return float(np.vdot(self.taps, self.taps).real)


def fixed_link(delays: Floats, gains: np.ndarray, width: int) -> Link:
    return Link(tuple(delays.tolist()), gains[:, None], np.zeros((len(gains), 1)), width)


@lru_cache(maxsize=256)
def _pulses(delays: tuple[float, ...], width: int) -> tuple[int, Floats]:
    """The first tap's delay, and [path, tap]."""
    places = np.round(delays, 9)
    reach = np.where(places == np.rint(places), 0, width // 2 - 1)
    first, last = int(np.floor(places - reach).min()), int(np.ceil(places + reach).max())
    count = math.ceil((last - first + 1) / TAP_GROUP) * TAP_GROUP
    return first, pulse(first + np.arange(count) - places[:, None], width)


def delay_profile(settings: ChannelSettings) -> tuple[Floats, Floats]:
    """Each path's delay in samples, and its share of the mean power."""
    spread = settings.delay_spread_s * settings.sample_rate_hz
    if settings.delay_profile:
        delays_s, powers_db = np.array(settings.delay_profile).T
        delays, powers = delays_s * settings.sample_rate_hz, 10 ** (powers_db / 10)
    elif spread:
        # Powers r^k, one step apart, have an rms spread of √r/(1 - r) steps.
        steps = max(spread, 1.0)
        ratio = ((math.sqrt(1 + 4 * steps**2) - 1) / (2 * steps)) ** 2
        paths = np.arange(round(10 * steps) + 1)
        delays, powers = paths * spread / steps, ratio**paths
    else:
        delays, powers = np.zeros(1), np.ones(1)
    return delays, powers / powers.sum()


def draw_link(
    settings: ChannelSettings, sender: int, listener: int, width: int, rng: np.random.Generator
) -> Link:
    delays, powers = delay_profile(settings)
    nearness = rng.random()
    rays = rng.standard_normal((len(delays), 2 * _RAYS)).view(complex) / math.sqrt(2 * _RAYS)
    shifts = np.cos(rng.uniform(0, np.pi, rays.shape))
    shifts *= settings.doppler_hz / settings.sample_rate_hz
    if settings.fading == "none":
        rays /= np.abs(rays.sum(axis=1, keepdims=True))
    if settings.path_loss_db:
        powers *= 10 ** (-settings.path_loss_db[sender - 1][listener - 1] / 10)
    elif settings.near_far_db:
        span = settings.near_far_db * math.log(10) / 10
        powers *= math.exp(nearness * span) * span / math.expm1(span)  # the mean stays 1
    elif settings.positions_m:
        metres = math.dist(settings.positions_m[sender - 1], settings.positions_m[listener - 1])
        flight = metres / LIGHT_M_PER_S * settings.sample_rate_hz
        if metres < 0.01 or flight > MAX_DELAY_SAMPLES:
            raise BadInput(
                f"positions_m puts nodes {sender} and {listener} {metres:g} m apart: keep them"
                f" from 1 cm to {MAX_DELAY_SAMPLES} samples of flight apart"
            )
        powers *= (settings.reference_distance_m / metres) ** settings.path_loss_exponent
        delays = delays + flight
    return Link(tuple(delays.tolist()), rays * np.sqrt(powers)[:, None], shifts, width)


def fit_link(channel: MeasuredChannel, link: MeasuredLink, rate_hz: float, width: int) -> Link:
    """Taps that give a measured response, on a scale where the channel's mean link has power 1.

    Carriers do not cover the band, so many sets of taps fit. Reweighted least squares picks a
    compact one, and leaves out what is too weak to tell from the measurement's noise.
    """
    response = np.array(link.real) + 1j * np.array(link.imag)
    delays = np.arange(-min(channel.fft_size // 4, 32), min(channel.fft_size // 2, 256))
    basis = np.exp(-2j * np.pi * np.outer(channel.carriers, delays) / channel.fft_size)
    gram, matched = basis.conj().T @ basis, basis.conj().T @ response
    noise = max(min(0.1, 1e-3 * link.snr), 1e-6 * link.snr, 1e-30)
    prior = np.abs(matched / len(response)) ** 2
    for _ in range(8):
        gains = np.linalg.solve(
            prior[:, None] * gram + noise * np.eye(len(delays)), prior * matched
        )
        prior = np.convolve(np.abs(gains) ** 2, [0.05, 0.9, 0.05], "same")
    gains /= 10 ** (channel.snr_db / 20)
    return fixed_link(delays * (rate_hz / channel.sample_rate_hz), gains, width)
