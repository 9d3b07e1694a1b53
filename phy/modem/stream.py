"""Searching a capture that arrives in pieces, so that where it is cut makes no difference."""

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Complex
from phy.errors import BadInput
from phy.kernels.jit import read_only
from phy.sync.acquisition import (
    DEFAULT_MAX_OFFSET,
    HISTORY_SAMPLES,
    LOOKAHEAD_SAMPLES,
    Burst,
    checked_max_offset,
    next_burst,
)


class BurstStream:
    """The part of a capture that is still needed, and the search's place in it."""

    def __init__(self, max_offset_cycles_per_sample: float = DEFAULT_MAX_OFFSET) -> None:
        self._max_offset = checked_max_offset(max_offset_cycles_per_sample)
        self.samples: Complex = read_only([], np.complex64)
        self.origin = 0
        """The index in the whole capture of `samples[0]`. All other indices are the capture's."""
        self.position = 0
        self.ended = False
        self._waiting: list[Complex] = []
        self._received = 0
        self._wanted = 0

    def append(self, piece: ArrayLike) -> bool:
        """Take the next samples. If this returns True, search them and then call `release`."""
        samples = np.asarray(piece)
        if samples.ndim != 1 or (samples.size and samples.dtype.kind != "c"):
            raise BadInput(
                f"a capture must be a one-dimensional complex array, not {samples.dtype} of shape "
                f"{samples.shape}; for I and Q in turn, use .astype('float32').view('complex64')"
            )
        if self.ended:
            raise BadInput("this capture has been finished; make a new receiver for the next")
        self._received += len(samples)
        if self._received < self._wanted:
            self._waiting.append(samples.astype(np.complex64))
            return False
        self._join(samples)
        return True

    def end(self) -> None:
        self._join(self.samples[:0])
        self.ended = True

    def _join(self, newest: Complex) -> None:
        if len(self.samples) or self._waiting:
            newest = np.concatenate([self.samples, *self._waiting, newest], dtype=np.complex64)
        self.samples, self._waiting = read_only(newest, np.complex64), []

    def has(self, end: int) -> bool:
        """Whether all samples before `end` that will ever come are here. If not, wait for them."""
        self._wanted = end
        return self.ended or end <= self._received

    def next_burst(self) -> Burst | None:
        """The next burst, or None if more samples are needed."""
        stop = len(self.samples) - (0 if self.ended else LOOKAHEAD_SAMPLES)
        first = self.position - self.origin
        resume, match = next_burst(self.samples, first, stop, self._max_offset)
        self.position = self.origin + resume
        self._wanted = self.position + LOOKAHEAD_SAMPLES + 1
        return Burst.of(match, self.origin) if match.score else None

    def release(self) -> None:
        """Forget the samples that the search has passed, and stop using the caller's array."""
        passed = min(max(self.position - HISTORY_SAMPLES - self.origin, 0), len(self.samples))
        self.samples = read_only(self.samples[passed:].copy(), np.complex64)
        self.origin += passed
