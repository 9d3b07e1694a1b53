"""A node's end of the wired link, and the commands that drive it."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from mac.control import Command
from mac.slots import Slot, Stream
from mac.station import Station
from mac.store import Store
from mac.wired.field import INVERSE, PRODUCT, gain, multiple
from mac.wired.network import Draw, Reception, Signal

type Term = tuple[Stream, int]  # and its factor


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
        self._listening: dict[int, tuple[CodedSlot, Stream]] = {}  # by place in the batch

    def transmit(self, store: Store, batch: int, slots: Sequence[CodedSlot]) -> None:
        """Send this node's share of each slot, and note those in which it listens."""
        node, self._listening = self.node, {}
        sending: dict[int, list[Term]] = {}  # by place in the batch
        for index, coded in enumerate(slots):
            for stream, weights in zip(coded.slot.streams, coded.weights, strict=True):
                if node in stream.senders:
                    term = stream, weights[stream.senders.index(node)]
                    sending.setdefault(index, []).append(term)
                elif node in [piece.to for piece in stream.pieces]:
                    self._listening[index] = coded, stream
        signals = []
        for index, total in zip(sending, _sums(store, sending.values()), strict=True):
            slot, draw, _ = slots[index]
            symbols = total.to_bytes(-(-total.bit_length() // 8), "little")
            signals.append(Signal(index, draw, tuple(slot.listeners), symbols))
        if signals:
            self.network.transmit(node, batch, signals)

    def receive(self, store: Store) -> None:
        """Subtract each stream that this node knows, and unscale the one that it wants."""
        receptions = self.network.receive(self.node, list(self._listening))
        known: list[list[Term]] = []
        stretches, scales, decoded = [], [], bytearray()
        for (coded, wanted), (row, _) in zip(self._listening.values(), receptions, strict=True):
            known.append([])
            stretches.append((wanted, 0, wanted.size))
            for stream, weights in zip(coded.slot.streams, coded.weights, strict=True):
                if stream is wanted:
                    scales.append(PRODUCT[INVERSE[gain(row, stream.senders, weights)]])
                elif self.node not in stream.nulled:
                    known[-1].append((stream, gain(row, stream.senders, weights)))
        parts = zip(receptions, _sums(store, known), stretches, scales, strict=True)
        for (_, heard), total, (_, _, size), scale in parts:
            decoded += (heard ^ total).to_bytes(size, "little").translate(scale)
        store.unmix(stretches, np.frombuffer(decoded, np.uint8))

    def close(self) -> None:
        self._listening = {}


def _sums(store: Store, sums: Collection[Sequence[Term]]) -> Iterator[int]:
    """Work out each sum of multiples of streams, from a node's own values."""
    stretches = [(stream, 0, stream.size) for terms in sums for stream, _ in terms]
    mixed, end = store.mix(stretches).tobytes(), 0
    sizes = (size for _, _, size in stretches)
    for terms in sums:
        total = 0
        for _, factor in terms:
            total ^= multiple(factor, mixed[end : (end := end + next(sizes))])
        yield total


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
