"""Sends wait here, in any order, until their blocks of the transmit stream are due."""

import threading

import numpy as np

from phy.arrays import Complex


class Mixer:
    """Times are counts of the transmit stream. A send of [sample] goes to the first antenna."""

    def __init__(self, origin: int, antennas: int = 1) -> None:
        self.mixed_to, self._antennas = origin, antennas
        self.repeated: Complex | None = None  # added to the stream, over and over
        self._sends: list[tuple[int, Complex]] = []
        self._lock = threading.Lock()

    def add(self, start: int, samples: Complex) -> bool:
        """Take samples, unless their first block has gone."""
        with self._lock:
            if on_time := start >= self.mixed_to:
                self._sends.append((start, np.array(samples, np.complex64, ndmin=2)))
            return on_time

    def add_soon(self, delay: int, samples: Complex) -> int:
        """Send this long after the first free place, and return the count there."""
        with self._lock:
            self._sends.append((self.mixed_to + delay, samples[None]))
            return self.mixed_to + delay

    def clear(self, skip_to: int = 0) -> None:
        with self._lock:
            self.mixed_to, self._sends = max(self.mixed_to, skip_to), []

    def next_block(self, count: int) -> Complex | None:
        """Add up the next samples, as [antenna, sample]. None stands for silence."""
        with self._lock:
            start, stop = self.mixed_to, self.mixed_to + count
            self.mixed_to = stop
            due = [(at, samples) for at, samples in self._sends if at < stop]
            self._sends = [(at, rows) for at, rows in self._sends if at + rows.shape[1] > stop]
        if (repeated := self.repeated) is not None:
            due.append((start, repeated[None, np.arange(start, stop) % len(repeated)]))
        if not due:
            return None
        block = np.zeros((self._antennas, count), np.complex64)
        for at, samples in due:
            part = samples[:, max(start - at, 0) : stop - at]
            block[: len(part), max(at - start, 0) :][:, : part.shape[1]] += part
        return block
