"""A node's sending side: probes, bursts and beacons become timed samples."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from mac.ofdm.node.batch import batches
from mac.ofdm.protocol.cast import Antennas
from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.layout import BEACON_WAVEFORM, Part, RoundLayout, joined_runs
from mac.ofdm.protocol.messages import Link
from mac.settings import LinkSettings
from mac.store import Store
from phy.arrays import Complex
from phy.ofdm.pattern import SENDERS
from phy.ofdm.symbols import Alignment, synthesize
from phy.ofdm.training import repeated_training
from phy.ofdm.transmit import sender_grids
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Radio
from phy.sync.clock import BEACON_SYMBOLS, Clock


class Send(NamedTuple):
    start: int  # after the round's
    waveform: Waveform
    grid: Complex  # [antenna, symbol, subcarrier]


class Transmitter:
    """A send gives False if it was too late."""

    def __init__(self, node: int, antennas: Antennas, radio: Radio, settings: LinkSettings) -> None:
        self.node, self.radio, self.precoder = node, radio, Precoder.of(settings)
        self.antennas, self._own = antennas, antennas[node - 1]
        self._bias_rad = 0.0
        self._held: tuple[int, float] | None = None  # a probe's time, and its phase

    def probes(self, layout: RoundLayout) -> list[Send]:
        own = [part for part in layout.probes if self.node in part.what.senders]
        return [Send(part.start, part.waveform, self._probe_grid(part)) for part in own]

    def bursts(self, layout: RoundLayout, csi: Mapping[Link, bytes], store: Store) -> list[Send]:
        """Encode and precode this node's share of a round. Bursts that touch go as one."""
        if not (parts := layout.sent_by.get(self.node)):
            return []
        grids, waveform = [], parts[0].waveform
        for batch in batches(parts, self.precoder, csi):
            ports = batch.sizes[:, SENDERS, None]
            own = np.flatnonzero(batch.nodes == self.node).reshape(-1, self._own)
            own = own - (ports.cumsum(axis=0) - ports)  # [burst, antenna], among the burst's ports
            sends = [
                self.node in one.shape[layer.stream].senders
                for one in batch.segments
                for layer in one.layers
            ]
            layers = batch.flat_weights, np.array(sends), batch.payload(store, sends).cells()
            grids.append(sender_grids(waveform, batch.sizes, own, *layers))
            if (gain := batch.known_gain / math.sqrt(self._own)) != 1:
                grids[-1] *= gain
        grid, found, row = np.concatenate(grids, axis=1) if grids[1:] else grids[0], [], 0
        for start, count in joined_runs(parts):
            found.append(Send(start, waveform, grid[:, row : row + count]))
            row += count
        return found

    def send(self, clock: Clock, round_start: int, sends: list[Send]) -> bool:
        sent = [self._send(clock, round_start + at, waveform, grid) for at, waveform, grid in sends]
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

    def alignment(self, clock: Clock, time: int) -> Alignment:
        at = clock.alignment(time)
        return Alignment(at.start, at.stretch, at.phase_rad + self._bias_rad, at.rad_per_sample)

    def hold_phase(self, clock: Clock, time: int) -> None:
        """Listeners will take this probe's phase error for part of the channel, so it must stay."""
        self._held = time, self.alignment(clock, time).phase_rad

    def correct_phase(self, clock: Clock, beacon_time: int) -> None:
        """The first beacon after a held probe shows what that error was."""
        if self._held and beacon_time > self._held[0]:
            self._bias_rad = self._held[1] - clock.alignment(self._held[0]).phase_rad
            self._held = None

    def _probe_grid(self, part: Part) -> Complex:
        owners = [node for node in part.what.senders for _ in range(self.antennas[node - 1])]
        turns = np.arange(len(part.waveform.carriers)) % len(owners) - owners.index(self.node)
        cells = part.waveform.training * math.sqrt(len(owners) / self._own)
        return cells * (turns == np.arange(self._own)[:, None, None])

    def _send(self, clock: Clock, time: int, waveform: Waveform, grid: Complex) -> bool:
        return self.send_samples(*synthesize(waveform, grid, self.alignment(clock, time)))
