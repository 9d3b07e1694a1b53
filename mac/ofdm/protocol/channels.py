"""CSI, the channels as they were fed back, and the precoders that follow from it.

The coordinator passes CSI on to the nodes, so that all work out the same weights.
"""

from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from mac.ofdm.protocol.cast import Antennas, Cast, cast_of
from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy.arrays import Complex, Indices
from phy.errors import BadInput
from phy.ofdm.waveform import Waveform
from phy.plugins import Plugin
from phy.precoding import PRECODERS
from phy.precoding.feedback import MODES, coefficients_of, modes_at
from phy.precoding.limits import weights_from, within_limit

WITH_ANTENNAS = (
    "With several antennas, a precoder sees each as a sender or a listener of its own, and each "
    "layer as a stream. So there may be more listeners than streams."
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
        """Give [layer, port, subcarrier] weights. Lone ports ignore the channel."""
        if cast.precoded:
            try:
                weights = weights_from(self.plugin, channel, cast.roles)
            except BadInput as error:
                if channel.shape[:2] == (len(cast.listeners), len(cast.senders)):
                    raise
                raise BadInput(f"{error} {WITH_ANTENNAS}") from None
        else:
            weights = _even_weights(cast.roles.sends.tobytes(), cast.port_count, channel.shape[2])
        if cast.precoded and not self.plugin.built_in:
            weights = within_limit(weights)
        return within_limit(weights, cast.power_shares) if self.total_power else weights

    def known_gain(self, cast: Cast) -> float:
        """Give the amplitude of each sender's training and pilots."""
        return len(cast.senders) ** -0.5 if self.total_power else 1.0


_built_in = cache(PRECODERS.load)


@lru_cache(maxsize=256)
def _even_weights(sends: bytes, port_count: int, subcarriers: int) -> Complex:
    """Share each port's power equally among its layers."""
    table = np.frombuffer(sends, np.uint8).reshape(-1, port_count, 1)
    return (table / np.sqrt(table.sum(axis=0))).astype(np.complex64).repeat(subcarriers, axis=2)


def csi_table(links: Iterable[bytes]) -> Indices:
    """Give [path, I or Q] CSI, where a link has a path for each pair of its nodes' antennas.

    Nodes keep a link's as bytes, which are quick to compare.
    """
    return np.frombuffer(b"".join(links), np.int64).reshape(-1, 2 * MODES)


def no_csi(antennas: Antennas, sender: int, listener: int) -> bytes:
    """Give that of a link that has not been fed back."""
    return bytes(antennas[sender - 1] * antennas[listener - 1] * 2 * MODES * 8)


def channel_of(cast: Cast, links: Sequence[bytes], fft_size: int) -> Complex:
    """Turn each listener's CSI of each sender into [antenna, port, subcarrier]."""
    (rows, columns), paths = cast.links, responses(coefficients_of(csi_table(links)), fft_size)
    if len(paths) > len(links):
        paths[np.argsort(rows * (columns[-1] + 1) + columns, None, stable=True)] = paths.copy()
    return paths.reshape(len(rows), len(columns), -1)


@lru_cache(maxsize=512)  # nodes in one process work each out once
def burst_weights(
    precoder: Precoder,
    slot: tuple[SlotShape, Antennas, tuple[int, ...]],
    fft_size: int,
    links: tuple[bytes, ...],
) -> Complex:
    """Give a slot's weights over its `known_gain`, as listeners must apply them.

    `slot` is what `cast_of` takes. `links` is empty if the slot is not precoded.
    """
    cast = cast_of(*slot)
    channel = channel_of(cast, links, fft_size) if links else _modes(fft_size)[None]
    return precoder.weights(cast, channel) / precoder.known_gain(cast)
