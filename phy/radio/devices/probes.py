"""The signals that a unit sends for its own sake: a marker, and a probe of levels."""

import hashlib
import math

import numpy as np

from phy.arrays import Complex

RINGING_SAMPLES = 32  # for which a unit's filters spread a send, both before and after it
MARKER_SAMPLES = 4096
MARKER_TURNS = 8  # units that start together would otherwise drown each other's markers
MARKER_GAINS_DB = (0, 25, -25)  # a marker may be lost in the noise, or in a saturated receiver
BAND = (0.02, 0.4)  # cycles a sample: clear of the DC notch and of the filters' edges
# Unrelated samples give a squared correlation coefficient that is exponential with a mean near
# 1.3 / MARKER_SAMPLES, so chance passes this threshold once in e^30 places.
MATCH_THRESHOLD = 40 / MARKER_SAMPLES
CELL_SAMPLES = 256
PROBE_CELLS = 64
CELL_GUARD_SAMPLES = 32


def _generator(name: str) -> np.random.Generator:
    return np.random.default_rng(list(hashlib.sha256(name.encode()).digest()))


def _flat_noise(count: int, generator: np.random.Generator) -> Complex:
    frequencies = np.abs(np.fft.fftfreq(count))
    in_band = (frequencies >= BAND[0]) & (frequencies <= BAND[1])
    samples = np.fft.ifft(in_band * np.exp(2j * np.pi * generator.random(count)))
    return (samples / np.sqrt(np.mean(np.abs(samples) ** 2))).astype(np.complex64)


def make_marker(name: str) -> Complex:
    """A unit-power burst that does not correlate with that of any other name."""
    return _flat_noise(MARKER_SAMPLES, _generator(name))


def find_marker(marker: Complex, captured: Complex) -> tuple[int, float] | None:
    """Give the marker's start and its power in dB over all else there, if it is there.

    The match is scaled by the local power, so a louder neighbour cannot pass for it.
    """
    samples = captured - captured.mean()
    size = 1 << (len(samples) - 1).bit_length()
    places = len(samples) - len(marker) + 1
    matches = np.fft.ifft(np.fft.fft(samples, size) * np.fft.fft(marker, size).conj())[:places]
    running = np.concatenate([[0], np.cumsum(np.abs(samples) ** 2, dtype=np.float64)])
    energies = running[len(marker) :] - running[:places]
    floor = 1e-9 * running[-1] + 1e-30  # digital silence must not match
    shares = np.abs(matches) ** 2 / (len(marker) * (energies + floor))
    best = int(shares.argmax())
    share = float(shares[best])
    if share <= MATCH_THRESHOLD:
        return None
    return best, 10 * math.log10(share / max(1 - share, 1e-6))


def make_probe(name: str) -> Complex:
    """Unit-power noise in a random half of the cells, so that all units can probe at once."""
    generator = _generator(name)
    is_on = generator.permutation(PROBE_CELLS) < PROBE_CELLS // 2
    return _flat_noise(PROBE_CELLS * CELL_SAMPLES, generator) * np.repeat(is_on, CELL_SAMPLES)


def heard_in_pauses(probe: Complex, captured: Complex) -> Complex:
    """Keep what came while our own probe paused. Both arrays start at the same place."""
    is_on = probe.reshape(PROBE_CELLS, CELL_SAMPLES).any(axis=1)
    cells = captured.reshape(PROBE_CELLS, CELL_SAMPLES)  # [cell, sample]
    return cells[~is_on, CELL_GUARD_SAMPLES:-CELL_GUARD_SAMPLES].ravel()
