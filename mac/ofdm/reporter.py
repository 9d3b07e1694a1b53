"""What a node tells the coordinator of its channels."""

import math

import numpy as np

from mac.ofdm.listener import Hearing
from mac.ofdm.messages import NOT_MEASURED, STEPS_PER_DB, STEPS_PER_DEGREE, Acknowledgement
from phy.arrays import Complex
from phy.ofdm.training import average_training
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import quantise
from phy.receiver.compare import decibels, mean_power, turned_distance
from phy.receiver.smoothing import smooth


class Reporter:
    def __init__(self, waveform: Waveform) -> None:
        self.waveform = waveform
        self.sounded: dict[int, Complex] = {}
        self.noise_power = 1.0
        self._soundings: dict[int, tuple[Complex, float, int]] = {}

    def hear_sounding(self, sender: int, grid: Complex) -> None:
        self._soundings[sender] = (*average_training(self.waveform, grid), len(grid))

    def feedback(self, bits: int) -> dict[int, bytes]:
        """Finish a sounding; quantise each sender's channel, over the noise amplitude."""
        soundings, self._soundings = self._soundings, {}
        if soundings:
            self.noise_power = float(np.mean([noise for _, noise, _ in soundings.values()]))
        self.sounded = {
            sender: smooth(self.waveform, raw, self.noise_power / symbol_count)[0]
            for sender, (raw, _, symbol_count) in soundings.items()
        }
        return {
            sender: quantise(self.waveform, channel / math.sqrt(self.noise_power), bits)
            for sender, channel in self.sounded.items()
        }

    def acknowledge(self, nodes: list[int], hearing: Hearing) -> Acknowledgement:
        heard = zip(nodes, hearing.senders.channels, strict=True)
        pairs = [(self.sounded[node], now) for node, now in heard if node in self.sounded]
        turns = np.array([np.vdot(*two) for two in pairs if mean_power(two[1]) > self.noise_power])
        errors = np.angle(turns[1:] * turns[:-1].conj(), deg=True) * STEPS_PER_DEGREE
        error = round(math.sqrt(mean_power(errors))) if errors.size else NOT_MEASURED
        change = sum(turned_distance(*two) for two in pairs) / len(nodes) / self.noise_power
        drift_db = round(max(decibels(change - 0.2), -30))
        return Acknowledgement(round(hearing.sinr_db * STEPS_PER_DB), drift_db, error, hearing.lost)
