"""The paths between two antennas, as taps on the global sample grid."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Complex, Floats
from phy.radio.channel.interpolation import pulse

_MAX_FADE_RAD = 0.08  # that a ray may turn between two knots
_MIN_KNOT_STEP, _MAX_KNOT_STEP = 4.0, 2.0**30


class Link(ABC):
    """Times and delays are in nominal samples, and frequencies in cycles a sample."""

    @abstractmethod
    def taps_at(self, time: float) -> Complex:
        """[tap], the same number at every time."""

    @abstractmethod
    def response(self, frequencies: ArrayLike, time: float) -> np.ndarray:
        """Σ_p gain_p·exp(-2πj·frequency·delay_p), in the shape of `frequencies`."""

    @abstractmethod
    def advanced(self, samples: float) -> Link:
        """The same link with every path so much shorter."""

    @property
    @abstractmethod
    def flight(self) -> float:
        """The delay that all its paths share."""

    @property
    @abstractmethod
    def first_delay(self) -> int:
        """Of taps[0]; negative when an early path lies between samples."""

    @property
    @abstractmethod
    def knot_step(self) -> float | None:
        """Taps are as good as straight between multiples of this time. None if they never move."""

    @cached_property
    def taps(self) -> Complex:
        return self.taps_at(0.0)

    @property
    def duration(self) -> float:
        """For how long the link goes on without repeating itself."""
        return math.inf

    @cached_property
    def power(self) -> float:
        return float(np.vdot(self.taps, self.taps).real)


@dataclass(frozen=True, eq=False)
class RayLink(Link):
    """Path p has the gain Σ_r rays[p, r]·exp(2πj·shifts[p, r]·T) at time T."""

    delays: tuple[float, ...]  # [path]
    rays: np.ndarray  # [path, ray] complex
    shifts: Floats  # [path, ray]
    width: int  # of the interpolator that places paths between samples

    def gains(self, time: float) -> np.ndarray:
        turned = self.rays * np.exp(2j * np.pi * time * self.shifts) if time else self.rays
        return turned.sum(axis=1)

    def taps_at(self, time: float) -> Complex:
        return (self.gains(time) @ _shared_pulses(self.delays, self.width)[1]).astype(np.complex64)

    def response(self, frequencies: ArrayLike, time: float) -> np.ndarray:
        return path_response(frequencies, self.delays, self.gains(time))

    def advanced(self, samples: float) -> Link:
        return replace(self, delays=tuple(delay - samples for delay in self.delays))

    @property
    def flight(self) -> float:
        return min(self.delays)

    @cached_property
    def first_delay(self) -> int:
        return _shared_pulses(self.delays, self.width)[0]

    @cached_property
    def knot_step(self) -> float | None:
        if not (fastest := np.abs(self.shifts).max()):
            return None
        step = _MAX_FADE_RAD / (math.tau * fastest)
        return float(np.clip(step, _MIN_KNOT_STEP, _MAX_KNOT_STEP))


@dataclass(frozen=True, eq=False)
class SeriesLink(Link):
    """Snapshots of the paths from time 0 on, whose responses are joined by straight lines.

    After the last they run backwards, and so on, so that the link never jumps.
    """

    delays: Floats  # [snapshot, path], or [1, path] if they never change
    snapshots: np.ndarray  # [snapshot, path] complex gains
    interval: float
    width: int

    def taps_at(self, time: float) -> Complex:
        first, count = self._span
        taps = np.zeros(count, np.complex64)
        for delays, gains in self._around(time):
            start, pulses = _shared_pulses(tuple(delays.tolist()), self.width)
            part = gains @ pulses
            taps[start - first :][: len(part)] += part
        return taps

    def response(self, frequencies: ArrayLike, time: float) -> np.ndarray:
        return np.sum([path_response(frequencies, *one) for one in self._around(time)], axis=0)

    def advanced(self, samples: float) -> Link:
        return replace(self, delays=self.delays - samples)

    @cached_property
    def flight(self) -> float:
        return float(self.delays.min())

    @property
    def first_delay(self) -> int:
        return self._span[0]

    @property
    def knot_step(self) -> float:
        return max(self.interval, _MIN_KNOT_STEP)

    @property
    def duration(self) -> float:
        return (len(self.snapshots) - 1) * self.interval

    @cached_property
    def _span(self) -> tuple[int, int]:
        return _tap_span(self.delays, self.width)

    def _around(self, time: float) -> list[tuple[Floats, np.ndarray]]:
        """The delays and weighted gains of each snapshot that counts at `time`."""
        place = round(abs(math.remainder(time / self.interval, 2 * len(self.snapshots) - 2)), 9)
        return [
            (self.delays[n % len(self.delays)], (1 - abs(place - n)) * self.snapshots[n])
            for n in sorted({math.floor(place), math.ceil(place)})
        ]


def fixed_link(delays: Floats, gains: np.ndarray, width: int) -> RayLink:
    return RayLink(tuple(delays.tolist()), gains[:, None], np.zeros((len(gains), 1)), width)


def path_response(frequencies: ArrayLike, delays: ArrayLike, gains: np.ndarray) -> np.ndarray:
    return np.exp(-2j * np.pi * np.multiply.outer(frequencies, delays)) @ gains


def _tap_span(delays: ArrayLike, width: int) -> tuple[int, int]:
    """The first tap's delay, and how many taps hold every path."""
    places = np.round(np.asarray(delays), 9)
    reach = np.where(places == np.rint(places), 0, width // 2 - 1)
    first, last = int(np.floor(places - reach).min()), int(np.ceil(places + reach).max())
    return first, last - first + 1


@lru_cache(maxsize=256)
def _shared_pulses(delays: tuple[float, ...], width: int) -> tuple[int, Floats]:
    """The first tap's delay, and [path, tap]."""
    first, count = _tap_span(delays, width)
    return first, pulse(first + np.arange(count) - np.round(delays, 9)[:, None], width)
