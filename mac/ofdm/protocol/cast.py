"""Who does what in a slot, antenna by antenna.

Each of a sender's antennas is a **port**, which has its own training and an equal share of the
node's power. A stream goes out as one or more **layers**, each with its own weights and MCS.
"""

from functools import cache, lru_cache
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from mac.slots import SlotShape
from phy.arrays import Bytes, Floats, Indices
from phy.precoding.precoders import KNOWS, NULLED, WANTS, Roles

type Antennas = tuple[int, ...]  # [node - 1]
type Table = tuple[tuple[int, ...], ...]


@cache
def ports_of(antennas: Antennas) -> list[range]:
    """Number all antennas from 1, and give each [node]'s. With one each, a node is its port."""
    return [range(0), *starmap(range, pairwise(accumulate(antennas, initial=1)))]


class Cast(NamedTuple):
    """A slot's nodes in ascending order, and their roles by those positions."""

    senders: list[int]
    listeners: list[int]
    layer_counts: tuple[int, ...]  # [stream]
    links: tuple[Indices, Indices]  # picks [listener's antenna, port] out of a table of nodes
    paths: tuple[Indices, Indices]  # and out of a table of ports
    roles: Roles  # for the precoder: [layer, port] and [layer, listener's antenna]
    hears: Bytes  # [layer, listener]. What is NULLED here, the listener may have to reject
    precoded: bool  # some layer has several ports
    joint: bool  # some stream has several senders
    has_nulls: bool

    @property
    def port_count(self) -> int:
        return self.roles.sends.shape[1]

    @property
    def power_shares(self) -> Floats:
        """Each [port]'s share of its node's power."""
        return 1 / np.bincount(self.links[1])[self.links[1]]

    def ports(self, sender: int) -> slice:
        """Give the positions of a sender's ports."""
        owners = self.links[1].tolist()
        return slice(first := owners.index(sender), first + owners.count(sender))


def most_layers(shape: SlotShape, antennas: Antennas) -> tuple[int, ...]:
    """Give each stream as many layers as its senders have antennas, and each of its listeners."""
    if max(antennas) == 1:
        return (1,) * len(shape)
    return tuple(
        min(sum(antennas[m - 1] for m in s.senders), *(antennas[k - 1] for k in s.wanted_by))
        for s in shape
    )


@lru_cache(maxsize=4096)
def cast_of(shape: SlotShape, antennas: Antennas, layer_counts: tuple[int, ...]) -> Cast:
    senders = sorted({node for stream in shape for node in stream.senders})
    listeners = sorted([node for stream in shape for node in stream.wanted_by])
    # Slots that differ only in their nodes' numbers share their roles.
    sends = tuple([tuple([m in stream.senders for m in senders]) for stream in shape])
    hears = tuple(
        [
            tuple([WANTS if k in wanted_by else NULLED * (k in nulled) for k in listeners])
            for _, wanted_by, nulled in shape
        ]
    )
    sizes = (tuple([antennas[node - 1] for node in nodes]) for nodes in (senders, listeners))
    ports = ports_of(antennas)
    rows, columns = (
        np.array([[n for n in nodes for _ in ports[n]], [p for n in nodes for p in ports[n]]])
        for nodes in (listeners, senders)
    )
    links, paths = (rows[0, :, None], columns[0]), (rows[1, :, None], columns[1])
    roles = _roles(sends, hears, *sizes, layer_counts)
    return Cast(senders, listeners, layer_counts, links, paths, *roles)


@lru_cache(maxsize=4096)
def _roles(
    holds: Table,
    hears: Table,
    senders: Antennas,
    listeners: Antennas,
    layer_counts: tuple[int, ...],
) -> tuple[Roles, Bytes, bool, bool, bool]:
    """Widen [stream, sender] and [stream, listener] tables to layers and antennas.

    Layer l aims at antenna l of its listener, and spares those before it. It is nulled at those
    antennas that other listeners' layers aim at. But unless several senders have the ports for
    that, a listener with antennas to spare for all that it does not know rejects it instead.
    """
    streams = np.repeat(np.arange(len(holds)), layer_counts)  # [layer]
    layers, ports, antennas = map(_places, (layer_counts, senders, listeners))
    owners = np.repeat(np.arange(len(listeners)), listeners)  # [antenna]
    sends, is_lone = np.repeat(holds, senders, axis=1), np.sum(holds, axis=1) == 1
    spare_ports, by_node = sends.sum(axis=1) - layer_counts, np.array(hears, np.uint8)[streams]

    is_aimed_at = antennas < np.count_nonzero(by_node == WANTS, axis=0)[owners]
    nulls = (by_node[:, owners] == NULLED) & is_aimed_at  # [layer, antenna]
    can_null = ~is_lone[streams] & (nulls.sum(axis=1) <= spare_ports[streams])
    can_reject = np.count_nonzero(by_node != KNOWS, axis=0) <= listeners
    nulls &= can_null[:, None] | ~can_reject[owners]
    own = np.select([antennas < layers[:, None], antennas == layers[:, None]], [NULLED, WANTS])
    aims = np.where(by_node[:, owners] == WANTS, own, NULLED * nulls)

    # A lone sender with a layer for each antenna needs no CSI.
    is_plain = is_lone & (spare_ports == 0)
    sends = sends[streams] & (~is_plain[streams, None] | (ports == layers[:, None]))
    roles = Roles(*(np.ascontiguousarray(table, np.uint8) for table in (sends, aims)))
    return roles, by_node, bool(sends.sum(axis=1).max() > 1), not is_lone.all(), bool(nulls.any())


def _places(counts: tuple[int, ...]) -> Indices:
    return np.array([place for count in counts for place in range(count)])
