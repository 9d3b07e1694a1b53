"""Each device is served by a process of its own.

Its streams then never wait for the interpreter lock while the node maps or decodes. And however
the node ends, even by SIGKILL, the process sees its connection close and mutes the device.
"""

import sys
from contextlib import suppress
from functools import partial
from typing import Any

from phy.errors import BadInput, RunFailed
from phy.helper import Helper, HelperEnded
from phy.radio.interface import RadioGone, RadioInfo


class HostedRadio:
    """The node's end: the methods of `kind(settings, node)`, carried to its process.

    That radio has a `name`, and keeps in `found` what closing puts back. The node has a copy, in
    case the process is killed.
    """

    def __init__(self, kind: type, settings: Any, node: int) -> None:
        self._kind, self.name = kind, f"node {node}"
        self.helper = _host(kind, settings, node)
        attribute = partial(self._call, "__getattribute__")
        self.name = attribute("name")
        self.info: RadioInfo = attribute("info")
        self._reopening: tuple[Any, ...] = (kind, settings, node, attribute("found"))

    def __getattr__(self, method: str) -> Any:
        if not callable(getattr(self._kind, method, None)):
            raise AttributeError(method)
        return partial(self._call, method)

    def close(self) -> None:
        """Return once the device is muted, even if another thread is inside a call."""
        self.helper.close()
        reopening, self._reopening = self._reopening, ()
        if reopening and self.helper.process.returncode:  # it was killed; opening anew mutes
            with suppress(BadInput, RunFailed):
                _host(*reopening).close()

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return self.helper.call(method, *arguments)
        except HelperEnded as error:
            raise RadioGone(
                f"The process that served {self.name} has ended ({error}). "
                "Run `hcmr doctor` on the unit."
            ) from None


def _host(*arguments: Any) -> Helper:
    helper = Helper()
    helper.open(f"{__name__}:serve", *arguments)
    return helper


def serve(kind: type, *arguments: Any) -> Any:
    sys.setswitchinterval(0.0005)  # well under a block, so the stream threads are never held up
    return kind(*arguments)
