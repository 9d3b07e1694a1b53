"""Finding and measuring the bursts in a recording, a piece at a time."""

import json
import math
import re
import tarfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sigmf import SigMFFile, sigmffile
from sigmf.error import SigMFError

from phy.arrays import Complex
from phy.errors import BadInput
from phy.modem.receiver import Receiver, Reception
from phy.ofdm.waveform import DEFAULT_WAVEFORM, Waveform
from phy.sync.acquisition import DEFAULT_MAX_OFFSET

PIECE_SAMPLES = 1 << 18
_COMPLEX_FORMAT = re.compile(r"c((f32|f64|[iu]32|[iu]16)_[lb]e|[iu]8(_[lb]e)?)")
_FORMAT_EXAMPLES = "ci16_le, cf32_le, ci8 or cu8"
_ARCHIVES = (".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip")
# The library trusts the metadata's structure, so a damaged file can raise any of these.
_UNREADABLE = (SigMFError, tarfile.TarError, OSError, ValueError, LookupError, TypeError)


@dataclass(frozen=True)
class Sighting:
    """One burst. The last three fields are None unless it has this product's frame header."""

    start: int
    time_s: float
    cfo_hz: float
    snr_db: float
    score: float
    mcs: str | None
    payload_bytes: int | None
    decoded: bool | None


class Recording:
    """A SigMF recording or archive, or a raw file of a given SigMF `datatype`.

    `sample_rate_hz` overrides the metadata's, and `channel` counts from 1.
    """

    def __init__(
        self,
        path: str | Path,
        datatype: str | None = None,
        sample_rate_hz: float | None = None,
        channel: int | None = None,
    ) -> None:
        self.path = Path(path)
        try:
            with warnings.catch_warnings(action="ignore"):
                self._file = self._open_raw(datatype) if datatype else self._open_sigmf()
            stated_rate = self._file.get_global_field("core:sample_rate")
            rate = stated_rate if sample_rate_hz is None else sample_rate_hz
            self.sample_rate_hz = math.nan if rate is None else float(rate)
            channels = int(self._file.get_global_field("core:num_channels", 1))
        except BadInput:
            raise
        except (*_UNREADABLE, AttributeError) as error:
            cause = str(error).partition("\n")[0]
            raise BadInput(
                f"cannot read {path} ({type(error).__name__}: {cause}): "
                "mend it, or give its samples with --format and --rate"
            ) from None
        _check_format(self._file.get_global_field("core:datatype"))
        if not 0 < self.sample_rate_hz < math.inf:
            raise BadInput(f"{path} needs a sample rate above zero: give one, as in --rate 20e6")
        if not (1 <= channel <= channels if channel is not None else channels == 1):
            raise BadInput(f"{path} has {channels} channel(s): give --channel from 1 to {channels}")
        self._column = (channel or 1) - 1
        self.sample_count = int(self._file.sample_count)

    def _open_raw(self, datatype: str) -> SigMFFile:
        datatype = datatype.strip().lower()
        _check_format(datatype)
        if self.path.name.endswith((".sigmf-meta", *_ARCHIVES)):
            raise BadInput(f"{self.path} is not raw samples: leave out --format")
        return self._attach(SigMFFile(global_info={"core:datatype": datatype}), self.path)

    def _open_sigmf(self) -> SigMFFile:
        if self.path.name.endswith(_ARCHIVES):
            return sigmffile.fromarchive(str(self.path), skip_checksum=True)
        meta = Path(re.sub(r"\.sigmf-(data|meta)$", "", str(self.path)) + ".sigmf-meta")
        if not meta.is_file():
            if not self.path.is_file():
                raise BadInput(f"there is no file {self.path}: name one recording")
            raise BadInput(
                f"{self.path} has no SigMF metadata beside it: "
                "describe raw samples as in --format ci16_le --rate 20e6"
            )
        metadata = json.loads(meta.read_bytes())
        data = sigmffile.get_dataset_filename_from_metadata(meta, metadata)
        return self._attach(SigMFFile(metadata), Path(data or meta.with_suffix(".sigmf-data")))

    @staticmethod
    def _attach(file: SigMFFile, data: Path) -> SigMFFile:
        if not data.is_file():
            raise BadInput(f"there is no file {data}, which should hold the samples")
        _check_format(file.get_global_field("core:datatype"))
        captures = file.get_captures()
        offset = captures[0].get("core:header_bytes", 0) if captures else 0
        size = data.stat().st_size - offset - file.get_global_field("core:trailing_bytes", 0)
        width = file.get_sample_size() * file.get_global_field("core:num_channels", 1)
        if size < width:
            raise BadInput(f"{data} holds no samples")
        # A recorder that was stopped may have left part of a sample at the end.
        file.set_data_file(data, skip_checksum=True, offset=offset, size_bytes=size - size % width)
        return file

    def pieces(self) -> Iterator[Complex]:
        for first in range(0, self.sample_count, PIECE_SAMPLES):
            count = min(PIECE_SAMPLES, self.sample_count - first)
            with np.errstate(all="ignore"):
                piece = self._file.read_samples(first, count)
            yield piece.reshape(count, -1)[:, self._column]


def _check_format(datatype: object) -> None:
    if not _COMPLEX_FORMAT.fullmatch(str(datatype)):
        raise BadInput(f"{datatype!r} is not a complex SigMF format, such as {_FORMAT_EXAMPLES}")


def inspect_recording(
    recording: Recording,
    waveform: Waveform = DEFAULT_WAVEFORM,
    max_offset_cycles_per_sample: float = DEFAULT_MAX_OFFSET,
) -> Iterator[Sighting]:
    """Every burst that has the preamble, whether or not the rest can be decoded."""
    receiver = Receiver(waveform, max_offset_cycles_per_sample)
    for piece in recording.pieces():
        yield from (_sighting(each, recording) for each in receiver.receptions(piece))
    yield from (_sighting(each, recording) for each in receiver.receptions(None))


def _sighting(reception: Reception, recording: Recording) -> Sighting:
    burst, layout, frame = reception.burst, reception.layout, reception.frame
    cycles = frame.cfo_cycles_per_sample if frame else burst.rad_per_sample / (2 * math.pi)
    return Sighting(
        start=burst.start,
        time_s=burst.start / recording.sample_rate_hz,
        cfo_hz=round(cycles * recording.sample_rate_hz, 1),
        snr_db=round((frame or burst).snr_db, 1),
        score=round(burst.score, 1),
        mcs=layout.mcs.name if layout else None,
        payload_bytes=layout.payload_bytes if layout else None,
        decoded=frame is not None if layout else None,
    )
