"""Each unit is served by a process of its own.

Its streams then never wait for the interpreter lock while the node maps or decodes. And however
the node ends, even by SIGKILL, the process sees its connection close and mutes the unit.
"""

import pickle
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from phy.arrays import Complex
from phy.errors import BadInput, RunFailed
from phy.radio.interface import Capture, RadioInfo, SamplesLost
from phy.radio.pluto.settings import PlutoSettings

PACKAGE_ROOT = Path(__file__).resolve().parents[3]
SERVE = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from phy.radio.pluto.hosted import serve; serve(int(sys.argv[2]))"
)
SOCKET_BYTES = 1 << 20
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Wire:
    """One end of a private socket pair. Samples pass through it with few copies."""

    def __init__(self, end: socket.socket) -> None:
        with end:  # the file keeps the socket open
            end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
            self._file = end.makefile("rwb")

    def send(self, message: object) -> None:
        pickle.dump(message, self._file, protocol=5)
        self._file.flush()

    def receive(self) -> Any:
        try:
            return pickle.load(self._file)
        except pickle.UnpicklingError:
            raise EOFError from None

    def close(self) -> None:
        with suppress(OSError):
            self._file.close()


class HostedRadio:
    """The node's end: a PlutoRadio's methods, carried to its process."""

    def __init__(self, settings: PlutoSettings, node: int) -> None:
        self.uri = settings.uris[node - 1]
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        near_end, far_end = socket.socketpair()
        self._wire = Wire(near_end)
        with far_end:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", SERVE, str(PACKAGE_ROOT), str(far_end.fileno())],
                pass_fds=[far_end.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,  # libiio prints its own errors
                start_new_session=True,  # a terminal's Ctrl-C must not cut the muting short
            )
        self._opened_with: tuple[PlutoSettings, int] | None = None
        try:
            self.info: RadioInfo = self._call("open", settings, node)
            self._opened_with = settings, node
        except BaseException:
            self.close()
            raise

    def now(self) -> int:
        return self._call("now")

    def send(self, start: int, samples: Complex) -> bool:
        return self._call("send", start, samples)

    def capture(self, start: int, count: int) -> bool:
        return self._call("capture", start, count)

    def collect(self, until: int) -> list[Capture]:
        return self._call("collect", until)

    def prepare(self, step: str) -> dict[str, Any]:
        return self._call("prepare", step)

    def status(self) -> dict[str, Any]:
        return self._call("status")

    def close(self) -> None:
        """Return once the unit is muted, even if another thread is inside a call."""
        self.process.terminate()
        self.process.wait()
        with self._lock:
            self._wire.close()
            self._log.close()
            opened_with, self._opened_with = self._opened_with, None
        if opened_with and self.process.returncode:  # it was killed, and opening anew mutes
            with suppress(BadInput, RunFailed):
                rescuer = HostedRadio(*opened_with)
                rescuer._opened_with = None
                rescuer.close()

    def _call(self, method: str, *arguments: Any) -> Any:
        with self._lock:
            try:
                self._wire.send((method, arguments))
                result = self._wire.receive()
            except (EOFError, OSError, ValueError):  # the last, once closed
                raise RunFailed(
                    f"The process that served {self.uri} has ended{self._last_words()}. "
                    "Run `hcmr doctor` on the unit."
                ) from None
        if isinstance(result, Exception):
            raise result
        return result

    def _last_words(self) -> str:
        if self._log.closed:
            return ""
        self._log.seek(0)
        lines = self._log.read().decode(errors="replace").splitlines()
        return f" ({lines[-1]})" if lines else ""


def open_radio(settings: PlutoSettings, node: int) -> HostedRadio:
    """Connect to this node's unit and configure it. It stays muted until `bring_up`."""
    return HostedRadio(settings, node)


def serve(descriptor: int) -> None:
    """The process's whole life: open a unit, answer calls, and mute it on every way out."""
    from phy.radio.pluto.radio import PlutoRadio

    for number in STOP_SIGNALS:
        signal.signal(number, _stop)
    sys.setswitchinterval(0.0005)  # well under a block, so the stream threads are never held up
    wire, radio = Wire(socket.socket(fileno=descriptor)), None
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                method, arguments = wire.receive()
                try:
                    if method == "open":
                        radio = PlutoRadio(*arguments)
                        wire.send(radio.info)
                    else:
                        wire.send(getattr(radio, method)(*arguments))
                except (BadInput, RunFailed, SamplesLost) as error:
                    wire.send(error)
        _ignore_signals()
    finally:
        if radio is not None:
            radio.close()


def _ignore_signals() -> None:
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _stop(*_: object) -> None:
    _ignore_signals()
    raise SystemExit
