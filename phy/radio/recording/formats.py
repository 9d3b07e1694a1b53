"""How SigMF, raw, WAV and NumPy files hold complex samples."""

import io
import json
import re
import struct
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from phy.errors import BadInput

PIECE_SAMPLES = 1 << 18
_COMPLEX_FORMAT = re.compile(r"c((f32|f64|[iu]32|[iu]16)_[lb]e|[iu]8(_[lb]e)?)")
_Count = Annotated[int, msgspec.Meta(ge=0)]


class Segment(NamedTuple):
    """Samples that were recorded without a gap."""

    first: int  # its first sample, counted in the file
    global_index: int  # and in the stream that was recorded
    time: datetime | None = None


class Stored(NamedTuple):
    """Samples as a file has them."""

    pieces: Callable[[], Iterator[NDArray[Any]]]
    """Reads them from the start, as real [sample, channel, I or Q]."""
    sample_count: int
    channels: int
    sample_rate_hz: float | None
    segments: tuple[Segment, ...] = (Segment(0, 0),)
    is_ours: bool = False  # so its channels are a node's antennas, and the first has the preambles


class _Global(msgspec.Struct, rename="core:{}".format):
    datatype: str | None = None
    sample_rate: float | None = None
    num_channels: Annotated[int, msgspec.Meta(ge=1)] = 1
    dataset: str | None = None
    recorder: Any = None
    offset: _Count = 0
    trailing_bytes: _Count = 0


class _Capture(msgspec.Struct, rename="core:{}".format):
    sample_start: _Count = 0
    global_index: int | None = None
    header_bytes: _Count = 0
    datetime: Any = None

    def time(self) -> Any:
        if not self.datetime:
            return None
        try:
            time = datetime.fromisoformat(str(self.datetime).strip().upper())
        except ValueError:
            example = "2024-05-06T12:00:07.5Z"
            raise ValueError(f"core:datetime is {self.datetime!r}, not as in {example}") from None
        return time if time.tzinfo else time.replace(tzinfo=UTC)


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
        time = capture.time() if len(captures) > 1 else None
        segments.append(Segment(first, capture.sample_start if index is None else index, time))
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
    is_ours = about.recorder == "hcmr"
    return Stored(pieces, count, about.num_channels, about.sample_rate, tuple(segments), is_ours)


def wav(path: Path) -> Stored:
    """Each pair of a WAV file's channels is I and Q.

    SciPy believes the header's sizes, so it is handed each piece as a whole WAV file of its own.
    """
    from scipy.io import wavfile

    with path.open("rb") as file:
        mark, order = (b"RIFX", ">") if file.read(4) == b"RIFX" else (b"RIFF", "<")
        form, start, size = _wav_layout(file, order)

    def decode(data: bytes) -> Any:
        fields = mark, 20 + len(form) + len(data), b"WAVEfmt ", len(form), form, b"data", len(data)
        head = struct.pack(f"{order}4sI8sI{len(form)}s4sI", *fields)
        return wavfile.read(io.BytesIO(head + data))[1]

    channels, rate, _, width = struct.unpack_from(f"{order}HIIH", form, 2)
    if channels % 2 or not 0 < channels <= width:
        raise BadInput(f"{path} is not I and Q, which take two of a WAV file's channels")
    count = size // width

    def pieces() -> Iterator[NDArray[Any]]:
        with path.open("rb") as file:
            file.seek(start)
            for first in range(0, count, PIECE_SAMPLES):
                data = file.read(min(count - first, PIECE_SAMPLES) * width)
                yield decode(data).reshape(-1, channels // 2, 2)

    return Stored(pieces, count, channels // 2, rate)


def _wav_layout(file: IO[bytes], order: str) -> tuple[bytes, int, int]:
    """Give the `fmt ` chunk, and the samples' first byte and size.

    A stated size wraps at 4 GiB, and is stale or 0 if the recorder was stopped. So the samples run
    to the end of the file, unless whole chunks lead from their stated end to there.
    """
    end, heads = file.seek(0, io.SEEK_END), dict[bytes, bytes]()

    def chunks(at: int) -> Iterator[tuple[bytes, int, int]]:
        while file.seek(at) + 8 <= end:
            name, size = struct.unpack(f"{order}4sI", file.read(8))
            if not re.fullmatch(rb"[ -~]{4}", name):
                return
            yield name, at + 8, size
            at += 8 + size + size % 2

    for name, start, size in chunks(12):
        if name == b"data" and b"fmt " in heads:
            size = struct.unpack_from("<Q", heads[b"ds64"], 8)[0] if b"ds64" in heads else size
            stated_end = end - (end - start - size) % 2**32
            ends = [at + length for _, at, length in chunks(max(stated_end, start))]
            whole = ends and stated_end >= start and end - 1 <= ends[-1] <= end
            return heads[b"fmt "], start, (stated_end if whole else end) - start
        heads[name] = file.read(min(size, 40))
    raise ValueError("it lacks a WAV file's format or data")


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

    # Each piece is mapped afresh, so that those already read do not stay in memory.
    count, channels, _ = load().shape
    firsts = range(0, count, PIECE_SAMPLES)
    return Stored(lambda: (load()[at : at + PIECE_SAMPLES] for at in firsts), count, channels, None)
