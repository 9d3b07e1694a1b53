"""Fed-back channels and the precoders that follow from them.

The coordinator and every node keep a table, fill it from the same messages, and so agree.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy.arrays import Complex
from phy.ofdm.waveform import Waveform
from phy.precoding import PRECODERS
from phy.precoding.feedback import dequantise
from phy.precoding.limits import weights_from, within_limit
from phy.precoding.precoders import NULLED, WANTS, Roles


class Cast(NamedTuple):
    """A slot's nodes in ascending order, and their roles by those positions."""

    senders: list[int]
    listeners: list[int]
    roles: Roles
    precoded: bool  # some stream has several senders
    has_nulls: bool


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
    )


class ChannelTable:
    def __init__(self, waveform: Waveform, settings: LinkSettings) -> None:
        self.waveform, self.feedback_bits = waveform, settings.feedback_bits
        self._precoder = PRECODERS.load(settings.precoder)
        self.responses: dict[tuple[int, int], Complex] = {}  # [carrier], by (sender, listener)
        self.weights = lru_cache(maxsize=64)(self._weights)

    def learn(self, sender: int, listener: int, message: bytes) -> None:
        response = dequantise(self.waveform, message, self.feedback_bits)
        self.responses[sender, listener] = response
        self.weights.cache_clear()

    def covers(self, cast: Cast) -> bool:
        return all((m, k) in self.responses for m in cast.senders for k in cast.listeners)

    def matrix(self, cast: Cast) -> Complex:
        """Give the [listener, sender, carrier] channel."""
        return np.array(
            [
                [self.responses[sender, listener] for sender in cast.senders]
                for listener in cast.listeners
            ]
        )

    def _weights(self, shape: SlotShape) -> Complex:
        """Give [stream, sender, carrier] weights. Lone senders need no feedback."""
        cast = cast_of(shape)
        if cast.precoded:
            return within_limit(weights_from(self._precoder, self.matrix(cast), cast.roles))
        shares = cast.roles.sends / np.sqrt(cast.roles.sends.sum(axis=0))
        return np.repeat(
            shares[:, :, None].astype(np.complex64), len(self.waveform.carriers), axis=2
        )
