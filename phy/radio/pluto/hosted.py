"""Each unit is served by a process of its own.

Its streams then never wait for the interpreter lock while the node maps or decodes. And however
the node ends, even by SIGKILL, the process sees its connection close and mutes the unit.
"""

import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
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
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class HostedRadio:
    """The node's end: a PlutoRadio's methods, carried to its process."""

    def __init__(self, settings: PlutoSettings, node: int) -> None:
        self.uri = settings.uris[node - 1]
        self._lock = threading.Lock()
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the process)
        self._connection, far_end = Pipe()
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
            self._connection.close()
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
                self._connection.send((method, arguments))
                result = self._connection.recv()
            except (EOFError, OSError):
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
    connection, radio = Connection(descriptor), None
    try:
        with suppress(EOFError, ConnectionError):
            while True:
                method, arguments = connection.recv()
                try:
                    if method == "open":
                        radio = PlutoRadio(*arguments)
                        connection.send(radio.info)
                    else:
                        connection.send(getattr(radio, method)(*arguments))
                except (BadInput, RunFailed, SamplesLost) as error:
                    connection.send(error)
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
