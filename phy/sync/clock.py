"""A node's copy of the lead node's clock and carrier, kept from its beacons.

Shared time is counted in the lead's OFDM symbols from the start of its synchronisation burst.
Every node sends and receives through `alignment`, so all seem to run from the lead's oscillator.
"""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex
from phy.ofdm.symbols import MAX_STRETCH_ERROR, Alignment, analyze
from phy.ofdm.training import average_training
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Capture, RadioInfo
from phy.receiver.compare import aligned_onto, mean_power
from phy.sync.phase_filter import PhaseFilter

BEACON_SYMBOLS = 2
LEAST_PHASE_VARIANCE = math.radians(0.05) ** 2
LEAST_AVERAGING_GAIN = 0.1  # lets timing and the reference channel follow slow change
READINGS_KEPT = 500


def sample_stretch(info: RadioInfo, offset_hz: float) -> float:
    """Count a node's samples in one of the lead's, whose carrier it hears `offset_hz` high."""
    return 1 - min(max(offset_hz / info.carrier_hz, -MAX_STRETCH_ERROR / 2), MAX_STRETCH_ERROR / 2)


class Reading(NamedTuple):
    """How far one beacon was from its prediction."""

    time_s: float
    phase_error_rad: float
    timing_error_samples: float


class Clock:
    """The lead's own view: symbol 0 starts at sample `origin`, and nothing needs correcting."""

    def __init__(self, waveform: Waveform, origin: float) -> None:
        self.waveform = waveform
        self.origin = origin

    def alignment(self, symbol: float) -> Alignment:
        """Say where and how a symbol lies in this node's samples."""
        return Alignment(self.position(symbol))

    def position(self, symbol: float) -> float:
        return self.origin + symbol * self.waveform.symbol_samples

    def sample_at(self, symbol: float) -> int:
        return round(self.position(symbol))

    def symbol_at(self, sample: int) -> int:
        """Find the first symbol that starts after a sample."""
        symbol = 0.0
        for _ in range(3):
            symbol += (sample - self.position(symbol)) / self.waveform.symbol_samples
        return math.ceil(symbol)

    def grid(self, capture: Capture, symbol: int, symbol_count: int) -> Complex:
        """Read [symbol, carrier] values out of a capture."""
        at = self.alignment(symbol)
        within = replace(at, start=at.start - capture.start)
        return analyze(self.waveform, capture.samples, within, symbol_count)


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
        super().__init__(waveform, origin)
        self.info = info
        self.phase = phase
        self.reference = reference  # [carrier], the channel from the lead
        self.noise_power = noise_power
        self.readings: deque[Reading] = deque(maxlen=READINGS_KEPT)

    @property
    def offset_hz(self) -> float:
        return self.phase.rad_per_s / math.tau

    def seconds(self, symbol: float) -> float:
        return symbol * self.waveform.symbol_samples / self.info.sample_rate_hz

    def position(self, symbol: float) -> float:
        gained_s = self.phase.phase_rad(self.seconds(symbol)) / math.tau / self.info.carrier_hz
        return super().position(symbol) - gained_s * self.info.sample_rate_hz

    def alignment(self, symbol: float) -> Alignment:
        stretch = sample_stretch(self.info, self.offset_hz)
        return Alignment(
            self.position(symbol),
            stretch,
            math.remainder(self.phase.phase_rad(self.seconds(symbol)), math.tau),
            self.phase.rad_per_s / self.info.sample_rate_hz / stretch,
        )

    def hear_beacon(self, capture: Capture, symbol: int) -> None:
        grid = self.grid(capture, symbol, BEACON_SYMBOLS)
        channel, noise_power = average_training(self.waveform, grid)
        match = np.vdot(self.reference, channel) / channel.size
        reference_power = mean_power(self.reference)
        if abs(match) < 0.3 * reference_power:  # the lead was late or has failed
            return
        gain = max(1 / (len(self.readings) + 4), LEAST_AVERAGING_GAIN)
        self.noise_power += gain * (noise_power - self.noise_power)
        time_s = self.seconds(symbol + BEACON_SYMBOLS / 2)
        error_rad = float(np.angle(match))
        variance = self.noise_power / (2 * grid.size * reference_power) + LEAST_PHASE_VARIANCE
        self.phase.update(time_s, self.phase.phase_rad(time_s) + error_rad, variance)

        aligned, late_samples = aligned_onto(self.waveform, self.reference, channel)
        self.origin += gain * late_samples
        self.reference = self.reference + LEAST_AVERAGING_GAIN * (aligned - self.reference)
        self.readings.append(Reading(time_s, error_rad, late_samples))
