"""Sends wait here, in any order, until their blocks of the transmit stream are due."""

import threading

import numpy as np

from phy.arrays import Complex


class Mixer:
    """Times are counts of the transmit stream."""

    def __init__(self, origin: int) -> None:
        self.mixed_to = origin
        self.repeated: Complex | None = None  # added to the stream, over and over
        self._sends: list[tuple[int, Complex]] = []
        self._lock = threading.Lock()

    def add(self, start: int, samples: Complex) -> bool:
        """Take samples, unless their first block has gone."""
        with self._lock:
            if on_time := start >= self.mixed_to:
                self._sends.append((start, np.array(samples, np.complex64)))
            return on_time

    def add_soon(self, delay: int, samples: Complex) -> int:
        """Send this long after the first free place, and return the count there."""
        with self._lock:
            self._sends.append((self.mixed_to + delay, samples))
            return self.mixed_to + delay

    def clear(self, skip_to: int = 0) -> None:
        with self._lock:
            self.mixed_to, self._sends = max(self.mixed_to, skip_to), []

    def next_block(self, count: int) -> Complex | None:
        """Add up the next samples. None stands for silence."""
        with self._lock:
            start, stop = self.mixed_to, self.mixed_to + count
            self.mixed_to = stop
            due = [(at, samples) for at, samples in self._sends if at < stop]
            self._sends = [(at, samples) for at, samples in self._sends if at + len(samples) > stop]
        if (repeated := self.repeated) is not None:
            due.append((start, repeated[np.arange(start, stop) % len(repeated)]))
        if not due:
            return None
        block = np.zeros(count, np.complex64)
        for at, samples in due:
            part = samples[max(start - at, 0) : stop - at]
            block[max(at - start, 0) :][: len(part)] += part
        return block
