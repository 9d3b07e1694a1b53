"""How SigMF, raw, WAV and NumPy files hold complex samples."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from phy.errors import BadInput

PIECE_SAMPLES = 1 << 18
_COMPLEX_FORMAT = re.compile(r"c((f32|f64|[iu]32|[iu]16)_[lb]e|[iu]8(_[lb]e)?)")
_Count = Annotated[int, msgspec.Meta(ge=0)]


class Stored(NamedTuple):
    """Samples as a file has them."""

    pieces: Callable[[], Iterator[NDArray[Any]]]
    """Reads them from the start, as real [sample, channel, I or Q]."""
    sample_count: int
    channels: int
    sample_rate_hz: float | None
    segments: tuple[tuple[int, int], ...] = ((0, 0),)
    """Each one's first sample, counted in the file and in the stream that was recorded."""


class _Global(msgspec.Struct, rename="core:{}".format):
    datatype: str | None = None
    sample_rate: float | None = None
    num_channels: Annotated[int, msgspec.Meta(ge=1)] = 1
    dataset: str | None = None
    offset: _Count = 0
    trailing_bytes: _Count = 0


class _Capture(msgspec.Struct, rename="core:{}".format):
    sample_start: _Count = 0
    global_index: int | None = None
    header_bytes: _Count = 0


class Metadata(msgspec.Struct, rename={"about": "global"}):
    """The SigMF fields that say where samples are. The library skips only the first header."""

    about: _Global
    captures: list[_Capture] | None = None

    @classmethod
    def parse(cls, text: bytes) -> Metadata:
        return msgspec.convert(json.loads(text), cls, strict=False)

    @classmethod
    def raw(cls, datatype: str) -> Metadata:
        return cls(_Global(datatype))


def part_type(datatype: str | None) -> np.dtype:
    """The type of I and of Q in a SigMF format such as `ci16_le`."""
    name = str(datatype).strip().lower()
    if not _COMPLEX_FORMAT.fullmatch(name):
        raise BadInput(
            f"{datatype!r} is not a complex SigMF format, such as ci16_le, cf32_le, ci8 or cu8"
        )
    bits, _, order = name[2:].partition("_")
    return np.dtype(f"{'>' if order == 'be' else '<'}{name[1]}{int(bits) // 8}")


def dataset(metadata: Metadata, opener: Callable[[], IO[bytes]], size_bytes: int) -> Stored:
    """A SigMF dataset. A recorder that was stopped may have left it short, even in mid-sample."""
    about, part = metadata.about, part_type(metadata.about.datatype)
    width, end = 2 * part.itemsize * about.num_channels, size_bytes - about.trailing_bytes
    captures = sorted(metadata.captures or [_Capture()], key=lambda each: each.sample_start)
    # Writers disagree on whether `sample_start` includes `offset`.
    origin = about.offset if captures[0].sample_start >= about.offset else 0
    segments, starts, stops, skipped = [], [0], [], 0
    for capture in captures:
        first, index = capture.sample_start - origin, capture.global_index
        segments.append((first, capture.sample_start if index is None else index))
        if capture.header_bytes:
            stops.append(first * width + skipped)
            skipped += capture.header_bytes
            starts.append(first * width + skipped)
    spans = [
        (start, max(min(stop, end) - start, 0) // width * width)
        for start, stop in zip(starts, [*stops, end], strict=True)
    ]

    def pieces() -> Iterator[NDArray[Any]]:
        held, full = bytearray(), PIECE_SAMPLES * width
        with opener() as file:
            for start, left in (span for span in spans if span[1]):
                file.seek(start)
                while left:
                    if not (more := file.read(min(left, full - len(held)))):
                        raise EOFError("it ends early")
                    held += more
                    left -= len(more)
                    if len(held) == full:
                        yield np.frombuffer(held, part).reshape(-1, about.num_channels, 2)
                        held = bytearray()
        if held:
            yield np.frombuffer(held, part).reshape(-1, about.num_channels, 2)

    count = sum(size for _, size in spans) // width
    return Stored(pieces, count, about.num_channels, about.sample_rate, tuple(segments))


def wav(path: Path) -> Stored:
    """Each pair of a WAV file's channels is I and Q."""
    from scipy.io import wavfile

    def read(mapped: bool) -> Any:
        with warnings.catch_warnings(action="ignore"):  # about the chunks that SDR programs add
            return wavfile.read(path, mmap=mapped)

    try:
        rate, values = read(mapped=True)
    except ValueError:  # 24-bit samples, or fewer than the header says, cannot be mapped
        rate, values = read(mapped=False)
    if values.ndim == 1 or values.shape[1] % 2:
        raise BadInput(f"{path} is not I and Q, which take two of a WAV file's channels")
    shape, mapped = (len(values), values.shape[1] // 2, 2), isinstance(values, np.memmap)
    return _array(lambda: (read(True)[1] if mapped else values).reshape(shape), rate)


def npy(path: Path) -> Stored:
    """A complex array, whose shorter axis is channels, or a real one with an axis for I and Q."""

    def load() -> NDArray[Any]:
        values = np.load(path, mmap_mode="r").squeeze()
        values = values.T if values.ndim == 2 and len(values) < values.shape[1] else values
        if values.dtype.kind == "c" and values.ndim <= 2:
            columns = values if values.ndim == 2 else values.reshape(-1, 1)
            return columns[:, :, None].view(values.real.dtype)
        if values.dtype.kind in "fiu" and values.shape[1:] == (2,):
            return values[:, None]
        raise BadInput(
            f"{path} holds {values.dtype}{list(values.shape)}: save complex[sample], "
            "complex[sample, channel] or real[sample, 2]"
        )

    return _array(load, None)


def _array(load: Callable[[], NDArray[Any]], sample_rate_hz: float | None) -> Stored:
    """Each piece is mapped afresh, so that those already read do not stay in memory."""
    count, channels, _ = load().shape
    firsts = range(0, count, PIECE_SAMPLES)
    return Stored(
        lambda: (load()[first : first + PIECE_SAMPLES] for first in firsts),
        *(count, channels, sample_rate_hz),
    )
