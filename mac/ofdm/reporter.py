"""What a node knows of its channels, and tells the coordinator."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import median

import numpy as np

from mac.ofdm.messages import SPAN_SAMPLES, Ask, Findings, Probe, Survey, level, ratio_of
from mac.ofdm.protocol.channels import NOTHING
from phy.arrays import Complex, Indices
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import MODES, coefficients_of, fitter, pack, quantise
from phy.precoding.prediction import History, Reading, energy
from phy.receiver.slot import Heard

MOST_SNR = 1e6  # which keeps a noiseless medium within feedback's range
FINE_ERROR = 0.18  # of the noise and distortion, that quantising may add
COARSE_ERROR = 0.005  # of the channel's power
SPARE_MODES = 3


class Reporter:
    """Powers are a cell's, on the radio's own scale. Feedback is over the noise."""

    def __init__(self, feedback_bits: int) -> None:
        self.feedback_bits = feedback_bits
        self.noise_power = 1e-30  # when nobody sends
        self.fed: dict[int, Indices] = {}  # [rail], by sender
        self._histories: dict[int, History] = defaultdict(History)
        self._modes = 1  # that any link has needed
        self._distortions: list[float] = []  # these two since the last findings
        self._ageings: list[float] = []
        self._distortion = 0.0

    def hear_quiet(self, grid: Complex) -> None:
        """Measure the noise, by a median over carriers that a spur cannot sway."""
        power = float(np.median(np.square(np.abs(grid)).mean(axis=0)))
        self.noise_power = max(power / (1 - 1 / (3 * len(grid))), 1e-30)

    def hear_probe(self, probe: Probe, waveform: Waveform, time: float, symbol: Complex) -> None:
        count, received, noise = len(probe.senders), 0.0, 0.0
        readings = symbol * waveform.training.conj() / np.float32(math.sqrt(count))
        for at, sender in enumerate(probe.senders):
            channel, error, left = fitter(waveform.fft_size, at, count).fit(readings[at::count])
            self._add(sender, Reading(time, channel, error))
            self._modes = max(self._modes, int(np.count_nonzero(channel)))
            received, noise = received + energy(channel), noise + left
        if not self.fed:
            self.noise_power = max(self.noise_power, received / MOST_SNR)
        if received > 30 * self.noise_power:
            self._distortions.append((noise - self.noise_power) / received)

    def forget(self) -> None:
        self._histories.clear()
        self._ageings.clear()

    def feedback(self, ask: Ask, start: int, survey: Survey) -> bytes:
        ageing, phase = ratio_of(survey.ageing) / SPAN_SAMPLES**2, ratio_of(survey.phase_variance)
        if self._distortions:
            self._distortion = max(median(self._distortions), 0)
        changes, errors, powers = [], 0.0, 1e-30
        for sender in ask.senders:
            history, known = self._histories[sender], self.fed.get(sender, NOTHING)
            channel, error = np.zeros(MODES, np.complex64), 0.0
            if history.readings:
                channel, error = history.predict(start + ask.ahead, ageing, phase)
            channel, error = channel / math.sqrt(self.noise_power), error / self.noise_power
            # What cannot be predicted will still arrive, and rates must count on its power.
            power = energy(channel) + error
            channel *= math.sqrt(power / (energy(channel) + 1e-30))
            allowed = max(FINE_ERROR * (1 + self._distortion * power), error / 4)
            allowed = allowed if ask.fine else max(allowed, COARSE_ERROR * power)
            allowed = min(allowed, 4 * COARSE_ERROR * power)  # a weak link still needs its shape
            changes.append(quantise(channel, known, allowed, self.feedback_bits))
            self.fed[sender] = known + changes[-1]
            errors += error + energy(coefficients_of(self.fed[sender]) - channel)
            powers += power
        return bytes([level(errors / powers)]) + pack(np.array(changes))

    def hear_burst(
        self, senders: Sequence[int], heard: Heard, waveform: Waveform, gain: float, rails: Indices
    ) -> float | None:
        """Learn from a burst, whose known cells had a `gain`; give how far its feedback missed."""
        count = self._modes + SPARE_MODES
        channels = fitter(waveform.fft_size).project(heard.channels, count) / gain
        time = heard.time * waveform.symbol_samples
        errors = (heard.error_variances / gain**2).tolist()
        for sender, channel, error in zip(senders, channels, errors, strict=True):
            self._add(sender, Reading(time, channel, error))
        power = energy(channels)
        self._distortions = [heard.distortion] if power > 30 * self.noise_power else []

        # Only the senders' phases against each other count, and only clearly heard senders.
        assumed = coefficients_of(rails) * math.sqrt(self.noise_power)
        matches = np.einsum("sm,sm->s", assumed.conj(), channels).astype(complex)
        sizes = np.abs(matches)
        total = float(sizes.sum())
        spread = 1 - float(sizes @ sizes) / (total**2 + 1e-60)
        if spread < 0.1 or np.sort(sizes)[-2] < self.noise_power:
            return None
        shape = power + energy(assumed) - 2 * total - sum(errors)
        return max(shape + 2 * (total - abs(matches.sum())) / spread, 0) / power

    def findings(self, miss: float | None, wander: float | None) -> Findings:
        distortion = median(self._distortions) if self._distortions else None
        ageing = median(self._ageings) * SPAN_SAMPLES**2 if self._ageings else None
        self._distortion = self._distortion if distortion is None else max(distortion, 0)
        self._distortions, self._ageings = [], []
        return Findings(distortion, miss, ageing, wander)

    def _add(self, sender: int, reading: Reading) -> None:
        if not math.isfinite(reading.error + energy(reading.channel)):
            return
        if (ageing := self._histories[sender].add(reading)) is not None:
            self._ageings.append(ageing)
