"""Where a link's paths come from: a statistical model, or a run's measurement."""

import math
from itertools import product

import numpy as np

from phy.arrays import Floats
from phy.errors import BadInput
from phy.radio.channel.link import Link, RayLink, fixed_link
from phy.radio.measured import MeasuredChannel, MeasuredLink
from phy.radio.profiles import PROFILES, TDL_SIGHT_SHIFT
from phy.radio.settings import MAX_DELAY_SAMPLES, ChannelSettings

LIGHT_M_PER_S = 299_792_458.0
_RAYS = 16  # in each path, when it fades in time


def delay_profile(settings: ChannelSettings) -> tuple[Floats, Floats]:
    """Each path's delay in samples, and its share of the mean power."""
    spread = settings.delay_spread_s * settings.sample_rate_hz
    if settings.delay_profile:
        delays_s, powers_db = np.array(settings.delay_profile).T
        delays, powers = delays_s * settings.sample_rate_hz, 10 ** (powers_db / 10)
    elif table := PROFILES.get(settings.profile):
        unit = table.unit_s * settings.sample_rate_hz if table.unit_s else spread
        delays, powers = np.array(table.delays) * unit, 10 ** (np.array(table.powers_db) / 10)
    elif spread:
        # Powers r^k, one step apart, have an rms spread of √r/(1 - r) steps.
        steps = max(spread, 1.0)
        ratio = ((math.sqrt(1 + 4 * steps**2) - 1) / (2 * steps)) ** 2
        paths = np.arange(round(10 * steps) + 1)
        delays, powers = paths * spread / steps, ratio**paths
    else:
        delays, powers = np.zeros(1), np.ones(1)
    return delays, powers / powers.sum()


def subcarrier_fading(settings: ChannelSettings) -> str | None:
    """`none` if every subcarrier's gain is 1, `rayleigh` if it is a unit Gaussian, or None."""
    table = None if settings.delay_profile else PROFILES.get(settings.profile)
    uneven = settings.path_loss_db or settings.positions_m or settings.near_far_db
    if uneven or settings.measured_channel:
        return None
    if settings.fading == "none":
        return "none" if len(delay_profile(settings)[0]) == 1 else None
    sight = settings.rice_factor_db is not None or (table and table.rice_factor_db)
    return None if sight else "rayleigh"


class LinkModel:
    """The model that the settings describe, from which links are drawn."""

    def __init__(self, settings: ChannelSettings, width: int) -> None:
        self._settings, self._width = settings, width
        self._delays, self._powers = delay_profile(settings)
        self._first_path = int(self._delays.argmin())
        table = None if settings.delay_profile else PROFILES.get(settings.profile)
        own_rice_db = table.rice_factor_db if table else None
        rice_db = own_rice_db if settings.rice_factor_db is None else settings.rice_factor_db
        self._sight_power = 0.0
        if rice_db is not None and settings.fading != "none":
            self._powers[self._first_path] /= 1 + 10 ** (rice_db / 10)  # what is left is scattered
            self._sight_power = 10 ** (rice_db / 10) * self._powers[self._first_path]
        self._sight_shift = 0.0 if own_rice_db is None else TDL_SIGHT_SHIFT

    def draw_links(
        self, sender: int, listener: int, antennas: tuple[int, int], rng: np.random.Generator
    ) -> dict[tuple[int, ...], RayLink]:
        """By (sender's antenna, listener's antenna), counted from 0.

        Optional parts are drawn last, and further antennas from a stream of their own, so that
        they leave the others' draws alone. The same stream gives the reverse links transposed.
        """
        settings, order = self._settings, 1 if sender < listener else -1
        shape = antennas[::order]  # the lower node's antennas come first
        further = rng.spawn(1)[0] if max(shape) > 1 else rng
        loss, flight = self._path_loss(sender, listener, nearness=rng.random())
        rays = self._scatter(shape, rng, further)
        if settings.fading == "none":
            rays *= np.sqrt(self._powers)[:, None] / np.abs(rays.sum(axis=-1, keepdims=True))
        shifts = _doppler_shifts(settings.doppler_spectrum, rng.random(rays.shape[2:]))
        sight = np.zeros((*rays.shape[:3], 1 if self._sight_power else 0), complex)
        turns = rng.random() + _steering_turns(shape, further)[..., None]
        sight[:, :, self._first_path] = math.sqrt(self._sight_power) * np.exp(2j * np.pi * turns)
        rays = np.concatenate([rays, sight], axis=-1)
        shifts = np.hstack([shifts, np.full(sight.shape[2:], self._sight_shift)])
        if (share := settings.moving_share) < 1:
            # Mixed with an unrelated draw, each ray parts into two that are uncorrelated.
            unrelated = np.concatenate([self._scatter(shape, rng, further), 1j * sight], axis=-1)
            moving = share * rays + math.sqrt(share * (1 - share)) * unrelated
            rays = np.concatenate([moving, (rays - moving).sum(axis=-1, keepdims=True)], axis=-1)
            shifts = np.column_stack([shifts * (share > 0), np.zeros(len(shifts))])
        delays = tuple((self._delays + flight).tolist())
        shifts = shifts * (settings.doppler_hz / settings.sample_rate_hz)
        return {
            (a, b)[::order]: RayLink(delays, rays[a, b] * math.sqrt(loss), shifts, self._width)
            for a, b in product(*map(range, shape))
        }

    def _scatter(
        self, shape: tuple[int, ...], rng: np.random.Generator, further: np.random.Generator
    ) -> np.ndarray:
        """[antenna, antenna, path, ray] complex Gaussian amplitudes, with the profile's powers.

        This is Kronecker's model: x[i] = ρ·x[i-1] + √(1 - ρ²)·w[i] at each end gives ρ^|i-j|.
        """
        iq = np.empty((math.prod(shape), len(self._powers), 2 * _RAYS))
        rng.standard_normal(out=iq[0])
        further.standard_normal(out=iq[1:])
        rays = iq.view(complex).reshape(*shape, -1, _RAYS)
        rho = self._settings.antenna_correlation
        for end in (rays, rays.swapaxes(0, 1)):
            for n in range(1, len(end)):
                end[n] = rho * end[n - 1] + math.sqrt(1 - rho**2) * end[n]
        return rays * np.sqrt(self._powers / (2 * _RAYS))[:, None]

    def _path_loss(self, sender: int, listener: int, nearness: float) -> tuple[float, float]:
        """The link's mean power, and its time of flight in samples."""
        settings = self._settings
        if settings.path_loss_db:
            return 10 ** (-settings.path_loss_db[sender - 1][listener - 1] / 10), 0.0
        if settings.near_far_db:
            span = settings.near_far_db * math.log(10) / 10
            return math.exp(nearness * span) * span / math.expm1(span), 0.0  # the mean stays 1
        if not settings.positions_m:
            return 1.0, 0.0
        metres = math.dist(settings.positions_m[sender - 1], settings.positions_m[listener - 1])
        flight = metres / LIGHT_M_PER_S * settings.sample_rate_hz
        if metres < 0.01 or flight > MAX_DELAY_SAMPLES:
            raise BadInput(
                f"positions_m puts nodes {sender} and {listener} {metres:g} m apart: keep them"
                f" from 1 cm to {MAX_DELAY_SAMPLES} samples of flight apart"
            )
        return (settings.reference_distance_m / metres) ** settings.path_loss_exponent, flight


def _steering_turns(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """A line of sight's phase between two rows of antennas that are half a wavelength apart."""
    cosines = np.cos(np.pi * rng.random(2)) if max(shape) > 1 else (0, 0)
    return np.add.outer(np.arange(shape[0]) * cosines[0], np.arange(shape[1]) * cosines[1]) / 2


def _doppler_shifts(spectrum: str, quantiles: Floats) -> Floats:
    """Shifts over `doppler_hz`, from the inverse of the spectrum's cumulative distribution."""
    if spectrum == "bell":  # S(f) ∝ 1/(1 + 9f²) for |f| ≤ 5
        return np.tan((1 - 2 * quantiles) * math.atan(15)) / 3
    return np.cos(np.pi * quantiles)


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
