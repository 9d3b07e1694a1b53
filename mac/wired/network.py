"""The network between the nodes: each listener gets a linear combination of all senders."""

from collections.abc import Sequence
from functools import lru_cache
from hashlib import shake_128
from typing import NamedTuple

from mac.wired.field import multiple


class Draw(NamedTuple):
    """One random choice of all the network's coefficients."""

    seed: int
    number: int
    nodes: int


@lru_cache(maxsize=16)
def coefficients(draw: Draw) -> list[bytes]:
    """Give the uniformly random [listener, sender] matrix, indexed by node number."""
    side = draw.nodes + 1
    stream = shake_128(f"{draw.seed} {draw.number}".encode()).digest(side * side)
    return [stream[start : start + side] for start in range(0, side * side, side)]


class Signal(NamedTuple):
    """What one node sends in one slot of a batch."""

    slot: int
    draw: Draw
    listeners: tuple[int, ...]
    symbols: bytes


class Reception(NamedTuple):
    """What one node hears in one slot. As in network coding, the coefficients come with it."""

    coefficients: bytes  # [sender], by node number
    symbols: int  # as `mac.wired.field` keeps sums


class WiredNetwork:
    """It keeps only the sums of the batch in flight."""

    def __init__(self) -> None:
        self._batch = -1
        self._slots: dict[int, tuple[Draw, dict[int, int]]] = {}  # each listener's sum

    def transmit(self, node: int, batch: int, signals: Sequence[Signal]) -> None:
        if batch != self._batch:
            self._batch, self._slots = batch, {}
        for slot, draw, listeners, symbols in signals:
            sums, matrix = self._slots.setdefault(slot, (draw, {}))[1], coefficients(draw)
            for listener in listeners:
                sums[listener] = sums.get(listener, 0) ^ multiple(matrix[listener][node], symbols)

    def receive(self, node: int, slots: Sequence[int]) -> list[Reception]:
        return [
            Reception(coefficients(draw)[node], sums[node])
            for draw, sums in map(self._slots.__getitem__, slots)
        ]
