"""A node's oscillator, which drives both its sample clock and its carrier.

Time T is global, in nominal samples. With a frequency error e and a random drift d(T) in turns,

    clock(T) = start + (1 + e)·T + d(T)/carrier
    turns(T) = start_turns + e·carrier·T + d(T) + walk(T) + jitter(T)

where `carrier` is in cycles a sample, and `turns` is the carrier's lead over a perfect one.
"""

import math
from dataclasses import dataclass

import numpy as np

from phy.arrays import Floats
from phy.errors import BadInput
from phy.radio.channel.noise import WALK_STEP, phase_noise
from phy.radio.settings import ChannelSettings

_MOST_DRIFT = 250e-6  # rms, of a clock's rate; four times this still converges and resamples well


@dataclass(frozen=True)
class Oscillator:
    carrier: float
    error: float
    start: float
    start_turns: float
    key: int
    walk: float  # these three in turns and knots, as `phase_noise` takes them
    drift: float
    jitter: float

    def at_times(self, times: Floats) -> tuple[Floats, Floats]:
        """Clock readings and carrier turns at rising global times."""
        if self.drift * math.sqrt(abs(times[-1]) / WALK_STEP**3) > _MOST_DRIFT * self.carrier:
            raise BadInput(
                f"frequency_walk_hz takes the clocks over {1e6 * _MOST_DRIFT:g} ppm off within this"
                " run: lower it, or lengthen frequency_walk_interval_s"
            )
        random, drift = phase_noise(self.key, self.walk, self.drift, self.jitter, times)
        readings = self.start + (1 + self.error) * times
        if self.drift:
            readings += drift / self.carrier
        return readings, self.start_turns + self.error * self.carrier * times + random

    def at_readings(self, readings: Floats) -> tuple[Floats, Floats]:
        """Global times and carrier turns at rising clock readings."""
        times = (readings - self.start) / (1 + self.error)
        for _ in range(6 if self.drift else 0):
            late = self.at_times(times)[0] - readings
            times -= late / (1 + self.error)
            if abs(late).max() < 1e-3:
                break
        return times, self.at_times(times)[1]

    def clock(self, time: float) -> float:
        if self.drift:
            return float(self.at_times(np.array([time], float))[0][0])
        return self.start + (1 + self.error) * time

    def time_at(self, reading: float) -> float:
        if self.drift:
            return float(self.at_readings(np.array([reading], float))[0][0])
        return (reading - self.start) / (1 + self.error)


def draw_oscillator(settings: ChannelSettings, rng: np.random.Generator) -> Oscillator:
    """A shared reference defines time, so with one there is no error and no drift."""
    error, start, start_turns = rng.random(3).tolist()
    free = not settings.shared_reference
    knot_s = WALK_STEP / settings.sample_rate_hz
    drift_hz = settings.frequency_walk_hz * math.sqrt(knot_s / settings.frequency_walk_interval_s)
    return Oscillator(
        carrier=settings.carrier_hz / settings.sample_rate_hz,
        error=(2 * error - 1) * settings.clock_error_ppm * 1e-6 * free,
        start=start * settings.start_spread_s * settings.sample_rate_hz,
        start_turns=start_turns * settings.random_phases,
        key=int(rng.integers(2**63)),
        walk=settings.phase_walk_deg / 360 * math.sqrt(knot_s / settings.phase_walk_interval_s),
        drift=drift_hz * knot_s * free,
        jitter=settings.jitter_deg / 360,
    )
