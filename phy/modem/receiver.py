"""Finding and decoding frames in a capture, whole or in pieces."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Complex, Floats
from phy.coding.blocks import decode_layers
from phy.coding.mcs import CRC_BYTES, Mcs
from phy.modem import frames
from phy.modem.lock import FrameLock
from phy.modem.stream import BurstStream
from phy.ofdm.pattern import frame_pattern
from phy.ofdm.preamble import LONG_PERIOD, PREAMBLE_SAMPLES
from phy.ofdm.symbols import MAX_STRETCH_ERROR
from phy.ofdm.waveform import DEFAULT_WAVEFORM, Waveform
from phy.receiver.estimation import load_estimator
from phy.receiver.estimators import DEFAULT_ESTIMATOR
from phy.sync.acquisition import DEFAULT_MAX_OFFSET, Burst


@dataclass(frozen=True, slots=True)
class Frame:
    """A frame that passed its check, and what the receiver measured on it."""

    payload: bytes = field(repr=False)
    mcs: str
    start: int
    """The preamble's first sample, counted from the start of the capture."""
    snr_db: float
    cfo_cycles_per_sample: float
    """The carrier's offset; times the sample rate, it is in hertz."""
    clock_error_ppm: float
    """How much faster the receiver samples than the sender. Short frames show little of it."""


@dataclass(slots=True)
class Reception:
    """A burst, with as much of it as could be decoded."""

    burst: Burst
    layout: frames.Layout | None = None
    frame: Frame | None = None
    symbols: Complex | None = field(default=None, repr=False, compare=False)
    """The body's equalised QAM symbols, whether or not they passed their check."""


class Receiver:
    """Decodes a capture that arrives in pieces, keeping no more than the frame in progress.

    >>> samples, receiver = frames.modulate(b"in two"), Receiver()
    >>> found = receiver.feed(samples[:500]) + receiver.feed(samples[500:]) + receiver.finish()
    >>> found[0].payload
    b'in two'
    """

    def __init__(
        self,
        waveform: Waveform = DEFAULT_WAVEFORM,
        max_offset_cycles_per_sample: float = DEFAULT_MAX_OFFSET,
        estimator: Any = DEFAULT_ESTIMATOR,
    ) -> None:
        self._parse_header = lru_cache(maxsize=16)(partial(frames.parse_header, waveform))
        self._stream = BurstStream(max_offset_cycles_per_sample)
        self._lock = FrameLock(waveform, load_estimator(estimator))
        self._training = frame_pattern(waveform).training[0]
        self._header_symbols = frames.header_symbols(waveform)
        head_symbols = frames.TRAINING_SYMBOLS + self._header_symbols
        self._head_samples = PREAMBLE_SAMPLES + head_symbols * waveform.symbol_samples
        self._progress = self._receive()

    def feed(self, samples: ArrayLike) -> list[Frame]:
        """Take the next samples, and return the frames that they complete."""
        return [each.frame for each in self._take(samples) if each.frame]

    def finish(self) -> list[Frame]:
        """End the capture, and return any frame that reaches its very end."""
        return [each.frame for each in self._take(None) if each.frame]

    def receptions(self, samples: ArrayLike | None) -> list[Reception]:
        """`feed`, or `finish` if given None, with the bursts that could not be decoded as well."""
        return list(self._take(samples))

    def _take(self, samples: ArrayLike | None) -> Iterator[Reception]:
        if samples is None:
            self._stream.end()
        elif not self._stream.append(samples):
            return
        yield from iter(self._progress.__next__, None)
        self._stream.release()

    def _receive(self) -> Iterator[Reception | None]:
        """Yields each burst in turn, and None whenever it needs more samples."""
        stream = self._stream
        while True:
            while (burst := stream.next_burst()) is None:
                yield None
            while not stream.has(burst.start + self._head_samples):
                yield None
            if layout := self._read_header(burst):
                end = burst.start + math.ceil(layout.sample_count * (1 + MAX_STRETCH_ERROR))
                while not stream.has(end):
                    yield None
            yield self._read_body(burst, layout) if layout else Reception(burst)

    def _train(self, burst: Burst, known: Complex) -> bool:
        start = burst.start + PREAMBLE_SAMPLES - self._stream.origin
        return self._lock.train(self._stream.samples, start, known)

    def _read_header(self, burst: Burst) -> frames.Layout | None:
        self._lock.start(burst)
        if not self._train(burst, self._training):
            return None
        symbols, snr = self._lock.read(self._stream.samples, self._header_symbols, 0)
        header = _decode(symbols, snr, frames.HEADER_BYTES, frames.HEADER_MCS, frames.HEADER_SEED)
        return self._parse_header(header) if header else None

    def _read_body(self, burst: Burst, layout: frames.Layout) -> Reception:
        stream, lock = self._stream, self._lock
        present = stream.origin + len(stream.samples) - burst.start
        # The header, now known, triples the training.
        if 2 * present < layout.sample_count or not self._train(burst, layout.head):
            return Reception(burst, layout)
        symbols, snr = lock.read(stream.samples, layout.body_symbols, self._header_symbols)
        byte_count = layout.payload_bytes + CRC_BYTES
        body = _decode(symbols, snr, byte_count, layout.mcs, frames.BODY_SEED)
        payload, symbols = body[:-CRC_BYTES], symbols[: layout.body_cells]
        if frames.checksum(payload) != body[-CRC_BYTES:]:
            return Reception(burst, layout, None, symbols)
        end, stretch, _, rad_per_sample = lock.timing.tolist()
        stream.position = max(stream.origin + round(end) - LONG_PERIOD, stream.position)
        measured = 10 * math.log10(lock.snr), rad_per_sample / math.tau, 1e6 * (stretch - 1)
        frame = Frame(payload, layout.mcs.name, burst.start, *measured)
        return Reception(burst, layout, frame, symbols)


def _decode(symbols: Complex, snr: Floats, byte_count: int, mcs: Mcs, seed: int) -> bytes:
    """`phy.coding.decode` without its checks of the arguments. Nothing, if any block failed."""
    data, passed = np.empty(byte_count, np.uint8), np.zeros(-(-byte_count // mcs.block_bytes), bool)
    layer = frames.layer(byte_count, mcs.index, seed)
    return b"" if decode_layers(symbols, snr, layer, data, passed) else data.tobytes()


def demodulate(
    capture: ArrayLike,
    waveform: Waveform = DEFAULT_WAVEFORM,
    max_offset_cycles_per_sample: float = DEFAULT_MAX_OFFSET,
    estimator: Any = DEFAULT_ESTIMATOR,
) -> list[Frame]:
    """Every frame in complex[sample] that passes its check, in order."""
    receiver = Receiver(waveform, max_offset_cycles_per_sample, estimator)
    return receiver.feed(capture) + receiver.finish()
