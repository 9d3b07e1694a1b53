"""The lead's synchronisation burst, and how a follower gets its clock from it.

The burst is the legacy preamble, a run of training, and then beacons at doubling distances.
Each step fixes the frequency well enough to unwrap the phase at the next.
"""

import math
from typing import NamedTuple

import numpy as np

from phy.arrays import Complex
from phy.ofdm.preamble import preamble
from phy.ofdm.symbols import Alignment, analyze, synthesize
from phy.ofdm.training import average_training, repeated_training
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Capture, RadioInfo
from phy.receiver.compare import mean_delay_samples, mean_power
from phy.receiver.smoothing import smooth
from phy.sync.acquisition import find_bursts
from phy.sync.clock import BEACON_SYMBOLS, CHANNEL_CENTRE_SAMPLES, FollowerClock, sample_stretch
from phy.sync.phase_filter import PhaseFilter

TRAINING_SYMBOLS = 8
LONGEST_LADDER_SYMBOLS = 4096
EXAMINED_SAMPLES = 64  # on either side of the loudest stretch
LEAST_MATCH = 0.1  # of its power; noise gives 0.02
LEAST_SNR = 0.2  # on one subcarrier; below it, the burst was a false alarm or of no use


class Sighting(NamedTuple):
    """How a synchronisation burst arrived."""

    snr: float  # of its opening, over the quietest stretch of the capture
    cfo_hz: float | None  # None if too little of it matches to tell


class SyncBurst:
    def __init__(self, waveform: Waveform, info: RadioInfo) -> None:
        self.waveform, self.info = waveform, info
        self._training_start = math.ceil(len(preamble(waveform)) / waveform.symbol_samples)
        # The ladder is about as long as the lead time, over which the first prediction must hold.
        reach = min(max(64, info.lead_samples // waveform.symbol_samples), LONGEST_LADDER_SYMBOLS)
        self._beacons = [self._training_start + TRAINING_SYMBOLS + 4]
        while 2 * self._beacons[-1] <= reach:
            self._beacons.append(2 * self._beacons[-1])
        self.symbol_count = self._beacons[-1] + BEACON_SYMBOLS
        # The first symbol and the length of each run that is not silent.
        self.runs = [(0, self._training_start + TRAINING_SYMBOLS)]
        self.runs += [(start, BEACON_SYMBOLS) for start in self._beacons]

    def samples(self) -> Complex:
        """Build the burst; its first sample starts symbol 0."""
        grid = np.zeros((self.symbol_count, len(self.waveform.carriers)), np.complex64)
        runs = [(self._training_start, TRAINING_SYMBOLS)]
        for start, count in runs + [(start, BEACON_SYMBOLS) for start in self._beacons]:
            grid[start : start + count] = repeated_training(self.waveform, count)
        _, samples = synthesize(self.waveform, grid, Alignment(0.0))
        opening = preamble(self.waveform)
        samples[: len(opening)] += opening
        return samples

    def acquire(self, capture: Capture) -> FollowerClock | None:
        """Find the burst in a capture, at any antenna, and lock on to it with them all."""
        antennas = np.atleast_2d(capture.samples)
        bursts = [burst for samples in antennas for burst in find_bursts(self.waveform, samples)]
        for burst in sorted(bursts, key=lambda burst: -burst.score):
            if clock := self._lock(capture, burst.start, burst.rad_per_sample):
                for symbol in self._beacons:
                    clock.hear_beacon(capture, symbol * self.waveform.symbol_samples)
                if len(clock.readings) == len(self._beacons):
                    return clock
        return None

    def examine(self, samples: Complex) -> Sighting:
        """Measure a burst that may be beyond `acquire`, by a search over all times and CFOs."""
        samples = max(np.atleast_2d(samples), key=mean_power)
        length = self.runs[0][1] * self.waveform.symbol_samples
        powers = np.convolve(np.abs(samples) ** 2, np.full(length, 1 / length), "valid")
        first = int(powers.argmax())
        starts = range(max(first - EXAMINED_SAMPLES, 0), min(first + EXAMINED_SAMPLES, len(powers)))
        opening = self.samples()[:length].conj()
        spectra = np.fft.fft([samples[at : at + length] * opening for at in starts], 4 * length)
        matches = np.abs(spectra).max(axis=0) ** 2 / (length**2 * powers[first] + 1e-30)
        cfo_hz = np.fft.fftfreq(4 * length)[matches.argmax()] * self.info.sample_rate_hz
        snr = float(powers[first] / (powers.min() + 1e-30)) - 1
        return Sighting(snr, float(cfo_hz) if matches.max() > LEAST_MATCH else None)

    def _lock(self, capture: Capture, start: float, rad_per_sample: float) -> FollowerClock | None:
        waveform = self.waveform
        lead_in = self._training_start * waveform.symbol_samples
        half_run = TRAINING_SYMBOLS * waveform.symbol_samples / 2

        def read_training() -> Complex:
            offset_hz = rad_per_sample / math.tau * self.info.sample_rate_hz
            stretch = sample_stretch(self.info, offset_hz)
            first = start + lead_in + (1 - stretch) * half_run  # the run's middle stays put
            at = Alignment(first, stretch, -rad_per_sample * half_run, rad_per_sample)
            return analyze(waveform, capture.samples, at, TRAINING_SYMBOLS)

        grid = read_training()
        turn = np.vdot(grid[..., :-1, :], grid[..., 1:, :])
        rad_per_sample += float(np.angle(turn)) / waveform.symbol_samples
        channel, _ = average_training(waveform, read_training())
        start += mean_delay_samples(waveform, channel) - CHANNEL_CENTRE_SAMPLES

        grid = np.moveaxis(read_training(), -2, 0).reshape(TRAINING_SYMBOLS, -1)
        phases = np.angle((grid * grid.mean(axis=0).conj()).sum(axis=1))  # [symbol]
        steps = np.arange(TRAINING_SYMBOLS) - (TRAINING_SYMBOLS - 1) / 2
        rad_per_sample += float(steps @ phases / (steps @ steps)) / waveform.symbol_samples

        raw, noise_power = average_training(waveform, read_training())
        variance = noise_power / TRAINING_SYMBOLS
        reference = np.apply_along_axis(lambda own: smooth(waveform, own, variance)[0], -1, raw)
        snr = mean_power(reference) / noise_power
        if snr < LEAST_SNR:
            return None
        symbol_s = waveform.symbol_samples / self.info.sample_rate_hz
        symbol_variance = 1 / (2 * reference.size * snr) + 1e-6
        phase = PhaseFilter(
            (self._training_start + TRAINING_SYMBOLS / 2) * symbol_s,
            rad_per_sample * self.info.sample_rate_hz,
            symbol_variance / TRAINING_SYMBOLS,
            4 * symbol_variance / float(steps @ steps) / symbol_s**2,
        )
        origin = capture.start + start
        return FollowerClock(waveform, self.info, origin, phase, reference, noise_power)
