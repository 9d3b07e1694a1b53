"""A node's sending side: probes, bursts and beacons become timed samples."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mac.ofdm.protocol.cast import Antennas
from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.layout import BEACON_WAVEFORM, Part
from mac.ofdm.protocol.messages import Link, Probe
from mac.settings import LinkSettings
from mac.store import Store
from phy.arrays import Complex
from phy.ofdm.symbols import synthesize
from phy.ofdm.training import repeated_training
from phy.ofdm.transmit import sender_grid
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Radio
from phy.sync.clock import BEACON_SYMBOLS, Clock


class Transmitter:
    """A send gives False if it was too late."""

    def __init__(self, node: int, antennas: Antennas, radio: Radio, settings: LinkSettings) -> None:
        self.node, self.radio, self.precoder = node, radio, Precoder.of(settings)
        self.antennas, self._own = antennas, antennas[node - 1]
        self._bias_rad = 0.0
        self._held: tuple[int, float] | None = None  # a probe's time, and its phase

    def grid(self, part: Part, csi: Mapping[Link, bytes], store: Store) -> Complex | None:
        """Give this node's [port, symbol, subcarrier] share of a part; None if it only listens."""
        what, waveform, _ = part
        senders = what.senders if isinstance(what, Probe) else what.cast.senders
        if self.node not in senders:
            return None
        if isinstance(what, Probe):
            owners = [node for node in senders for _ in range(self.antennas[node - 1])]
            turns = np.arange(len(waveform.carriers)) % len(owners) - owners.index(self.node)
            cells = waveform.training * math.sqrt(len(owners) / self._own)
            return cells * (turns == np.arange(self._own)[:, None, None])
        cast, ports = what.cast, what.cast.ports(self.node)
        layers = cast.roles.sends[:, ports].any(axis=1).nonzero()[0].tolist()
        weights = what.weights(self.precoder, csi)[layers, ports]
        grid = sender_grid(
            waveform, ports.start, cast.port_count, what.cells(store, layers), weights
        )
        gain = self.precoder.known_gain(cast) / math.sqrt(self._own)
        return grid if gain == 1 else grid * gain

    def send(self, clock: Clock, round_start: int, part: Part, grid: Complex) -> bool:
        first = part.runs[0].symbol_count
        halves = zip(part.runs, (grid[:, :first], grid[:, first:]), strict=False)
        sent = [
            self._send(clock, round_start + at, part.waveform, half) for (at, _), half in halves
        ]
        return all(sent)

    def send_beacon(self, clock: Clock, time: int) -> bool:
        grid = repeated_training(BEACON_WAVEFORM, BEACON_SYMBOLS)
        return self._send(clock, time, BEACON_WAVEFORM, grid[None])

    def send_samples(self, start: int, samples: Complex) -> bool:
        """Send [antenna, sample]. The lead's own signals use only its first antenna."""
        if self._own == 1:
            return self.radio.send(start, samples[0])
        if silent := self._own - len(samples):
            samples = np.pad(samples, ((0, silent), (0, 0)))
        return self.radio.send(start, samples)

    def hold_phase(self, clock: Clock, time: int) -> None:
        """Listeners will take this probe's phase error for part of the channel, so it must stay."""
        self._held = time, clock.alignment(time).phase_rad + self._bias_rad

    def correct_phase(self, clock: Clock, beacon_time: int) -> None:
        """The first beacon after a held probe shows what that error was."""
        if self._held and beacon_time > self._held[0]:
            self._bias_rad = self._held[1] - clock.alignment(self._held[0]).phase_rad
            self._held = None

    def _send(self, clock: Clock, time: int, waveform: Waveform, grid: Complex) -> bool:
        at = clock.alignment(time)
        at = replace(at, phase_rad=at.phase_rad + self._bias_rad)
        return self.send_samples(*synthesize(waveform, grid, at))
