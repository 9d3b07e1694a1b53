"""Nodes that trade made-up values through the real MAC, wherever their hosts are."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np

from hcmr_app.runtime.backend import Backend
from hcmr_app.runtime.nodes.network import Network
from mac.control import Command, Control
from mac.slots import Piece, Slot, SlotShape, Stream
from mac.station import Station
from phy.errors import RunFailed


class Hold(Command[None], frozen=True):
    values: list[int]
    size: int

    def run(self, station: Station) -> None:
        for value in self.values:
            station.store.hold(value, _made_up(value, self.size))


class CountIntact(Command[int], frozen=True):
    pieces: list[Piece]
    size: int

    def run(self, station: Station) -> int:
        intact = 0
        for piece in self.pieces:
            sent, arrived = _made_up(piece.value, self.size), station.store.arriving[piece.value]
            intact += sum(b - a for a, b in piece.spans if sent[a:b] == arrived[a:b])
        return intact


class Rig:
    def __init__(self, network: Network, node_count: int, backend: Backend) -> None:
        self.network, self.nodes = network, range(1, node_count + 1)
        self.link = backend.open_link(Control(network, self.nodes))
        self._value_ids = count()

    def ask(self, method: str, *arguments: Any) -> dict[int, Any]:
        """Call every node's radio."""
        return self._all(
            self.network.ask("call_radio", dict.fromkeys(self.nodes, (method, *arguments)))
        )

    def call[Reply](self, commands: dict[int, Command[Reply]]) -> dict[int, Reply]:
        return self._all(self.network.call(commands))

    def trade(self, shapes: Sequence[SlotShape], size: int = 2000) -> float:
        """Send a slot of each shape once, `size` bytes a stream. Give the share that is intact."""
        slots = [Slot(tuple(self._stream(*one, size) for one in shape)) for shape in shapes]
        streams = [stream for slot in slots for stream in slot.streams]
        # A value is held by all but its receiver and those at which it is nulled.
        held = {
            node: [p.value for s in streams for p in s.pieces if node not in (p.to, *s.nulled)]
            for node in self.nodes
        }
        self.call({node: Hold(values, size) for node, values in held.items()})
        delivered: list[Piece] = []
        self.link.prepare()
        self.link.send(slots, delivered.append)
        counts = self.call(
            {node: CountIntact([p for p in delivered if p.to == node], size) for node in self.nodes}
        )
        return sum(counts.values()) / (size * len(streams))

    def _stream(self, senders: Any, wanted_by: Any, nulled: Any, size: int) -> Stream:
        return Stream(senders, (Piece(next(self._value_ids), wanted_by[0], ((0, size),)),), nulled)

    def _all[Reply](self, replies: dict[int, Reply]) -> dict[int, Reply]:
        for node in self.nodes:
            if node not in replies:
                cause = self.network.last_words.get(node, "Check its host.")
                raise RunFailed(f"Node {node} went silent. {cause}")
        return replies


@lru_cache(maxsize=4)
def _made_up(value: int, size: int) -> bytes:
    return np.random.default_rng(value).bytes(size)
