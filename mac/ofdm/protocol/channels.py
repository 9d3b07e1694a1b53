"""CSI, the channels as they were fed back, and the precoders that follow from it.

The coordinator passes CSI on to the nodes, so that all work out the same weights.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy.arrays import Complex, Indices
from phy.ofdm.waveform import Waveform
from phy.plugins import Plugin
from phy.precoding import PRECODERS
from phy.precoding.feedback import MODES, coefficients_of, modes_at
from phy.precoding.limits import weights_from, within_limit
from phy.precoding.precoders import NULLED, WANTS, Roles

NO_CSI = bytes(np.zeros(2 * MODES, np.int64))  # of a link that has not been fed back


class Cast(NamedTuple):
    """A slot's nodes in ascending order, and their roles by those positions."""

    senders: list[int]
    listeners: list[int]
    roles: Roles
    precoded: bool  # some stream has several senders
    has_nulls: bool
    links: tuple[Indices, Indices]  # picks its [listener, sender] out of a table of all nodes
    wanted: list[list[int]]  # [stream], the positions of the listeners that want it


@lru_cache(maxsize=4096)
def cast_of(shape: SlotShape) -> Cast:
    senders = sorted({node for stream in shape for node in stream.senders})
    listeners = sorted(node for stream in shape for node in stream.wanted_by)
    sends = [[node in stream.senders for node in senders] for stream in shape]
    hears = [
        [
            WANTS * (node in stream.wanted_by) + NULLED * (node in stream.nulled)
            for node in listeners
        ]
        for stream in shape
    ]
    return Cast(
        senders,
        listeners,
        Roles(np.array(sends, np.uint8), np.array(hears, np.uint8)),
        any(len(stream.senders) > 1 for stream in shape),
        any(stream.nulled for stream in shape),
        (np.array(listeners)[:, None], np.array(senders)),
        [[listeners.index(node) for node in stream.wanted_by] for stream in shape],
    )


@cache
def _modes(fft_size: int) -> Complex:
    return modes_at(Waveform(fft_size).carriers / fft_size)


def responses(coefficients: Complex, fft_size: int) -> Complex:
    """Turn [..., mode] channels into [..., subcarrier]."""
    flat = coefficients.reshape(-1, MODES)
    count = MODES - int(np.logical_or.reduce(flat)[::-1].argmax())
    return (flat[:, :count] @ _modes(fft_size)[:count]).reshape(*coefficients.shape[:-1], -1)


class Precoder(NamedTuple):
    """The precoder of the settings, held to their power limit."""

    plugin: Plugin
    total_power: bool

    @classmethod
    def of(cls, settings: LinkSettings) -> Precoder:
        load = _built_in if settings.precoder in tuple(PRECODERS.built_in) else PRECODERS.load
        return cls(load(settings.precoder), settings.power == "total")

    def weights(self, cast: Cast, channel: Complex) -> Complex:
        """Give [stream, sender, subcarrier] weights. Lone senders ignore the channel."""
        if cast.precoded:
            weights = weights_from(self.plugin, channel, cast.roles)
        else:
            shares = cast.roles.sends / np.sqrt(cast.roles.sends.sum(axis=0))
            weights = shares[:, :, None].astype(np.complex64).repeat(channel.shape[2], axis=2)
        if self.total_power or (cast.precoded and not self.plugin.built_in):
            return within_limit(weights, self.total_power)
        return weights

    def known_gain(self, cast: Cast) -> float:
        """Give the amplitude of each sender's training and pilots."""
        return len(cast.senders) ** -0.5 if self.total_power else 1.0


_built_in = cache(PRECODERS.load)


def csi_table(links: Sequence[bytes]) -> Indices:
    """Give [link, I or Q] CSI. Nodes keep it as bytes, which are quick to compare."""
    return np.frombuffer(b"".join(links), np.int64).reshape(len(links), 2 * MODES)


@lru_cache(maxsize=512)  # nodes in one process work each out once
def burst_weights(
    precoder: Precoder, shape: SlotShape, fft_size: int, links: tuple[bytes, ...]
) -> Complex:
    """Give a slot's weights over its `known_gain`, as listeners must apply them.

    `links` is each listener's CSI of each sender, or nothing if the slot is not precoded.
    """
    cast, channel = cast_of(shape), _modes(fft_size)[None]
    if links:
        table = csi_table(links).reshape(len(cast.listeners), len(cast.senders), -1)
        channel = responses(coefficients_of(table), fft_size)
    return precoder.weights(cast, channel) / precoder.known_gain(cast)
