"""Frames over one simulated link, each in a room of its own."""

import math
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from phy.arrays import Complex
from phy.coding.blocks import encode
from phy.coding.mcs import Mcs
from phy.modem.air import propagate
from phy.modem.frames import BODY_SEED, checksum, modulate
from phy.modem.receiver import Receiver
from phy.modem.slot import SlotModem
from phy.ofdm.waveform import Waveform
from phy.precoding import WANTS, Roles
from phy.radio.channel.channel_file import load_channel_file
from phy.radio.interface import Capture
from phy.radio.scenario import described_node_count, draw_scenario
from phy.radio.settings import ChannelSettings, is_channel_file
from phy.sync.burst import SyncBurst

_MARGIN_SAMPLES = 200


class Trial(NamedTuple):
    """One frame's fate."""

    lost: bool
    sent: Complex  # [QAM symbol] of the body
    equalised: Complex | None  # the same as received, if the receiver got that far


class _Link:
    """From node 1 to node 2, or from a channel file any link that has a gain, at any time."""

    def __init__(self, channel: ChannelSettings, seed: int) -> None:
        nodes, self._random = described_node_count(channel) or 2, np.random.default_rng(seed)
        self.room = draw_scenario(channel, nodes, seed).without_long_flights()
        self.sender, self.listener, self._series_samples = 1, 2, 0.0
        if is_channel_file(channel.measured_channel):
            file = load_channel_file(channel.measured_channel)
            links = np.argwhere(file.gains.any(axis=0).reshape(nodes, nodes, -1).any(axis=2))
            self.sender, self.listener = (links[self._random.choice(len(links))] + 1).tolist()
            self._series_samples = (len(file.gains) - 1) * file.interval_s * channel.sample_rate_hz
        self.antennas = [len(self.room.ports[node]) for node in (self.sender, self.listener)]

    def carry(self, samples: Complex) -> Complex:
        # Both clocks are read at one instant, and then drift apart by at most this.
        span = self.room.info.lead_samples + samples.shape[-1]
        margin = _MARGIN_SAMPLES + math.ceil(2e-6 * self.room.settings.clock_error_ppm * span)
        time = self._random.random() * max(self._series_samples - span - 4 * margin, 0)
        return propagate(self.room, {self.sender: samples}, [self.listener], margin, time)[0]


def trials(
    mcs: Mcs, channel: ChannelSettings, size: int, seed: int, waveform: Waveform, estimator: Any
) -> Iterator[Trial]:
    random = np.random.default_rng(seed)
    while True:
        payload, link = random.bytes(size), _Link(channel, int(random.integers(2**62)))
        send = _send_frame if link.antennas == [1, 1] else _send_layers
        yield send(link, payload, mcs, waveform, estimator)


def _send_frame(link: _Link, payload: bytes, mcs: Mcs, waveform: Waveform, estimator: Any) -> Trial:
    receiver = Receiver(waveform, estimator=estimator)
    found = receiver.receptions(link.carry(modulate(payload, mcs, waveform)))
    found += receiver.receptions(None)
    lost = [each.frame.payload for each in found if each.frame] != [payload]
    equalised = next((each.symbols for each in found if each.layout), None)
    return Trial(lost, encode(payload + checksum(payload), mcs, BODY_SEED), equalised)


def _send_layers(
    link: _Link, payload: bytes, mcs: Mcs, waveform: Waveform, estimator: Any
) -> Trial:
    """As in a shuffle: the synchronisation burst, and then a slot with a layer on each antenna."""
    layers, body = min(link.antennas), payload + checksum(payload)
    sizes = [(len(body) + layer) // layers for layer in range(layers)]
    parts = [body[end - size : end] for size, end in zip(sizes, accumulate(sizes), strict=True)]
    every, weights = np.ones((layers, 1), np.uint8), np.eye(layers)[:, :, None]
    roles = Roles(sends=every, hears=np.full_like(every, WANTS))
    modem = SlotModem(roles, weights, sizes, mcs.name, waveform, estimator, antennas=layers)
    sync, slot = SyncBurst(waveform, link.room.info), np.atleast_2d(modem.modulate(0, parts))
    start = len(opening := sync.samples())
    samples = np.zeros((link.antennas[0], start + slot.shape[1]), np.complex64)
    samples[0, :start], samples[:layers, start:] = opening, slot
    heard = link.carry(samples if len(samples) > 1 else samples[0])

    sent = np.concatenate([encode(part, mcs, layer) for layer, part in enumerate(parts)])
    if not (clock := sync.acquire(Capture(0, heard))):
        return Trial(True, sent, None)
    noise_power = clock.noise_power * waveform.fft_size / len(waveform.carriers)
    got = modem.demodulate(0, heard, noise_power, alignment=clock.alignment(start))
    return Trial(got.payload != body, sent, got.after)
