"""CFO and SFO tracking: a node's copy of the lead node's carrier and clock, from its beacons.

Shared time is counted in the lead's samples from the start of its synchronisation burst.
Every node sends and receives through `alignment`, so all seem to run from the lead's oscillator.
"""

import cmath
import math
from collections import deque
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex
from phy.kernels.jit import kernel, subkernel
from phy.ofdm.symbols import MAX_STRETCH_ERROR, Alignment, analyze
from phy.ofdm.training import average_training
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Capture, RadioInfo
from phy.receiver.compare import align, mean_delay_samples
from phy.sync.phase_filter import PhaseFilter

BEACON_SYMBOLS = 2
LEAST_PHASE_VARIANCE = math.radians(0.05) ** 2
LEAST_AVERAGING_GAIN = 0.1
CHANNEL_CENTRE_SAMPLES = 0.75  # where a follower puts the lead's mean delay
TIMING_PLAY_SAMPLES = 2.0  # a moving channel's mean delay wanders, and each trim spoils nulls
LEAST_MATCH = 0.2  # of a beacon with the channel that was expected
BEACONS_KEPT = 500
SLIP_READINGS = (5, 20)  # a large slip shows in a few beacons, and a small one in many
SLIP_SIGMAS = 4


def sample_stretch(info: RadioInfo, offset_hz: float) -> float:
    """Count a node's samples in one of the lead's, whose carrier it hears `offset_hz` high."""
    return 1 - min(max(offset_hz / info.carrier_hz, -MAX_STRETCH_ERROR / 2), MAX_STRETCH_ERROR / 2)


class Reading(NamedTuple):
    """How far one beacon was from its prediction."""

    time_s: float
    phase_error_rad: float
    timing_error_samples: float


class Clock:
    """The lead's own view: time 0 is sample `origin`, and nothing needs correcting."""

    def __init__(self, origin: float) -> None:
        self.origin = origin

    def alignment(self, time: float) -> Alignment:
        """Say where and how a signal that starts at `time` lies in this node's samples."""
        return Alignment(self.position(time))

    def position(self, time: float) -> float:
        return self.origin + time

    def sample_at(self, time: float) -> int:
        return round(self.position(time))

    def time_at(self, sample: int) -> int:
        time = 0.0
        for _ in range(3):
            time += sample - self.position(time)
        return math.ceil(time)

    def grid(self, capture: Capture, waveform: Waveform, time: int, symbol_count: int) -> Complex:
        """Read [..., symbol, subcarrier] values out of a capture's [..., sample]."""
        at = self.alignment(time)
        within = Alignment(at.start - capture.start, at.stretch, at.phase_rad, at.rad_per_sample)
        return analyze(waveform, capture.samples, within, symbol_count)


class FollowerClock(Clock):
    """One oscillator drives carrier and samples, so carrier phase also gives elapsed samples."""

    def __init__(
        self,
        waveform: Waveform,
        info: RadioInfo,
        origin: float,
        phase: PhaseFilter,
        reference: Complex,
        noise_power: float,
    ) -> None:
        super().__init__(origin)
        self.waveform = waveform  # of the beacons
        self.info = info
        self.phase = phase
        self.reference = np.array(reference, "c8", order="C")  # [..., subcarrier], from the lead
        self.noise_power = noise_power
        self.readings: deque[Reading] = deque(maxlen=BEACONS_KEPT)
        self._slips: deque[float] = deque(maxlen=max(SLIP_READINGS))  # rad/s, within each beacon

    @property
    def offset_hz(self) -> float:
        return self.phase.rad_per_s / math.tau

    def position(self, time: float) -> float:
        rate_hz, carrier_hz = self.info[:2]
        turns = self.phase.phase_rad(time / rate_hz) / math.tau
        return self.origin + time - turns * rate_hz / carrier_hz

    def alignment(self, time: float) -> Alignment:
        stretch = sample_stretch(self.info, self.offset_hz)
        return Alignment(
            self.position(time),
            stretch,
            math.remainder(self.phase.phase_rad(time / self.info.sample_rate_hz), math.tau),
            self.phase.rad_per_s / self.info.sample_rate_hz / stretch,
        )

    def hear_beacon(self, capture: Capture, time: int) -> None:
        waveform, reference = self.waveform, np.atleast_2d(self.reference)
        grid = self.grid(capture, waveform, time, BEACON_SYMBOLS).reshape(
            -1, BEACON_SYMBOLS, reference.shape[1]
        )
        channel, noise_power = average_training(waveform, grid)
        match, power, reference_power, halves, slope_rad = _compare(grid, channel, reference)
        is_clear = power > max(4 * noise_power, LEAST_MATCH * reference_power)
        if abs(match) <= LEAST_MATCH * reference_power * (not is_clear):  # the lead was silent
            return
        gain = max(1 / (len(self.readings) + 4), LEAST_AVERAGING_GAIN)
        self.noise_power += gain * (noise_power - self.noise_power)
        time_s = (time + BEACON_SYMBOLS * waveform.symbol_samples / 2) / self.info.sample_rate_hz
        error_rad = math.atan2(match.imag, match.real)
        variance = self.noise_power / (2 * grid.size * reference_power) + LEAST_PHASE_VARIANCE
        self.phase.update(time_s, self.phase.phase_rad(time_s) + error_rad, variance)
        self._mend_slip(cmath.phase(halves), time_s, 4 * variance)
        self.readings.append(Reading(time_s, error_rad, -slope_rad * waveform.fft_size / math.tau))

        _follow(reference, channel, abs(match) / match, self.noise_power / BEACON_SYMBOLS)
        late = mean_delay_samples(waveform, self.reference) - CHANNEL_CENTRE_SAMPLES
        if abs(late) > TIMING_PLAY_SAMPLES:
            self.origin += LEAST_AVERAGING_GAIN * (late - math.copysign(TIMING_PLAY_SAMPLES, late))

    def _mend_slip(self, turn_rad: float, time_s: float, variance: float) -> None:
        """Undo an error of whole turns between beacons, which only their two halves can show.

        `variance` is what noise alone gives `turn_rad`, the phase between the halves.
        """
        symbol_s = self.waveform.symbol_samples / self.info.sample_rate_hz
        self._slips.append(turn_rad / symbol_s)
        for count in SLIP_READINGS:
            if len(self._slips) < count:
                return
            slips = list(self._slips)[-count:]
            step_s = (time_s - self.readings[1 - count].time_s) / (count - 1)
            error = sum(slips) / count
            tolerance = abs(error) * math.sqrt(count) / SLIP_SIGMAS
            is_large = abs(error) * step_s > 0.6 * math.tau
            if is_large and tolerance > variance**0.5 / symbol_s and tolerance > np.std(slips):
                # The halves are noisy, so they count only where the frequency is known to wander.
                later = self.phase.walk_variance(2 * step_s)
                if later > max(0.05, 3 * self.phase.walk_variance(step_s)):
                    self.phase.hasten(error)
                    self._slips.clear()


@subkernel
def _mean_product(one: Complex, other: Complex) -> complex:
    total = 0j
    for at in range(one.size):
        total += one.flat[at] * np.conj(other.flat[at])
    return total * (1 / one.size)


@kernel
def _compare(
    grid: Complex, channel: Complex, reference: Complex
) -> tuple[complex, float, float, complex, float]:
    """Give the match of a beacon's channel[antenna, subcarrier] with the reference, the powers of
    both, the turn between the beacon's halves, and its phase slope at the first antenna.
    """
    halves = 0j
    for antenna in range(len(grid)):
        halves += _mean_product(grid[antenna, 1:], grid[antenna, :1])
    power, reference_power = _mean_product(channel, channel), _mean_product(reference, reference)
    slope_rad = align(reference[0], channel[0].copy())
    return _mean_product(channel, reference), power.real, reference_power.real, halves, slope_rad


@kernel
def _follow(reference: Complex, channel: Complex, back: complex, variance: float) -> None:
    """The reference averages while the channel holds still, and keeps up when it moves."""
    for at in range(channel.size):
        channel.flat[at] = channel.flat[at] * back - reference.flat[at]
    moved = 1 - 1.5 * variance / (_mean_product(channel, channel).real + 1e-30)
    for at in range(channel.size):
        reference.flat[at] += max(moved, LEAST_AVERAGING_GAIN) * channel.flat[at]
