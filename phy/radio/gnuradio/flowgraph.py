"""Starts flowgraphs/channel.py under an interpreter that has GNU Radio, and talks to it."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import zmq

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed

PROGRAM = Path(__file__).resolve().parents[3] / "flowgraphs" / "channel.py"

_INPUTS = ("samples", "fraction", "turns", "noise", "radiated", "air")
_OUTPUTS = ("converted", "arrived")
_ALIGNMENT = 16  # of pieces, so that SIMD rounding does not depend on what else is in a batch
_POLL_MS = 50
_PATIENCE_S = 60
_MAX_TEMP_PATH = 60  # a Unix socket's whole path must fit in about 104 bytes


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
            return Flowgraph(candidate, program, parameters)
        except OSError as error:
            failures.append(f"{candidate}: {error.strerror}")
        except _Stopped as error:
            failures.append(f"{candidate}: {error.reason}")
    raise BadInput(
        f"GNU Radio did not start ({'; '.join(failures)}).\nInstall it (apt install gnuradio),"
        " set gnuradio_python to an interpreter that has it, or use --radio sim."
    )


class _Stopped(RunFailed):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason

    def __str__(self) -> str:
        return f"GNU Radio stopped ({self.reason}): run again, or use --radio sim"


class Flowgraph:
    """The sockets lie in a private folder. The program ends by itself if this process dies."""

    def __init__(self, python: str, program: Path, parameters: dict[str, Any]) -> None:
        short = len(os.fsencode(tempfile.gettempdir())) <= _MAX_TEMP_PATH
        folder = tempfile.mkdtemp(prefix="hcmr-", dir=None if short else "/tmp")
        self._log = Path(folder, "log")
        self._failure: str | None = None
        self._buffers: dict[str, np.ndarray] = {}
        context = zmq.Context()
        context.sndtimeo = context.rcvtimeo = _POLL_MS
        processes: list[subprocess.Popen] = []
        self._sockets: dict[str, zmq.Socket] = {}
        self.close = weakref.finalize(self, _release, processes, context, self._sockets, folder)
        try:
            for name in ("control", *_INPUTS):
                self._sockets[name] = context.socket(zmq.PAIR if name == "control" else zmq.PUSH)
                self._sockets[name].bind(f"ipc://{folder}/{name}")
            with self._log.open("wb") as log:
                self.process = subprocess.Popen(
                    [python, program, folder, str(os.getpid()), json.dumps(parameters)],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    start_new_session=True,  # Ctrl-C is for the parent to handle
                )
            processes.append(self.process)
            self.version = self._wait(self._sockets["control"].recv_string)
            for name in _OUTPUTS:
                self._sockets[name] = context.socket(zmq.PULL)
                self._sockets[name].connect(f"ipc://{folder}/{name}")
        except BaseException:
            self.close()
            raise

    def set_link_taps(self, taps: Complex) -> None:
        self._wait(self._sockets["control"].send, taps.tobytes())
        self._wait(self._sockets["control"].recv)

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
        deadline = time.monotonic() + _PATIENCE_S
        while self._failure is None:
            with suppress(zmq.Again):
                return transfer(*arguments, **options)
            status = self.process.poll()
            if status is not None and status < 0:
                self._failure = f"killed by signal {-status}"
            elif status is not None:
                lines = self._log.read_text(errors="replace").strip().splitlines()
                self._failure = lines[-1] if lines else f"exit status {status}"
            elif time.monotonic() > deadline:
                self._failure = f"no answer in {_PATIENCE_S} s"
        raise _Stopped(self._failure)


def _release(
    processes: list[subprocess.Popen],
    context: zmq.Context,
    sockets: dict[str, zmq.Socket],
    folder: str,
) -> None:
    for process in processes:
        process.kill()
        process.wait()
    for socket in sockets.values():
        socket.close(linger=0)
    context.term()
    shutil.rmtree(folder, ignore_errors=True)
