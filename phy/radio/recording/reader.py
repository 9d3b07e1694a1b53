"""Opens the recordings in a file, an archive or a folder, and reads them a piece at a time."""

import lzma
import math
import re
import struct
import tarfile
import zipfile
import zlib
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import IO

import msgspec
import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput
from phy.radio.recording import formats
from phy.radio.recording.formats import Metadata, Segment, Stored

ASSUMED_RATE_HZ = 20e6
"""For `.npy` files, which have no place for a rate."""
_META, _DATA = ".sigmf-meta", ".sigmf-data"
_ARCHIVES = (".sigmf", ".tar", ".tgz", ".gz", ".xz", ".bz2", ".zip")
_OTHER_CONTAINERS = (".sigmf-collection", ".npz", ".mat", ".h5", ".hdf5", ".csv")
_ARRAYS = {rb"(RIF[FX]|[RB][FW]64)....WAVE": formats.wav, rb"\x93NUMPY": formats.npy}
_DAMAGE = (
    *(OSError, EOFError, ValueError, msgspec.ValidationError, struct.error),
    *(tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    RuntimeError,  # an encrypted zip
)

_Member = tuple[Callable[[], IO[bytes]], int]
"""How to open a file, and its size in bytes."""


class Recording:
    """One channel of complex samples."""

    def __init__(
        self, name: str, stored: Stored, sample_rate_hz: float | None, channel: int | None
    ) -> None:
        self.name, self.sample_count, self._stored = name, stored.sample_count, stored
        rate, channels = stored.sample_rate_hz, stored.channels
        rate = rate if sample_rate_hz is None else sample_rate_hz
        if not self.sample_count:
            raise BadInput(f"{name} holds no samples")
        if rate is None or not 0 < rate < math.inf:
            raise BadInput(f"{name} needs a sample rate above zero: give one, as in --rate 20e6")
        if not (
            1 <= channel <= channels if channel is not None else channels == 1 or stored.is_ours
        ):
            raise BadInput(f"{name} has {channels} channel(s): give --channel from 1 to {channels}")
        self.sample_rate_hz, self._column = float(rate), (channel or 1) - 1
        self.rate_is_assumed = False
        self._starts_s = _starts_s(stored.segments, self.sample_rate_hz)

    def pieces(self) -> Iterator[Complex]:
        """complex64[sample] from the start. Integers are scaled to ±1."""
        with _explained(self.name):
            for stored in self._stored.pieces():
                with np.errstate(all="ignore"):
                    parts = stored[:, self._column].astype(np.float32, order="C")
                if stored.dtype.kind != "f":
                    parts *= 2.0 ** (1 - 8 * stored.itemsize)
                    parts -= stored.dtype.kind == "u"
                yield np.asarray(parts).view(np.complex64)[:, 0]

    def locate(self, sample: int, anchor: int) -> tuple[int, float]:
        """A sample's index in the recorded stream, and its time since the file's first sample.

        Segments may leave gaps, and it is reckoned from the one that holds the sample `anchor`.
        """
        segments = self._stored.segments
        at = max(bisect_right(segments, anchor, key=lambda each: each.first) - 1, 0)
        since = sample - segments[at].first
        return segments[at].global_index + since, self._starts_s[at] + since / self.sample_rate_hz


def _starts_s(segments: tuple[Segment, ...], rate_hz: float) -> list[float]:
    """When each segment began. A gap is told by the samples' count or, failing that, the clock."""
    starts_s = [segments[0].first / rate_hz]
    clock = (segments[0].time, starts_s[0]) if segments[0].time else None
    for before, segment in pairwise(segments):
        counted = segment.global_index - before.global_index
        start_s = starts_s[-1] + counted / rate_hz
        if segment.time and clock and counted <= segment.first - before.first:
            earliest_s = starts_s[-1] + (segment.first - before.first) / rate_hz
            start_s = clock[1] + (segment.time - clock[0]).total_seconds()
            if earliest_s - 1 < start_s < earliest_s:  # the clock may show whole seconds only
                start_s = earliest_s
        starts_s.append(start_s)
        clock = clock or ((segment.time, start_s) if segment.time else None)
    return starts_s


@contextmanager
def open_recordings(
    path: str | Path,
    datatype: str | None = None,
    sample_rate_hz: float | None = None,
    channel: int | None = None,
) -> Iterator[list[Recording]]:
    """Open SigMF (a pair, an archive or a folder), WAV, `.npy`, or raw samples of a `datatype`.

    `sample_rate_hz` overrides the file's, and `channel` counts from 1.
    """
    path = Path(path).expanduser()
    with ExitStack() as files:
        with _explained(path):
            found = _find(path, datatype, files)
            assumed = sample_rate_hz is None and _array_reader(path) is formats.npy
        if not found:
            raise BadInput(f"{path} holds no {_META} file: unpack it, or name one file of samples")
        rate = ASSUMED_RATE_HZ if assumed else sample_rate_hz
        recordings = [Recording(name, stored, rate, channel) for name, stored in found.items()]
        recordings[0].rate_is_assumed = assumed
        yield recordings


@contextmanager
def _explained(name: object) -> Iterator[None]:
    try:
        yield
    except BadInput:
        raise
    except _DAMAGE as error:
        cause = str(error).partition("\n")[0].rstrip(":")
        raise BadInput(f"cannot read {name} ({cause}): mend it, or copy it again") from None


def _find(path: Path, datatype: str | None, files: ExitStack) -> dict[str, Stored]:
    suffix, read_array = path.suffix.lower(), _array_reader(path)
    meta = Path(re.sub(r"\.sigmf-(data|meta)$", "", str(path)) + _META)
    if not (path.exists() or (meta.is_file() and not datatype)):
        raise BadInput(f"there is no file {path}: name one recording")
    if datatype and (suffix in (_META, *_ARCHIVES) or path.is_dir()):
        raise BadInput(f"{path} is not raw samples: leave out --format, or unpack it")
    if meta.is_file() and not datatype:
        return {str(path): _pair(meta)}
    if path.is_dir():
        metas = sorted([*path.glob(f"[!.]*{_META}"), *path.glob(f"recording/[!.]*{_META}")])
        return {str(each): _pair(each) for each in metas}
    if suffix in _ARCHIVES:
        return _archived(path, files)
    if suffix in _OTHER_CONTAINERS:
        raise BadInput(f"{path} is not SigMF, WAV, .npy or raw samples: save it as one of those")
    if read_array:
        stored = read_array(path)
        part = next((piece.dtype for piece in stored.pieces()), None)
        if datatype and part != formats.part_type(datatype):
            raise BadInput(f"{path} says that it holds {part}, not {datatype}: leave out --format")
        return {str(path): stored}
    if datatype:
        return {str(path): formats.dataset(Metadata.raw(datatype), *_on_disk(path))}
    meta = path.with_suffix(_META)
    if meta.is_file() and Metadata.parse(meta.read_bytes()).about.dataset == path.name:
        return {str(path): _pair(meta)}
    raise BadInput(
        f"{path} has no SigMF metadata beside it: "
        "describe raw samples as in --format ci16_le --rate 20e6"
    )


def _array_reader(path: Path) -> Callable[[Path], Stored] | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        head = file.read(12)
    return next((read for mark, read in _ARRAYS.items() if re.match(mark, head, re.DOTALL)), None)


def _on_disk(data: Path) -> _Member:
    if not data.is_file():
        raise BadInput(f"there is no file {data}, which should hold the samples")
    return lambda: data.open("rb"), data.stat().st_size


def _pair(meta: Path) -> Stored:
    with _explained(meta):
        metadata = Metadata.parse(meta.read_bytes())
    named = metadata.about.dataset
    data = meta.parent / named if named else meta.with_suffix(_DATA)
    return formats.dataset(metadata, *_on_disk(data))


def _archived(path: Path, files: ExitStack) -> dict[str, Stored]:
    members: dict[PurePosixPath, _Member] = {}
    if path.suffix.lower() == ".zip":
        zipped = files.enter_context(zipfile.ZipFile(path))
        for entry in zipped.infolist():
            members[PurePosixPath(entry.filename)] = partial(zipped.open, entry), entry.file_size
    else:
        tar = files.enter_context(tarfile.open(path))  # noqa: SIM115
        extract: Callable[..., IO[bytes]] = tar.extractfile  # type: ignore[assignment]
        for item in filter(tarfile.TarInfo.isfile, tar):
            members[PurePosixPath(item.name)] = partial(extract, item), item.size
    found = {}
    for meta, (opener, _) in members.items():
        # macOS keeps each file's attributes in one whose name begins with "._".
        if meta.suffix == _META and not meta.name.startswith("._"):
            with _explained(f"{meta} in {path}"), opener() as file:
                metadata = Metadata.parse(file.read())
            names = meta.parent / (metadata.about.dataset or ""), meta.with_suffix(_DATA)
            data = members.get(names[0]) if metadata.about.dataset else None
            if not (data := data or members.get(names[1])):
                raise BadInput(f"{path} lacks the samples that {meta} describes")
            found[f"{path}:{meta.with_suffix('')}"] = formats.dataset(metadata, *data)
    return found
