"""Starts flowgraphs/channel.py under an interpreter that has GNU Radio, and talks to it."""

import os
import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import zmq

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.helper import Helper, HelperEnded
from phy.radio.gnuradio import FLOWGRAPHS

PROGRAM = FLOWGRAPHS / "channel.py"

_INPUTS = ("samples", "fraction", "turns", "noise", "radiated", "air")
_OUTPUTS = ("converted", "arrived")
_ALIGNMENT = 16  # of pieces, so that SIMD rounding does not depend on what else is in a batch
_POLL_MS = 50
_PATIENCE_S = 60


def interpreters() -> list[str]:
    """Where GNU Radio may be, the likeliest first."""
    tool = shutil.which("gnuradio-config-info")
    beside_tool = tool and str(Path(tool).with_name("python3"))
    found = (beside_tool, "/usr/bin/python3", sys.executable, shutil.which("python3"))
    return list(dict.fromkeys(path for path in found if path and os.path.exists(path)))


def start_flowgraph(
    parameters: dict[str, Any], python: str | None = None, program: Path = PROGRAM
) -> "Flowgraph":
    failures = []
    for candidate in [os.path.expanduser(python)] if python else interpreters():
        try:
            helper = Helper(candidate)
            helper.open(f"{program}:Server", parameters, timeout_s=_PATIENCE_S)
            return Flowgraph(helper)
        except (OSError, ImportError, RuntimeError) as error:
            failures.append(f"{candidate}: {getattr(error, 'strerror', error)}")
    raise BadInput(
        f"GNU Radio did not start ({'; '.join(failures)}).\nInstall it (apt install gnuradio),"
        " set gnuradio_python to an interpreter that has it, or use --radio sim."
    )


class Flowgraph:
    def __init__(self, helper: Helper) -> None:
        self._helper, self.process = helper, helper.process
        self.version, self.folder = self._call("describe")
        self._buffers: dict[str, np.ndarray] = {}
        self._context = zmq.Context()
        self._context.sndtimeo = self._context.rcvtimeo = _POLL_MS
        self._sockets = {name: self._context.socket(zmq.PUSH) for name in _INPUTS}
        for name in _INPUTS:
            self._sockets[name].bind(f"ipc://{self.folder}/{name}")
        for name in _OUTPUTS:
            self._sockets[name] = self._context.socket(zmq.PULL)
            self._sockets[name].connect(f"ipc://{self.folder}/{name}")

    def close(self) -> None:
        self._context.destroy(linger=0)
        self._helper.close()

    def set_link_taps(self, taps: Complex) -> None:
        self._call("set_link_taps", taps.tolist())

    def run(
        self, output: str, targets: Sequence[Complex], history: int, **inputs: Sequence[np.ndarray]
    ) -> None:
        """Pass pieces of signal through one chain, and write what comes out to `targets`.

        Piece n ends at the same item in every stream. It is as long as its target, or has up to
        `history` samples more in front to fill a filter. Whatever lies between pieces is ignored.
        """
        sizes = [-(-(len(target) + history) // _ALIGNMENT) * _ALIGNMENT for target in targets]
        ends = list(accumulate(sizes))
        for name, pieces in inputs.items():
            stream = self._stream(name, ends[-1], pieces[0].dtype)
            for piece, end in zip(pieces, ends, strict=True):
                stream[end - len(piece) : end] = piece
            # A source that has split a message waits for another before it passes on the rest,
            # so the last message is one item, which cannot be split.
            self._wait(self._sockets[name].send, stream[:-1].data, copy=False)
            self._wait(self._sockets[name].send, stream[-1:].data)
        stream = self._stream(output, ends[-1], targets[0].dtype)
        missing = stream.data.cast("B")
        while missing:
            part = self._wait(self._sockets[output].recv, copy=False).buffer
            missing[: len(part)] = part
            missing = missing[len(part) :]
        for target, end in zip(targets, ends, strict=True):
            target[:] = stream[end - len(target) : end]

    def _stream(self, name: str, count: int, dtype: np.dtype) -> np.ndarray:
        """Buffers are kept, because fresh pages cost more than the copies into them."""
        if len(self._buffers.get(name, ())) < count:
            self._buffers[name] = np.zeros(count + count // 4, dtype)
        return self._buffers[name][:count]

    def _wait(self, transfer: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        """Send or receive, for as long as the program lives."""
        for _ in range(1000 * _PATIENCE_S // _POLL_MS):
            with suppress(zmq.Again):
                return transfer(*arguments, **options)
            self._call("describe")
        raise RunFailed("GNU Radio gave no samples: run again, or use --radio sim")

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return self._helper.call(method, *arguments, timeout_s=_PATIENCE_S)
        except HelperEnded as end:
            raise RunFailed(f"GNU Radio stopped ({end}): run again, or use --radio sim") from None
