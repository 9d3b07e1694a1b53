"""A simulated medium for nodes in other processes.

The server stands in for the air or the wires. It shares the coordinator's process, but nothing
else. Only holders of a random key, which travels over Dask, can connect.
"""

import os
import socket
import threading
from contextlib import suppress
from functools import partial
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection, answer_challenge, deliver_challenge
from typing import Any

from phy.errors import RunFailed

KEY_BYTES = 32


class MediumServer:
    def __init__(self, medium: Any, host: str) -> None:
        self._medium = medium
        self._one_at_a_time = threading.Lock()
        self._key = os.urandom(KEY_BYTES)
        self._socket = socket.create_server((host, 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def proxy(self) -> MediumProxy:
        return MediumProxy(self._socket.getsockname(), self._key)

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # wakes the thread that accepts
        self._socket.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                connection = Connection(self._socket.accept()[0].detach())
                threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: Connection) -> None:
        with connection, suppress(EOFError, OSError, AuthenticationError):
            _send_at_once(connection)
            deliver_challenge(connection, self._key)
            answer_challenge(connection, self._key)
            while True:
                method, arguments = connection.recv()
                try:
                    with self._one_at_a_time:
                        reply = getattr(self._medium, method)(*arguments)
                except Exception as error:
                    reply = error
                connection.send(reply)


class MediumProxy:
    """Has the medium's methods. It connects on first use, so each node can be sent a copy."""

    def __init__(self, address: tuple[str, int], key: bytes) -> None:
        self._address = address
        self._key = key
        self._connection: Connection | None = None

    def __getattr__(self, method: str) -> Any:
        if method.startswith("_"):
            raise AttributeError(method)
        return partial(self._call, method)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            if self._connection is None:
                self._connection = Client(self._address, authkey=self._key)
                _send_at_once(self._connection)
            self._connection.send((method, arguments))
            reply = self._connection.recv()
        except (EOFError, OSError) as error:
            host, port = self._address
            raise RunFailed(
                f"A Dask worker cannot reach the simulated medium at {host}:{port} ({error}). "
                "Run hcmr on a host that the workers can connect to."
            ) from None
        if isinstance(reply, Exception):
            raise reply
        return reply


def _send_at_once(connection: Connection) -> None:
    with socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        duplicate.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
