"""Each unit is served by a process of its own.

Its streams then never wait for the interpreter lock while the node maps or decodes. And however
the node ends, even by SIGKILL, the process sees its connection close and mutes the unit.
"""

import sys
from contextlib import suppress
from functools import partial
from typing import Any

from phy.errors import BadInput, RunFailed
from phy.helper import Helper, HelperEnded
from phy.radio.interface import RadioGone, RadioInfo
from phy.radio.pluto.radio import PlutoRadio
from phy.radio.pluto.settings import PlutoSettings


class HostedRadio:
    """The node's end: a PlutoRadio's methods, carried to its process. It opens muted."""

    def __init__(self, settings: PlutoSettings, node: int) -> None:
        self.uri = settings.uris[node - 1]
        self.helper = _host(settings, node)
        self._opened_with: tuple[PlutoSettings, int] | None = (settings, node)
        self.info: RadioInfo = self._call("__getattribute__", "info")

    def __getattr__(self, method: str) -> Any:
        if not callable(getattr(PlutoRadio, method, None)):
            raise AttributeError(method)
        return partial(self._call, method)

    def close(self) -> None:
        """Return once the unit is muted, even if another thread is inside a call."""
        self.helper.close()
        opened_with, self._opened_with = self._opened_with, None
        if opened_with and self.helper.process.returncode:  # it was killed; opening anew mutes
            with suppress(BadInput, RunFailed):
                _host(*opened_with).close()

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return self.helper.call(method, *arguments)
        except HelperEnded as error:
            raise RadioGone(
                f"The process that served {self.uri} has ended ({error}). "
                "Run `hcmr doctor` on the unit."
            ) from None


def _host(settings: PlutoSettings, node: int) -> Helper:
    helper = Helper()
    helper.open(f"{__name__}:serve", settings, node)
    return helper


def serve(settings: PlutoSettings, node: int) -> PlutoRadio:
    sys.setswitchinterval(0.0005)  # well under a block, so the stream threads are never held up
    return PlutoRadio(settings, node)
