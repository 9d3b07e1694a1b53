"""A helper's process. It is run by path, and needs only the standard library of Python 3.11.

Requests come on standard input and replies go to standard output. When the input ends, however
the parent ended, the served object's `close` is called and the process exits.
"""

import os
import pickle
import pkgutil
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib.util import module_from_spec, spec_from_file_location
from queue import SimpleQueue
from typing import IO, Any

PROGRAM_MODULE = "hcmr_program"
GRACE_S = 30  # for `close`, once the parent has gone
_ENDINGS = (SystemExit, BrokenPipeError)


def send(pipe: IO[bytes], message: Any) -> None:
    """Pickle straight into the pipe, so that large values are not copied."""
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def _open(factory: str, *arguments: Any) -> Any:
    place, _, name = factory.rpartition(":")
    if place.endswith(".py"):
        spec: Any = spec_from_file_location(PROGRAM_MODULE, place)
        place, sys.modules[PROGRAM_MODULE] = PROGRAM_MODULE, module_from_spec(spec)
        spec.loader.exec_module(sys.modules[place])
    return pkgutil.resolve_name(f"{place}:{name}")(*arguments)


def _read(pipe: IO[bytes], requests: SimpleQueue[Any]) -> None:
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            requests.put(pickle.load(pipe))
    requests.put(None)
    if os.name == "posix":  # elsewhere a signal would skip `close`
        os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_S)
    os._exit(1)


def _handle_stops(handler: Any) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, name, signal.SIGTERM), handler)


def _stop(*_: object) -> None:
    _handle_stops(signal.SIG_IGN)
    raise SystemExit


def _serve() -> None:
    inward, outward = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # what the object prints must not reach the replies
    requests: SimpleQueue[Any] = SimpleQueue()
    served = None
    try:
        _handle_stops(_stop)
        threading.Thread(target=_read, args=(inward, requests), daemon=True).start()
        for method, arguments in iter(requests.get, None):
            try:
                if method:
                    reply = getattr(served, method)(*arguments)
                else:
                    served, reply = _open(*arguments), None
            except Exception as error:
                reply = error
            send(outward, reply)
            del arguments, reply
        _stop()
    except _ENDINGS:
        _handle_stops(signal.SIG_IGN)
    finally:
        getattr(served, "close", bool)()
    os._exit(0)  # the object's threads and sockets could block an orderly exit


if __name__ == "__main__":
    _serve()
