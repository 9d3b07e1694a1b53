"""The built-in schemes' figures, roughly, for many setups at once.

An outline is exact, but takes from one to many milliseconds. `auto` has about one for a hundred.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mac.schemes.adaptive import is_small
from phy.arrays import Floats

EQUAL = 1e-9


class Sketch(NamedTuple):
    """[setup] figures."""

    load: Floats
    chunks: Floats
    matched: Floats | int = 1  # values that end in the same slot, where slots would be many


class Setups:
    """Shares and reduce shares, each [setup, node]."""

    def __init__(self, shares: Floats, reduce_shares: Floats, max_listeners: int | None) -> None:
        self.shares, self.reduce_shares = shares, reduce_shares
        self.nodes = shares.shape[1]
        self.t = shares.sum(axis=1)
        self.lacks = reduce_shares * (1 - shares)  # [setup, node], of all intermediate bytes
        self.lack, self.most_lack = self.lacks.sum(axis=1), self.lacks.max(axis=1)
        # A fractional t is a part of the input with ⌊t⌋ holders and a part with ⌈t⌉.
        fewer = np.floor(self.t + EQUAL)
        upper = np.where(self.t - fewer > EQUAL, self.t - fewer, 0)
        self.holders = np.array([fewer, fewer + 1])  # these three are [part, setup]
        self._sizes = np.array([1 - upper, upper])
        self._lacking = self._sizes * np.maximum(self.nodes - self.holders, EQUAL)
        self._lacking /= self._lacking.sum(axis=0)
        self._most_lanes = max_listeners or self.nodes

    def lanes(self, by_part: Floats) -> Floats:
        """Give the mean number of listeners, from [part, setup] numbers."""
        return 1 / (self._lacking / by_part.clip(1, self._most_lanes)).sum(axis=0)

    def load(self, lanes_by_part: Floats) -> Floats:
        return np.maximum(self.lack / self.lanes(lanes_by_part), self.most_lack)

    @cached_property
    def packed_chunks(self) -> Floats:
        ends = np.sort((self.shares.cumsum(axis=1) + EQUAL) % 1, axis=1)
        distinct = 1 + (ends[:, 1:] - ends[:, :-1] > EQUAL).sum(axis=1)
        return np.where(self._sizes[1] > 0, 2.0 * self.nodes, distinct)

    @cached_property
    def null_free(self) -> Sketch:
        """A listener must hold the others' pieces, so one that maps little has few companions."""
        t, nodes = self.t, self.nodes
        held = self.shares * (self.lack - self.lacks.T).T * (nodes - t)[:, None]
        held /= np.maximum((nodes - t)[:, None] - 1 + self.shares, EQUAL)
        lanes = np.minimum(1 + held / (self.lacks + EQUAL), self.lanes(self.holders)[:, None])
        load = np.maximum((self.lacks / np.maximum(lanes, 1)).sum(axis=1), self.most_lack)
        groups = np.minimum(self.holders, nodes - self.holders).clip(1)
        products = np.exp(np.minimum(groups * np.log(nodes / groups), 50))  # as for equal nodes
        chunks = (products * self.holders / 3 * (self._sizes > 0)).sum(axis=0)
        return Sketch(load, np.maximum(chunks, self.packed_chunks))

    @cached_property
    def small(self) -> np.ndarray:
        """Say for each setup whether `nullfree`'s placement is quickly found."""
        table = np.array([is_small(self.nodes, count) for count in range(self.nodes + 2)])
        return (table[self.holders.astype(int)] | (self._sizes == 0)).all(axis=0)


def _uncoded(setups: Setups) -> Sketch:
    return Sketch(setups.lack, setups.packed_chunks)


def _zf(setups: Setups) -> Sketch:
    holders = setups.holders
    lanes = np.maximum(np.minimum(holders, setups.nodes - holders), (holders + 1) // 2)
    # Serving one chunk at a time takes as long as the largest reduce share that lacks it.
    order = np.arange(len(setups.t))[:, None], np.argsort(-setups.reduce_shares, axis=1)
    shares, lacks = setups.shares[order], setups.lacks[order]
    largest = lacks[:, 0] + (lacks[:, 1:] * shares[:, :-1].cumprod(axis=1)).sum(axis=1)
    by_chunks = (holders[0] + 1) // 2 <= setups.nodes - holders[0]
    return Sketch(np.maximum(setups.load(lanes), largest * by_chunks), setups.packed_chunks)


def _packed(setups: Setups) -> Sketch:
    matched = np.minimum(setups.t, np.count_nonzero(setups.reduce_shares, axis=1))
    return Sketch(setups.load(setups.holders), setups.packed_chunks, matched)


def _nullfree(setups: Setups) -> Sketch:
    return setups.null_free


def _adaptive(setups: Setups) -> Sketch:
    chunks = np.where(setups.small, setups.null_free.chunks, setups.packed_chunks)
    return Sketch(setups.load(setups.holders), chunks)


SKETCHES: dict[str, Callable[[Setups], Sketch]] = {
    "uncoded": _uncoded,
    "packed": _packed,
    "zf": _zf,
    "nullfree": _nullfree,
    "adaptive": _adaptive,
}
