"""A program from flowgraphs/, served by an interpreter that has GNU Radio."""

import os
import shutil
import sys
from pathlib import Path
from typing import Any

from phy.errors import BadInput, RunFailed
from phy.helper import Helper, HelperEnded

_PATIENCE_S = 60


def interpreters() -> list[str]:
    """Where GNU Radio may be, the likeliest first."""
    tool = shutil.which("gnuradio-config-info")
    beside_tool = tool and str(Path(tool).with_name("python3"))
    found = (beside_tool, "/usr/bin/python3", sys.executable, shutil.which("python3"))
    return list(dict.fromkeys(path for path in found if path and os.path.exists(path)))


class Flowgraph:
    """The program's `Server`, under `python` or else the first interpreter that can open it.

    `cure` ends the message if the process dies, or is killed for not answering.
    """

    def __init__(
        self, program: Path, *arguments: Any, python: str | None, cure: str, quiet: bool = True
    ) -> None:
        self._helper = _start(program, arguments, python, quiet)
        self._cure = cure
        self.process = self._helper.process
        self.close = self._helper.close
        self.version: str = self.call("version")

    def call(self, method: str, *arguments: Any) -> Any:
        try:
            return self._helper.call(method, *arguments, timeout_s=_PATIENCE_S)
        except HelperEnded as end:
            raise RunFailed(f"GNU Radio stopped ({end}): {self._cure}") from None


def _start(program: Path, arguments: tuple[Any, ...], python: str | None, quiet: bool) -> Helper:
    failures = []
    for candidate in [os.path.expanduser(python)] if python else interpreters():
        try:
            helper = Helper(candidate, quiet=quiet)
            helper.open(f"{program}:Server", *arguments, timeout_s=_PATIENCE_S)
            return helper
        except Exception as error:  # a broken installation can raise anything
            failures.append(f"{candidate}: {getattr(error, 'strerror', error)}")
    raise BadInput(
        f"GNU Radio did not start ({'; '.join(failures)}).\nInstall it (apt install gnuradio),"
        " set gnuradio_python to an interpreter that has it, or use --radio sim."
    )
