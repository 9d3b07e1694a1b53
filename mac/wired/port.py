"""A node's end of the wired link, and the commands that drive it."""

from collections.abc import Sequence
from functools import reduce
from operator import xor
from typing import NamedTuple, Protocol, cast

import numpy as np

from mac.control import Command
from mac.slots import Slot, Stream
from mac.station import Station
from mac.store import Store
from mac.wired.field import INVERSE, PRODUCT, gain, multiple
from mac.wired.network import Draw, Reception, Signal


class Wires(Protocol):
    """A WiredNetwork, or a proxy for one in another process."""

    def transmit(self, node: int, batch: int, signals: Sequence[Signal]) -> None: ...

    def receive(self, node: int, slots: Sequence[int]) -> list[Reception]: ...


class CodedSlot(NamedTuple):
    slot: Slot
    draw: Draw
    weights: tuple[bytes, ...]  # [stream][sender]


class WiredPort:
    def __init__(self, node: int, network: Wires) -> None:
        self.node = node
        self.network = network
        self._listening: dict[int, CodedSlot] = {}  # by place in the batch

    def transmit(self, store: Store, batch: int, slots: Sequence[CodedSlot]) -> None:
        """Send this node's share of each slot, and note those in which it listens."""
        signals = []
        self._listening = {}
        for index, coded in enumerate(slots):
            slot, draw, weights = coded
            mine = [
                (stream, stream_weights[stream.senders.index(self.node)])
                for stream, stream_weights in zip(slot.streams, weights, strict=True)
                if self.node in stream.senders
            ]
            if mine:
                total = reduce(xor, (multiple(w, _whole(store, stream)) for stream, w in mine))
                symbols = total.to_bytes(slot.size, "little")
                signals.append(Signal(index, draw, tuple(slot.listeners), symbols))
            elif self.node in slot.listeners:
                self._listening[index] = coded
        if signals:
            self.network.transmit(self.node, batch, signals)

    def receive(self, store: Store) -> None:
        """Subtract each stream that this node knows, and unscale the one that it wants."""
        receptions = self.network.receive(self.node, list(self._listening))
        for coded, (row, heard) in zip(self._listening.values(), receptions, strict=True):
            for stream, weights in zip(coded.slot.streams, coded.weights, strict=True):
                if self.node in stream.nulled:
                    continue
                factor = gain(row, stream.senders, weights)
                if self.node in [piece.to for piece in stream.pieces]:
                    wanted, scale = stream, factor
                else:
                    heard ^= multiple(factor, _whole(store, stream))
            decoded = heard.to_bytes(wanted.size, "little").translate(PRODUCT[INVERSE[scale]])
            store.accept(wanted, 0, np.frombuffer(decoded, np.uint8))

    def close(self) -> None:
        self._listening = {}


def _whole(store: Store, stream: Stream) -> bytes:
    return store.stream_bytes(stream, 0, stream.size).tobytes()


class Transmit(Command[None], frozen=True):
    batch: int
    slots: list[CodedSlot]

    def run(self, station: Station) -> None:
        cast(WiredPort, station.port).transmit(station.store, self.batch, self.slots)


class Receive(Command[bool], frozen=True):
    """The reply is the acknowledgement: the wires lose nothing."""

    def run(self, station: Station) -> bool:
        cast(WiredPort, station.port).receive(station.store)
        return True
