"""Processes that lend their cores to the nodes' map and reduce work.

They are fresh interpreters. Unlike those of `multiprocessing`, they neither import the user's
script again nor inherit open radios, and they end with their parent however it ends.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from functools import lru_cache
from queue import SimpleQueue
from typing import Any, BinaryIO

from hcmr_app.mapreduce.stages import AnyStage
from hcmr_app.runtime.nodes.shipping import UNPICKLABLE, pickled
from hcmr_app.runtime.nodes.worker import compute_here
from phy.errors import RunFailed

STANDARD_ERROR = 2
_BROKEN = (EOFError, OSError, ValueError, pickle.UnpicklingError)  # a connection, ended or closed


class Pool:
    def __init__(self) -> None:
        self._processes: list[subprocess.Popen[bytes]] = []
        self._connections: list[BinaryIO] = []
        self._idle: SimpleQueue[BinaryIO] = SimpleQueue()
        self._stage: AnyStage | None = None
        self._pickled = b""

    @classmethod
    def start(cls, size: int, stage: AnyStage) -> "Pool | None":
        """Start processes, unless the stage holds something that cannot leave this one."""
        pool = cls()
        if not pool.accept(stage):
            return None
        for _ in range(size):
            pool._add_process()
        return pool

    def accept(self, stage: AnyStage) -> bool:
        if stage is not self._stage:
            try:
                self._stage, self._pickled = stage, pickled(stage)
            except UNPICKLABLE:
                return False
        return True

    def compute(self, stage: AnyStage, method: str, *arguments: Any) -> tuple[Any, float]:
        connection = self._idle.get()
        try:
            _send(connection, (self._pickled, method, arguments))
            reply = pickle.load(connection)
        except _BROKEN:
            raise RunFailed(
                "A process that ran the job ended suddenly: it crashed, or memory ran out. "
                "Try less input, or --set processes=1."
            ) from None
        finally:
            self._idle.put(connection)
        if isinstance(reply, Exception):
            raise reply
        return reply or compute_here(stage, method, *arguments)

    def close(self) -> None:
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.communicate()
        for connection in self._connections:
            with suppress(OSError):
                connection.close()

    def _add_process(self) -> None:
        ours, theirs = socket.socketpair()
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(path or os.getcwd() for path in sys.path),
            "PYTHONHASHSEED": "0",  # holders agree even on a list made from a set
            "OPENBLAS_NUM_THREADS": "1",
        }
        with theirs:
            self._processes.append(
                subprocess.Popen(
                    [sys.executable, "-P", "-u", "-m", __name__, str(theirs.fileno())],
                    stdin=subprocess.PIPE,
                    stdout=STANDARD_ERROR,
                    env=environment,
                    pass_fds=[theirs.fileno()],
                    process_group=0,  # Ctrl-C is for the parent to handle
                )
            )
        with ours:
            self._connections.append(_stream(ours))
        self._idle.put(self._connections[-1])


def _stream(end: socket.socket) -> Any:
    return end.makefile("rwb")


def _send(connection: BinaryIO, message: Any) -> None:
    """Pickle straight into the socket, so that large values are not copied."""
    pickle.dump(message, connection, pickle.HIGHEST_PROTOCOL)
    connection.flush()


def _exit_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def _serve(connection: BinaryIO) -> None:
    load_stage = lru_cache(1)(pickle.loads)
    while True:
        stage, method, arguments = pickle.load(connection)
        reply: Any
        loaded = None
        try:
            loaded = load_stage(stage)
            reply = compute_here(loaded, method, *arguments)
        except Exception as error:
            reply = error if loaded else None  # the parent runs a stage that only it can import
        _send(connection, reply)
        del arguments, reply


if __name__ == "__main__":
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    try:
        _serve(_stream(socket.socket(fileno=int(sys.argv[1]))))
    except _BROKEN:
        os._exit(0)
