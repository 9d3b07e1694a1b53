"""CSI feedback: what a node measures of its channels, and tells the coordinator."""

import math
from collections import defaultdict, deque
from statistics import median

import numpy as np

from mac.ofdm.protocol.channels import NO_CSI, csi_table
from mac.ofdm.protocol.messages import (
    AHEAD_STEP_SAMPLES,
    SPAN_SAMPLES,
    CsiRequest,
    Probe,
    Sounding,
    Statistics,
    level_of,
)
from mac.ofdm.protocol.segment import Segment
from phy.arrays import Complex
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import MODES, coefficients_of, fitter, pack, quantise
from phy.precoding.prediction import History, Reading, energy
from phy.receiver.slot import Heard

MOST_SNR = 1e6  # which keeps a noiseless medium within feedback's range
CLEAR_SNR = 30  # below it, distortion cannot be told from noise
FINE_ERROR = 0.1  # of the noise and distortion, that quantising may add
COARSE_ERROR = 0.005  # of the channel's power
PREDICTION_SHARE = 0.25  # of the prediction's own error, that quantising may add in any case
SPARE_MODES = 3


class Feedback:
    """Powers are a cell's, on the radio's own scale. CSI is over the noise.

    Distortion is D = (N - N₀)/P, where known cells arrive with the power P and leave the error N,
    and N₀ is the noise while nobody sends.
    """

    def __init__(self, feedback_bits: int) -> None:
        self.feedback_bits = feedback_bits
        self.noise_power = 1e-30
        self.csi: dict[int, bytes] = defaultdict(lambda: NO_CSI)  # as fed back, by sender
        self._histories: dict[int, History] = defaultdict(History)
        self._requests: deque[tuple[int, int, CsiRequest, Statistics]] = deque()
        self._valid_from = 0  # the time before which readings are not to be trusted
        self._modes = 1  # that any link has needed
        self._distortion: float | None = None
        self._probed_distortions: list[float] = []  # until a burst has been heard
        self._dopplers: list[float] = []  # mean squares, since the last report

    def expect(self, node: int, start: int, sounding: Sounding, probes_end: int) -> None:
        """Note what a round that has just been queued asks of this node."""
        if sounding.forget:
            self._histories.clear()
            self._dopplers.clear()
            self._valid_from = start
        for request in sounding.requests:
            if request.listener == node:
                time = start + request.ahead_steps * AHEAD_STEP_SAMPLES
                statistics = Statistics.decode(sounding.statistics)
                self._requests.append((probes_end, time, request, statistics))

    def hear_quiet(self, grid: Complex) -> None:
        """Measure the noise, by a median over subcarriers that a spur cannot sway."""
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
        if not self.csi:
            self.noise_power = max(self.noise_power, received / MOST_SNR)
            if received > CLEAR_SNR * self.noise_power:
                self._probed_distortions.append((noise - self.noise_power) / received)
                self._distortion = median(self._probed_distortions)

    def hear_burst(self, segment: Segment, heard: Heard, gain: float) -> None:
        """Learn from a burst, whose known cells had a `gain`."""
        waveform, count = segment.waveform, self._modes + SPARE_MODES
        channels = fitter(waveform.fft_size).project(heard.channels, count) / gain
        errors = (heard.error_variances / gain**2).tolist()
        for sender, channel, error in zip(segment.cast.senders, channels, errors, strict=True):
            self._add(sender, Reading(heard.time * waveform.symbol_samples, channel, error))
        if energy(channels) > CLEAR_SNR * self.noise_power and math.isfinite(heard.distortion):
            self._distortion = heard.distortion

    def take_statistics(self) -> Statistics:
        dopplers, self._dopplers = self._dopplers, []
        return Statistics(
            self._distortion, median(dopplers) * SPAN_SAMPLES**2 if dopplers else None
        )

    def take_csi(self, now: int) -> tuple[bytes, ...]:
        """Answer the requests whose probes have been heard."""
        answers = []
        while self._requests and self._requests[0][0] <= now:
            answers.append(self._answer(*self._requests.popleft()[1:]))
        return tuple(answers)

    def _answer(self, time: int, request: CsiRequest, statistics: Statistics) -> bytes:
        """Predict each link, and quantise its change no more finely than its use needs."""
        doppler = math.sqrt(statistics.fading or 0) / SPAN_SAMPLES
        phase_error = min(statistics.phase_error or 0, 1e-3)
        distortion = max(self._distortion or 0, 0)
        changes, errors, powers = [], 0.0, 1e-30
        for sender in request.senders:
            history, (known,) = self._histories[sender], csi_table([self.csi[sender]])
            channel, error = np.zeros(MODES, np.complex64), 0.0
            if history.readings:
                channel, error = history.predict(time, doppler, phase_error)
            channel, error = channel / math.sqrt(self.noise_power), error / self.noise_power
            # What cannot be predicted will still arrive, and rates must count on its power.
            power = energy(channel) + error
            channel *= math.sqrt(power / (energy(channel) + 1e-30))
            allowed = max(FINE_ERROR * (1 + distortion * power), PREDICTION_SHARE * error)
            allowed = allowed if request.fine else max(allowed, COARSE_ERROR * power)
            allowed = min(allowed, 4 * COARSE_ERROR * power)  # a weak link still needs its shape
            changes.append(quantise(channel, known, allowed, self.feedback_bits))
            self.csi[sender] = bytes(known + changes[-1])
            errors += error + energy(coefficients_of(known + changes[-1]) - channel)
            powers += power
        return bytes([level_of(errors / powers)]) + pack(np.array(changes))

    def _add(self, sender: int, reading: Reading) -> None:
        is_valid = math.isfinite(reading.error + energy(reading.channel))
        if is_valid and reading.time >= self._valid_from:
            doppler = self._histories[sender].add(reading)
            self._dopplers += [] if doppler is None else [doppler**2]
