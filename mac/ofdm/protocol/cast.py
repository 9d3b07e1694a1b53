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


@cache
def ports_of(antennas: Antennas) -> list[range]:
    """Number all antennas from 1, and give each [node]'s. With one each, a node is its port."""
    return [range(0), *starmap(range, pairwise(accumulate(antennas, initial=1)))]


class Cast(NamedTuple):
    """A slot's nodes in ascending order, and their roles by those positions."""

    senders: list[int]
    listeners: list[int]
    layer_counts: tuple[int, ...]  # [stream]
    roles: Roles  # for the precoder: [layer, port] and [layer, listener's antenna]
    hears: Bytes  # [layer, listener]. What is NULLED here, the listener may have to reject
    wanted: list[int]  # the layers that each listener wants, in turn
    links: tuple[Indices, Indices]  # picks [listener's antenna, port] out of a table of nodes
    paths: tuple[Indices, Indices]  # and out of a table of ports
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
    return tuple(
        min(sum(antennas[m - 1] for m in s.senders), *(antennas[k - 1] for k in s.wanted_by))
        for s in shape
    )


@lru_cache(maxsize=4096)
def cast_of(shape: SlotShape, antennas: Antennas, layer_counts: tuple[int, ...]) -> Cast:
    """Layer l aims at antenna l of its listener, and spares those before it.

    A listener rejects the layers that it neither wants nor knows, if it has antennas to spare for
    them all. Otherwise they are nulled, at those antennas that its own layers aim at.
    """
    ports = ports_of(antennas)
    senders = sorted({node for stream in shape for node in stream.senders})
    streams = list(zip(shape, layer_counts, strict=True))
    aimed = dict(sorted((k, count) for stream, count in streams for k in stream.wanted_by))
    unknown = dict(aimed)
    for stream, count in streams:
        for k in stream.nulled:
            unknown[k] = unknown.get(k, 0) + count
    sending = [(m, port) for m in senders for port in ports[m]]
    listening = [(k, at) for k in aimed for at in range(len(ports[k]))]
    shielded = [at < aimed[k] and unknown[k] > len(ports[k]) for k, at in listening]

    sends, hears, node_hears = [], [], []
    for (holders, wanted_by, nulled), count in streams:
        # A lone sender with a layer for each antenna needs no CSI.
        plain = ports[holders[0]] if len(holders) == 1 else range(0)
        spared = [
            NULLED * (x and k in nulled) for x, (k, _) in zip(shielded, listening, strict=True)
        ]
        for layer in range(count):
            if len(plain) == count:
                sends.append([port == plain[layer] for _, port in sending])
            else:
                sends.append([m in holders for m, _ in sending])
            own = [NULLED] * layer + [WANTS] + [KNOWS] * 3
            roles = zip(listening, spared, strict=True)
            hears.append([own[at] if k in wanted_by else role for (k, at), role in roles])
            node_hears.append([WANTS * (k in wanted_by) + NULLED * (k in nulled) for k in aimed])
    rows = np.array([(k, ports[k][at]) for k, at in listening])
    columns = np.array(sending).T.copy()
    return Cast(
        senders,
        list(aimed),
        layer_counts,
        Roles(np.array(sends, np.uint8), np.array(hears, np.uint8)),
        np.array(node_hears, np.uint8),
        [
            layer
            for at in range(len(aimed))
            for layer, row in enumerate(node_hears)
            if row[at] == WANTS
        ],
        (rows[:, :1].copy(), columns[0]),
        (rows[:, 1:], columns[1]),
        any(sum(row) > 1 for row in sends),
        any(len(stream.senders) > 1 for stream in shape),
        any(shielded),
    )
