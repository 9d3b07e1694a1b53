"""CSI feedback: what a node measures of its channels, and tells the coordinator."""

import math
from collections import defaultdict, deque
from collections.abc import Sequence
from statistics import median

import numpy as np

from mac.ofdm.protocol.cast import Antennas
from mac.ofdm.protocol.channels import csi_table, no_csi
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
from phy.arrays import Complex, Floats, Indices
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import MODES, coefficients_of, fitter, pack, quantise
from phy.precoding.prediction import History, Reading, energy, predict
from phy.receiver.heard import Heard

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

    def __init__(self, node: int, antennas: Antennas, feedback_bits: int) -> None:
        self.node, self.antennas, self.feedback_bits = node, antennas, feedback_bits
        self.noise_powers = np.full(antennas[node - 1], 1e-30)  # [antenna]
        self._csi: dict[int, bytes] = {}  # as fed back, by sender
        self._histories: dict[int, History] = defaultdict(History)
        self._requests: deque[tuple[int, int, CsiRequest, Statistics]] = deque()
        self._valid_from = 0  # the time before which readings are not to be trusted
        self._modes = 1  # that any link has needed
        self._distortion: float | None = None
        self._probed_distortions: list[float] = []  # until a burst has been heard
        self._dopplers: list[float] = []  # mean squares, since the last report

    def csi(self, sender: int) -> bytes:
        return self._csi.get(sender) or no_csi(self.antennas, sender, self.node)

    def expect(self, start: int, sounding: Sounding, probes_end: int) -> None:
        """Note what a round that has just been queued asks of this node."""
        if sounding.forget:
            self._histories.clear()
            self._dopplers.clear()
            self._valid_from = start
        for request in sounding.requests:
            if request.listener == self.node:
                time = start + request.ahead_steps * AHEAD_STEP_SAMPLES
                statistics = Statistics.decode(sounding.statistics)
                self._requests.append((probes_end, time, request, statistics))

    def hear_quiet(self, grid: Complex) -> None:
        """Measure the noise in [antenna, symbol, subcarrier], by a median that no spur sways."""
        powers = np.median(np.square(np.abs(grid)).mean(axis=1), axis=1).astype(float)
        self.noise_powers = np.maximum(powers / (1 - 1 / (3 * grid.shape[1])), 1e-30)

    def hear_probe(self, probe: Probe, waveform: Waveform, time: float, symbol: Complex) -> None:
        """Learn from a probe's [antenna, subcarrier]."""
        counts = [self.antennas[sender - 1] for sender in probe.senders]
        step, first, received, noise = sum(counts), 0, 0.0, 0.0
        readings = symbol * waveform.training.conj() / np.float32(math.sqrt(step))
        for sender, count in zip(probe.senders, counts, strict=True):
            fits = [
                fitter(waveform.fft_size, port, step).fit(antenna[port::step])
                for antenna in readings
                for port in range(first, first + count)
            ]
            paths, errors, lefts = zip(*fits, strict=True)
            self._add(sender, Reading(time, channel := np.array(paths), sum(errors)))
            self._modes = max(self._modes, int(np.count_nonzero(channel, axis=1).max()))
            received, noise, first = received + energy(channel), noise + sum(lefts), first + count
        if not self._csi:
            self.noise_powers = np.maximum(self.noise_powers, received / len(symbol) / MOST_SNR)
            if received > CLEAR_SNR * (quiet := float(self.noise_powers.sum())):
                self._probed_distortions.append((noise - quiet) / received)
                self._distortion = median(self._probed_distortions)

    def hear_burst(self, segment: Segment, heard: Sequence[Heard], gain: float) -> None:
        """Learn from what each antenna heard of a burst, whose known cells had a `gain`."""
        waveform, count = segment.waveform, self._modes + SPARE_MODES
        channels = np.array([one.channels for one in heard])
        channels = fitter(waveform.fft_size).project(channels, count) / gain
        errors = (np.sum([one.error_variances for one in heard], axis=0) / gain**2).tolist()
        time = heard[0].time * waveform.symbol_samples
        for sender in segment.cast.senders:
            ports = segment.cast.ports(sender)
            self._add(
                sender, Reading(time, channels[:, ports].reshape(-1, MODES), sum(errors[ports]))
            )
        distortion = sum(one.distortion for one in heard) / len(heard)
        if energy(channels) > CLEAR_SNR * self.noise_powers.sum() and math.isfinite(distortion):
            self._distortion = distortion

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
        """Give the level of the CSI's error, and then its changes. Like links go together."""
        alike, changes, errors, powers = defaultdict(list), dict[int, Indices](), 0.0, 1e-30
        for sender in request.senders:
            alike[self.antennas[sender - 1], len(self._histories[sender].readings)].append(sender)
        for senders in alike.values():
            found, error, power = self._renew(senders, time, request.fine, statistics)
            changes.update(zip(senders, found, strict=True))
            errors, powers = errors + error, powers + power
        in_order = np.concatenate([changes[sender] for sender in request.senders])
        return bytes([level_of(errors / powers)]) + pack(in_order)

    def _renew(
        self, senders: list[int], time: int, fine: bool, statistics: Statistics
    ) -> tuple[Indices, float, float]:
        """Predict links, and quantise their changes no more finely than their use needs.

        Gives those [link, path, I or Q], and in all the power of the CSI's error and the links'.
        """
        histories = [self._histories[sender] for sender in senders]
        known = csi_table(map(self.csi, senders)).reshape(len(senders), -1, 2 * MODES)
        channels = np.zeros((*known.shape[:2], MODES), np.complex64)
        errors: Floats = np.zeros(len(senders))
        if histories[0].readings:
            doppler = math.sqrt(statistics.fading or 0) / SPAN_SAMPLES
            channels, errors = predict(
                histories, time, doppler, min(statistics.phase_error or 0, 1e-3)
            )
        channels /= np.sqrt(self.noise_powers).repeat(self.antennas[senders[0] - 1])[:, None]
        errors = errors / self.noise_powers.mean()
        # What cannot be predicted will still arrive, and rates must count on its power.
        predicted = np.vecdot(channels, channels).real.sum(axis=1)
        powers = predicted + errors
        channels *= np.sqrt(powers / (predicted + 1e-30))[:, None, None]
        floors = len(self.noise_powers) + max(self._distortion or 0, 0) * powers
        allowed = np.maximum(FINE_ERROR * floors, PREDICTION_SHARE * errors)
        # A weak link still needs its shape.
        allowed = allowed.clip(0 if fine else COARSE_ERROR * powers, 4 * COARSE_ERROR * powers)
        changes = quantise(channels, known, allowed, self.feedback_bits)
        self._csi.update(zip(senders, map(bytes, known := known + changes), strict=True))
        return changes, errors.sum() + energy(coefficients_of(known) - channels), powers.sum()

    def _add(self, sender: int, reading: Reading) -> None:
        is_valid = math.isfinite(reading.error + energy(reading.channel))
        if is_valid and reading.time >= self._valid_from:
            doppler = self._histories[sender].add(reading)
            self._dopplers += [] if doppler is None else [doppler**2]
