"""Stations on a set of radios, which trade made-up values through the real MAC."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from itertools import count

import numpy as np

from mac.control import Command, Control
from mac.ofdm.link import OfdmLink
from mac.ofdm.node.port import RadioPort
from mac.settings import LinkSettings
from mac.slots import Piece, Slot, SlotShape, Stream
from mac.station import Station
from mac.store import Store
from phy.radio.interface import Radio


class Rig:
    """It is also the stations' control network."""

    def __init__(self, radios: Mapping[int, Radio], settings: LinkSettings, pool: Executor) -> None:
        self._pool = pool
        self._stations = {
            node: Station(Store(node), RadioPort(node, radio, settings))
            for node, radio in radios.items()
        }
        self._value_ids = count()
        self._generator = np.random.default_rng(0)
        self.link = OfdmLink(Control(self, radios), settings)

    def call[Reply](self, commands: Mapping[int, Command[Reply]]) -> dict[int, Reply]:
        replies = self._pool.map(self.run, commands, commands.values())
        return dict(zip(commands, replies, strict=True))

    def run[Reply](self, node: int, command: Command[Reply]) -> Reply:
        return command.run(self._stations[node])

    def trade(self, shapes: Sequence[SlotShape], size: int = 2000) -> float:
        """Send a slot of each shape once, `size` bytes a stream. Give the share that is intact."""
        slots = [self._fill(shape, size) for shape in shapes]
        delivered: list[Piece] = []
        self.link.prepare()
        self.link.send(slots, delivered.append)
        pieces = [piece for slot in slots for stream in slot.streams for piece in stream.pieces]
        return sum(map(self._count_intact, delivered)) / sum(piece.size for piece in pieces)

    def _fill(self, shape: SlotShape, size: int) -> Slot:
        """Give each stream a value, held by all but its receiver and those it is nulled at."""
        streams = []
        for senders, (to,), nulled in shape:
            value, data = next(self._value_ids), self._generator.bytes(size)
            for node in self._stations.keys() - {to, *nulled}:
                self._stations[node].store.hold(value, data)
            self._stations[to].store.expect(value, size)
            streams.append(Stream(senders, (Piece(value, to, ((0, size),)),), nulled))
        return Slot(tuple(streams))

    def _count_intact(self, piece: Piece) -> int:
        stores = [station.store for station in self._stations.values()]
        sent = next(store.held[piece.value] for store in stores if piece.value in store.held)
        arrived = self._stations[piece.to].store.arriving[piece.value]
        return sum(b - a for a, b in piece.spans if np.array_equal(sent[a:b], arrived[a:b]))
