"""The network between the nodes: each listener gets a linear combination of all senders."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import shake_128
from typing import NamedTuple

import numpy as np

from mac.wired.field import add_outer
from phy.arrays import Bytes


class Draw(NamedTuple):
    """One random choice of all the network's coefficients."""

    seed: int
    number: int
    nodes: int


@lru_cache(maxsize=16)
def coefficients(draw: Draw) -> Bytes:
    """Give the uniformly random [listener, sender] matrix, indexed by node number."""
    side = draw.nodes + 1
    stream = shake_128(f"{draw.seed} {draw.number}".encode()).digest(side * side)
    return np.frombuffer(bytearray(stream), np.uint8).reshape(side, side)


class Signal(NamedTuple):
    """What one node sends in one slot of a batch."""

    slot: int
    draw: Draw
    listeners: tuple[int, ...]
    symbols: bytes


class Reception(NamedTuple):
    """What one node hears in one slot. As in network coding, the coefficients come with it."""

    coefficients: bytes  # [sender], by node number
    symbols: bytes


class WiredNetwork:
    """It keeps only the sums of the batch in flight."""

    def __init__(self) -> None:
        self._batch = -1
        self._slots: dict[int, tuple[Draw, tuple[int, ...], Bytes]] = {}  # sums [listener, byte]

    def transmit(self, node: int, batch: int, signals: Sequence[Signal]) -> None:
        if batch != self._batch:
            self._batch, self._slots = batch, {}
        for slot, draw, listeners, symbols in signals:
            if slot not in self._slots:
                sums = np.zeros((len(listeners), len(symbols)), np.uint8)
                self._slots[slot] = draw, listeners, sums
            factors = coefficients(draw)[:, node].take(listeners)
            add_outer(self._slots[slot][2], factors, np.frombuffer(bytearray(symbols), np.uint8))

    def receive(self, node: int, slots: Sequence[int]) -> list[Reception]:
        return [
            Reception(coefficients(draw)[node].tobytes(), sums[listeners.index(node)].tobytes())
            for draw, listeners, sums in map(self._slots.__getitem__, slots)
        ]
