"""The layout of an OFDM symbol. The default is 802.11n's at 20 MHz."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phy.arrays import Complex, Indices
from phy.errors import BadInput

FFT_SIZES = (64, 128, 256, 512, 1024)
MIN_PREFIX_SAMPLES = 4
PILOT_SPACINGS = (14, 28, 56)


def _frozen[Array: np.ndarray](array: Array) -> Array:
    array.flags.writeable = False
    return array


def _pilot_polarity() -> Indices:
    """802.11's 127 signs: the output of x⁷ + x⁴ + 1, started from all ones."""
    bits = [1] * 7
    for _ in range(127):
        bits.append(bits[-7] ^ bits[-4])
    return 1 - 2 * np.array(bits[7:])


_PILOT_POLARITY = _pilot_polarity()


def pilot_spacings(fft_size: int) -> list[int]:
    """List the spacings that leave a symbol at least four pilots."""
    return [spacing for spacing in PILOT_SPACINGS if 4 * spacing <= 7 * fft_size // 8]


def senders_in_a_symbol(prefix_samples: int, fft_size: int = FFT_SIZES[-1]) -> int:
    """Count the senders that can share a known symbol, and tell echoes of twice the prefix."""
    return max(fft_size // (2 * prefix_samples + 8), 1)


@dataclass(frozen=True)
class Waveform:
    """Seven eighths of the subcarriers are used, and one in `pilot_spacing` of those is a pilot.

    That is 14, 28 or 56, as far as a symbol keeps four pilots.

    >>> waveform = Waveform()
    >>> waveform.carriers[waveform.pilot_columns].tolist()
    [-21, -7, 7, 21]
    """

    fft_size: int = 64
    prefix_samples: int = 16
    pilot_spacing: int = PILOT_SPACINGS[0]

    def __post_init__(self) -> None:
        if not isinstance(self.fft_size, int) or self.fft_size not in FFT_SIZES:
            raise BadInput(f"fft_size must be one of {FFT_SIZES}, not {self.fft_size!r}")
        longest = self.fft_size // 2
        prefix = self.prefix_samples
        if not isinstance(prefix, int) or not MIN_PREFIX_SAMPLES <= prefix <= longest:
            raise BadInput(
                f"prefix_samples must be a whole number from {MIN_PREFIX_SAMPLES} to {longest}, "
                f"half of fft_size, not {prefix!r}"
            )
        spacings = pilot_spacings(self.fft_size)
        if not isinstance(self.pilot_spacing, int) or self.pilot_spacing not in spacings:
            raise BadInput(
                f"with an fft_size of {self.fft_size}, pilot_spacing must be one of {spacings}, "
                f"not {self.pilot_spacing!r}"
            )

    @property
    def symbol_samples(self) -> int:
        return self.fft_size + self.prefix_samples

    @property
    def taper_samples(self) -> int:
        """The raised-cosine overlap at the start of each prefix."""
        return min(3 * self.prefix_samples // 8, 16)

    @property
    def backoff_samples(self) -> int:
        """How far the receiver's FFT window starts before the end of the prefix."""
        return max(3 * self.prefix_samples // 16, 1)

    def training_symbols(self, sender_count: int) -> int:
        """How many symbols open a slot's burst."""
        sharing = senders_in_a_symbol(self.prefix_samples, self.fft_size)
        return max(-(-sender_count // sharing), 128 // self.fft_size)

    @cached_property
    def carriers(self) -> Indices:
        """The signed indices of the used subcarriers, ascending. They label a grid's columns."""
        edge = 7 * self.fft_size // 16
        return _frozen(np.r_[-edge:0, 1 : edge + 1])

    @cached_property
    def pilot_columns(self) -> Indices:
        spacing = self.pilot_spacing
        return _frozen(np.flatnonzero(self.carriers % spacing == spacing // 2))

    @cached_property
    def data_columns(self) -> Indices:
        return _frozen(np.delete(np.arange(len(self.carriers)), self.pilot_columns))

    @cached_property
    def training(self) -> Complex:
        """complex64[subcarrier]: a Rudin-Shapiro sequence of ±1, which has a low peak power."""
        position = self.carriers + self.fft_size // 2
        odd = np.bitwise_count(position & position >> 1) % 2
        return _frozen(np.where(odd, -1, 1).astype(np.complex64))

    @cached_property
    def pilot_cycle(self) -> Complex:
        """complex64[127, pilot]: one period of ±1, as in 802.11a from its SIGNAL symbol on."""
        pattern = np.resize([1, 1, 1, -1], len(self.pilot_columns))
        return _frozen(np.outer(_PILOT_POLARITY, pattern).astype(np.complex64))


DEFAULT_WAVEFORM = Waveform()
