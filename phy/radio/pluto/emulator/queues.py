"""The block queues between a unit's converters and its host."""

from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Pairs = NDArray[np.int16]  # [sample, antenna, I or Q]


class Queue:
    """`paced` is true while the host keeps up, so that a virtual clock should wait for it."""

    def __init__(
        self, antennas: slice, block_samples: int, capacity: int, delay_samples: int
    ) -> None:
        self.antennas, self.antenna_count = antennas, antennas.stop - antennas.start
        self.block_samples = block_samples
        self.capacity = capacity  # in blocks
        self.blocks: deque[Pairs] = deque()
        self.gap = delay_samples  # converter samples that pass before the queue next moves
        self.paced = True
        self.host_waits = False


class TransmitQueue(Queue):
    def __init__(self, *layout: Any, cyclic: bool) -> None:
        super().__init__(*layout)
        self.cyclic = cyclic
        self._played = 0  # of the first block

    @property
    def is_full(self) -> bool:
        return len(self.blocks) >= self.capacity

    @property
    def is_ready(self) -> bool:
        """Whether the host has done all it can."""
        return self.is_full or self.cyclic

    @property
    def slack(self) -> float:
        """Samples that may pass before any is lost."""
        if self.cyclic:
            return np.inf
        return self.gap + sum(map(len, self.blocks)) - self._played

    @property
    def wait(self) -> int:
        """Samples until a waiting host is answered."""
        return self.gap + len(self.blocks[0]) - self._played

    def play(self, out: Pairs) -> bool:
        """Fill `out`, which starts as zeros. Return False if the queue ran dry."""
        at = min(self.gap, len(out))
        self.gap -= at
        while at < len(out) and self.blocks:
            part = self.blocks[0][self._played :][: len(out) - at]
            out[at : at + len(part)] = part
            at += len(part)
            self._played += len(part)
            if self._played == len(self.blocks[0]):
                self._played = 0
                if not self.cyclic:
                    self.blocks.popleft()
        return at == len(out)


class ReceiveQueue(Queue):
    def __init__(self, *layout: Any) -> None:
        super().__init__(*layout)
        self._filling = np.empty((self.block_samples, self.antenna_count, 2), np.int16)
        self._filled = 0

    @property
    def is_ready(self) -> bool:
        return len(self.blocks) < self.capacity

    @property
    def slack(self) -> float:
        return self.gap + (self.capacity - len(self.blocks)) * self.block_samples - self._filled

    @property
    def wait(self) -> int:
        return self.gap + self.block_samples - self._filled

    def record(self, samples: Pairs) -> bool:
        """With no block free the new samples are dropped, and the answer is False."""
        at = min(self.gap, len(samples))
        self.gap -= at
        while at < len(samples) and self.is_ready:
            part = samples[at:][: self.block_samples - self._filled]
            self._filling[self._filled : self._filled + len(part)] = part
            at += len(part)
            self._filled += len(part)
            if self._filled == self.block_samples:
                self.blocks.append(self._filling)
                self._filling, self._filled = np.empty_like(self._filling), 0
        return at == len(samples)
