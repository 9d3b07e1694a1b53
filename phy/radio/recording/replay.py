"""Plays a node's recording back as its radio, for as long as the run makes the recorded calls."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.interface import Capture, RadioInfo, SamplesLost
from phy.radio.recording.recorder import FORMAT, SAMPLE_TYPE, Call, Header, data_path, journal_path

_SEND_TOLERANCE = 0.01  # of a send's energy; rounding on another CPU stays far below it
_ANSWERS = {"now": int, "send": bool, "capture": bool, "collect": list}

Line = TypeVar("Line")


class _Versioned(msgspec.Struct):
    format: int


class ReplayRadio:
    """`folder` holds the recordings, or is the run's folder just above them."""

    def __init__(self, folder: str | Path, node: int) -> None:
        folder = Path(folder).expanduser()
        self._node = node
        self._path = journal_path(folder, node)
        if not self._path.exists():
            self._path = journal_path(folder / "recording", node)
        self._line_number = 1
        self._offsets = {"rx": 0, "tx": 0}  # in bytes
        with ExitStack() as on_error:
            try:
                self._journal = on_error.enter_context(self._path.open("rb"))
            except OSError as error:
                raise BadInput(
                    f"cannot read a recording of node {node} in {folder} ({error.strerror}): give"
                    " the folder of a run that had --record and as many nodes"
                ) from None
            line = self._journal.readline()
            if (found := self._decode(line, _Versioned).format) != FORMAT:
                raise BadInput(f"{self._path} has format {found}, not {FORMAT}: upgrade hcmr")
            header = self._decode(line, Header)
            on_error.pop_all()
        self.info = RadioInfo(header.sample_rate_hz, header.carrier_hz, header.lead_samples)

    def now(self) -> int:
        return self._answer("now")

    def send(self, start: int, samples: Complex) -> bool:
        if not self._answer("send", start, len(samples)):
            return False
        recorded = self._read("tx", len(samples))
        if (
            np.linalg.norm(samples - recorded) ** 2
            > _SEND_TOLERANCE * np.linalg.norm(recorded) ** 2
        ):
            raise self._divergence(f"it sends other samples at {start}")
        return True

    def capture(self, start: int, count: int) -> bool:
        return self._answer("capture", start, count)

    def collect(self, until: int) -> list[Capture]:
        spans = self._answer("collect", until)
        return [Capture(start, self._read("rx", count)) for start, count in spans]

    def close(self) -> None:
        self._journal.close()

    def _answer(self, name: str, *arguments: int) -> Any:
        asked = _describe(name, [int(argument) for argument in arguments])
        line = self._journal.readline()
        self._line_number += 1
        if not line.strip():
            raise self._divergence(f"it calls {asked} after the recording's end")
        call = self._decode(line, Call)
        if asked != (recorded := _describe(call.name, call.arguments)):
            raise self._divergence(f"it calls {asked} where the recording has {recorded}")
        if call.lost is not None:
            raise SamplesLost(call.lost)
        if call.failed is not None:
            raise RunFailed(call.failed)
        if not isinstance(call.answer, _ANSWERS[name]):
            raise _damaged(self._path, f"line {self._line_number} lacks its answer")
        return call.answer

    def _decode(self, line: bytes, kind: type[Line]) -> Line:
        try:
            return msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise _damaged(self._path, f"line {self._line_number}: {error}") from None

    def _read(self, direction: str, count: int) -> Complex:
        if not count:
            return np.zeros(0, np.complex64)
        path = data_path(self._path.parent, self._node, direction)
        offset = self._offsets[direction]
        self._offsets[direction] += count * SAMPLE_TYPE.itemsize
        try:
            if not offset < self._offsets[direction] <= path.stat().st_size:
                raise _damaged(path, "it ends early")
            return np.fromfile(path, SAMPLE_TYPE, count, offset=offset)
        except OSError as error:
            raise _damaged(path, str(error.strerror)) from None

    def _divergence(self, how: str) -> BadInput:
        return BadInput(
            f"node {self._node} diverged from line {self._line_number} of {self._path}: {how}.\n"
            "Replay needs the recorded run's job, input, settings and version of hcmr."
        )


def _describe(name: str, arguments: list[int]) -> str:
    return f"{name}({', '.join(map(str, arguments))})"


def _damaged(path: Path, why: str) -> BadInput:
    return BadInput(f"{path} is damaged ({why}): copy the whole recording again")
