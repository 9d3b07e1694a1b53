"""Starting a helper process, and calling the object in it.

Unlike those of `multiprocessing`, it neither imports the user's script again nor inherits open
radios, may run under another interpreter, and ends with its parent however that ends.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from phy import errors
from phy.helper import server

PIPE_BYTES = 1 << 18
_BROKEN = (EOFError, OSError, ValueError, pickle.UnpicklingError)  # a pipe, ended or closed


class HelperEnded(errors.RunFailed):
    """The process is gone. The text says why."""


class _Replies(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module == server.PROGRAM_MODULE:  # which cannot import our errors, so has namesakes
            return getattr(errors, name, errors.RunFailed)
        return super().find_class(module, name)


class Helper:
    """Starts at once, so that several can load side by side; `open` then waits for it.

    `python` is another interpreter, which gets none of our import path. With `quiet`, what the
    process prints is kept only to explain its end.
    """

    def __init__(
        self,
        python: str | None = None,
        environment: Mapping[str, str] | None = None,
        quiet: bool = True,
    ) -> None:
        path = {"PYTHONPATH": os.pathsep.join(entry or os.getcwd() for entry in sys.path)}
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self._reason = ""
        self.process: subprocess.Popen[Any] = subprocess.Popen(
            [python or sys.executable, "-u", server.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log if quiet else None,
            env={**os.environ, **({} if python else path), **(environment or {})},
            pipesize=PIPE_BYTES,
            start_new_session=True,  # Ctrl-C is for the parent to handle
        )

    def open(self, factory: str, *arguments: Any, timeout_s: float | None = None) -> None:
        """Make the object, with `factory` as in "package.module:Name" or "/path/file.py:Name"."""
        try:
            self.call("", factory, *arguments, timeout_s=timeout_s)
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *arguments: Any, timeout_s: float | None = None) -> Any:
        """Give the method's result or raise its exception. A timeout kills the process."""
        pipes: Any = self.process
        watch = timeout_s and threading.Timer(timeout_s, self._give_up, [timeout_s])
        with self._lock:
            try:
                if watch:
                    watch.start()
                server.send(pipes.stdin, (method, arguments))
                reply = _Replies(pipes.stdout).load()
            except _BROKEN:
                raise HelperEnded(self._why_it_ended()) from None
            finally:
                if watch:
                    watch.cancel()
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self, kill: bool = False) -> None:
        """Return once the object has closed, even if another thread is inside a call."""
        if kill:
            self.process.kill()
        self._end()
        with self._lock:
            self._reason = self._reason or "it was closed"
            for file in filter(None, (self.process.stdout, self._log)):
                file.close()

    def _end(self) -> int:
        pipes: Any = self.process
        with suppress(OSError):
            pipes.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            return self.process.wait(server.GRACE_S)
        self.process.kill()
        return self.process.wait()

    def _give_up(self, timeout_s: float) -> None:
        self._reason = f"no answer in {timeout_s:g} s"
        self.process.kill()

    def _why_it_ended(self) -> str:
        if not self._reason:
            status = self._end()
            self._log.seek(0)
            lines = self._log.read().decode(errors="replace").strip().splitlines()
            last = lines[-1] if lines else f"exit status {status}"
            self._reason = f"killed by signal {-status}" if status < 0 else last
        return self._reason
