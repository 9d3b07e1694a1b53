"""Keeps all that passes through one node's radio.

node-N-rx.sigmf-{data,meta}   captures, a SigMF capture segment each, and a channel an antenna
node-N-tx.sigmf-{data,meta}   sends, likewise
node-N-calls.jsonl            a `Header`, then every call with its answer, for replay
"""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import asdict

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.interface import Capture, Radio, RadioGone, RadioInfo, SamplesLost

FORMAT = 1
SAMPLE_TYPE = np.dtype("<c8")


class Header(Struct):
    """The fields of `RadioInfo` stand beside these."""

    format: int
    release: str | None = None  # 0.1.0 did not say


class Call(Struct, omit_defaults=True):
    name: str
    arguments: list[int] = []  # a send's are its start and its length
    answer: int | bool | list[tuple[int, int]] | None = None  # captures as (start, length)
    lost: str | None = None  # the message of a SamplesLost
    failed: str | None = None  # or of a RunFailed
    gone: bool = False  # which was a RadioGone


def journal_path(folder: Path, node: int) -> Path:
    return folder / f"node-{node}-calls.jsonl"


def data_path(folder: Path, node: int, direction: str) -> Path:
    return folder / f"node-{node}-{direction}.sigmf-data"


class _SigmfWriter:
    """Samples go straight to disk. Only where each segment starts is kept until the end."""

    def __init__(self, folder: Path, node: int, direction: str, info: RadioInfo) -> None:
        self._path, self._info = data_path(folder, node, direction), info
        self._description = f"What node {node} {'captured' if direction == 'rx' else 'sent'}"
        self._file = self._path.open("xb")
        self._count = 0
        self._segments: list[dict[str, float]] = []

    def append(self, start: int, samples: Complex) -> None:
        if samples.size:
            self._file.write(np.ascontiguousarray(samples.T, SAMPLE_TYPE).data)
            place = {"core:sample_start": self._count, "core:global_index": int(start)}
            self._segments.append(place | {"core:frequency": float(self._info.carrier_hz)})
            self._count += samples.shape[-1]

    def close(self) -> None:
        self._file.close()
        if not self._count:  # SigMF readers refuse an empty data file
            self._path.unlink()
            return
        from sigmf import SigMFFile

        about = {
            "core:datatype": "cf32_le",
            "core:sample_rate": float(self._info.sample_rate_hz),
            "core:num_channels": self._info.antennas,
            "core:recorder": "hcmr",
            "core:description": self._description,
        }
        # `add_capture` and the schema check would each take seconds over a long run's segments.
        meta = SigMFFile({"global": about, "captures": self._segments, "annotations": []})
        meta.tofile(self._path.with_suffix(".sigmf-meta"), skip_validate=True, overwrite=True)


class RecordingRadio:
    """Wraps any radio. `close` closes that too, and finishes the SigMF files."""

    def __init__(self, radio: Radio, folder: str | Path, node: int) -> None:
        self._radio, self._folder = radio, Path(folder)
        self.info = info = radio.info
        try:
            with ExitStack() as files:
                self._folder.mkdir(parents=True, exist_ok=True)
                self._journal = files.enter_context(journal_path(self._folder, node).open("xb"))
                self._captures, self._sends = (
                    files.enter_context(closing(_SigmfWriter(self._folder, node, direction, info)))
                    for direction in ("rx", "tx")
                )
                self._note(asdict(Header(FORMAT, version("hcmr"))) | info._asdict())
                self._files = files.pop_all()
        except OSError as error:
            raise BadInput(
                f"cannot record to {error.filename} ({error.strerror}): choose another folder"
            ) from None

    def now(self) -> int:
        with self._call("now") as call:
            call.answer = reading = int(self._radio.now())
        return reading

    def send(self, start: int, samples: Complex) -> bool:
        with self._call("send", start, samples.shape[-1]) as call:
            call.answer = on_time = bool(self._radio.send(start, samples))
            if on_time:
                with self._writing():
                    self._sends.append(start, samples)
        return on_time

    def capture(self, start: int, count: int) -> bool:
        with self._call("capture", start, count) as call:
            call.answer = on_time = bool(self._radio.capture(start, count))
        return on_time

    def collect(self, until: int) -> list[Capture]:
        with self._call("collect", until) as call:
            captures = self._radio.collect(until)
            call.answer = [(int(start), samples.shape[-1]) for start, samples in captures]
            for capture in captures:
                with self._writing():
                    self._captures.append(*capture)
        return captures

    def close(self) -> None:
        try:
            self._radio.close()
        finally:
            with self._writing():
                self._files.close()

    @contextmanager
    def _call(self, name: str, *arguments: int) -> Iterator[Call]:
        call = Call(name, [int(argument) for argument in arguments])
        try:
            yield call
        except SamplesLost as error:
            call.lost = str(error)
            self._note(call)
            raise
        except RunFailed as error:
            call.failed, call.gone = str(error), isinstance(error, RadioGone)
            self._note(call)
            raise
        self._note(call)

    def _note(self, line: dict[str, Any] | Call) -> None:
        with self._writing():
            self._journal.write(
                msgspec.json.encode(line, enc_hook=lambda number: number.item()) + b"\n"
            )

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunFailed(
                f"cannot write the recording in {self._folder} ({error.strerror}):"
                " free some space, or run without --record"
            ) from None
