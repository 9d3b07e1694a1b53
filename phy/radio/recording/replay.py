"""Plays a node's recording back as its radio, for as long as the run makes the recorded calls."""

from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.interface import Capture, RadioGone, RadioInfo, SamplesLost
from phy.radio.measured import MAX_ANTENNAS
from phy.radio.recording.recorder import FORMAT, SAMPLE_TYPE, Call, Header, data_path, journal_path

_SEND_TOLERANCE = 0.01  # of a send's energy; rounding on another CPU stays far below it
_ANSWERS = {"now": int, "send": bool, "capture": bool, "collect": list}


def find_journal(folder: str | Path, node: int) -> Path:
    """`folder` holds the recordings, or is the run's folder just above them."""
    folder = Path(folder).expanduser()
    path = journal_path(folder, node)
    return path if path.exists() else journal_path(folder / "recording", node)


class ReplayRadio:
    """A radio that answers from the recording of `node` in `folder`."""

    def __init__(self, folder: str | Path, node: int) -> None:
        self._node, self._path = node, find_journal(folder, node)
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
            self._check_release(self._decode(line, Header))
            fields = {"antennas": 1} | self._decode(line, dict)
            try:
                stated = [fields[name] for name in RadioInfo._fields]
                self.info = msgspec.convert(stated, RadioInfo)
            except (KeyError, msgspec.ValidationError) as error:
                raise _damaged(self._path, f"line 1 lacks a good {error}") from None
            if not 1 <= self.info.antennas <= MAX_ANTENNAS:
                raise _damaged(self._path, f"line 1 has {self.info.antennas} antennas")
            on_error.pop_all()

    def _check_release(self, header: Header) -> None:
        if header.format != FORMAT:
            raise BadInput(f"{self._path} has format {header.format}, not {FORMAT}: upgrade hcmr")
        if header.release != version("hcmr"):
            release = header.release or "0.1.0"
            raise BadInput(
                f"{self._path.parent} was recorded by hcmr {release}, and a replay repeats that"
                f" release's protocol.\nReplay it with hcmr {release}, or record the run again."
                " `hcmr inspect` still reads its samples."
            )

    def now(self) -> int:
        return self._answer("now")

    def send(self, start: int, samples: Complex) -> bool:
        if not self._answer("send", start, samples.shape[-1]):
            return False
        recorded = self._read("tx", samples.shape[-1])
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
            raise (RadioGone if call.gone else RunFailed)(call.failed)
        if not isinstance(call.answer, _ANSWERS[name]):
            raise _damaged(self._path, f"line {self._line_number} lacks its answer")
        return call.answer

    def _decode[Line](self, line: bytes, kind: type[Line]) -> Line:
        try:
            return msgspec.json.decode(line, type=kind)
        except (msgspec.DecodeError, UnicodeError) as error:
            raise _damaged(self._path, f"line {self._line_number}: {error}") from None

    def _read(self, direction: str, count: int) -> Complex:
        if not count:
            return np.zeros(self.info.shape(0), np.complex64)
        path = data_path(self._path.parent, self._node, direction)
        offset = self._offsets[direction]
        self._offsets[direction] += count * self.info.antennas * SAMPLE_TYPE.itemsize
        try:
            if not offset < self._offsets[direction] <= path.stat().st_size:
                raise _damaged(path, "it ends early")
            stored = np.fromfile(path, SAMPLE_TYPE, count * self.info.antennas, offset=offset)
            return np.ascontiguousarray(stored.reshape(self.info.shape(count), order="F"))
        except OSError as error:
            raise _damaged(path, str(error.strerror)) from None

    def _divergence(self, how: str) -> BadInput:
        return BadInput(
            f"node {self._node} diverged from line {self._line_number} of {self._path}: {how}.\n"
            "Replay needs the recorded run's job, input and settings."
        )


def _describe(name: str, arguments: list[int]) -> str:
    return f"{name}({', '.join(map(str, arguments))})"


def _damaged(path: Path, why: str) -> BadInput:
    return BadInput(f"{path} is damaged ({why}): copy the whole recording again")
