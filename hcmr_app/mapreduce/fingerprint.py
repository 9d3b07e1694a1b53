"""Recognising a job given from Python, so that a checkpoint is used only by the job that made it.

A pickle will not do: it changes with the hash seed and with the lines above a function.
"""

import os
import sys
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from hashlib import sha256
from logging import Logger
from pathlib import Path
from threading import Lock, RLock
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from hcmr_app.mapreduce.user_code import names_in
from hcmr_app.values.codec import encode
from hcmr_app.values.kinds import SCALARS, Unsupported
from phy.plugins.files import is_own
from phy.plugins.shipping import UNPICKLABLE, pickled

_PLUMBING = (Logger, type(Lock()), type(RLock()))  # cannot change a job's results
_BASES: dict[type, Any] = {str: str.__str__, int: int, float: float, bytes: bytes, bytearray: bytes}


def fingerprint(item: Any) -> bytes:
    """Digest data, or the user's code with all the data and code that it refers to."""
    try:
        return _digest(item, {})
    except (*UNPICKLABLE, RuntimeError):
        return os.urandom(16)  # it cannot be recognised again, so no checkpoint will match


def reached_code(item: Any) -> list[ModuleType | CodeType]:
    """List the modules and the code that `fingerprint` meets."""
    seen: dict[int, tuple[int, Any]] = {}
    with suppress(*UNPICKLABLE, RuntimeError):
        _digest(item, seen)
    return [found for _, found in seen.values() if isinstance(found, ModuleType | CodeType)]


def _digest(item: Any, seen: dict[int, tuple[int, Any]]) -> bytes:
    if id(item) in seen:
        return b"seen as number %d" % seen[id(item)][0]
    with suppress(Unsupported, RecursionError):
        return sha256(encode(_as_plain_data(item))).digest()
    seen[id(item)] = len(seen), item  # which keeps its id from being used again
    parts = [_digest(part, seen) for part in _parts(item)]
    return sha256(b"".join(sorted(parts) if isinstance(item, set | frozenset) else parts)).digest()


def _as_plain_data(item: Any) -> Any:
    """Take subclasses of the built-in types for those types, as stored digests do."""
    if type(item) in SCALARS or isinstance(item, np.generic):
        return item
    if isinstance(item, dict):
        return dict(map(_as_plain_data, item.items()))
    for kind in (tuple, list, set, frozenset):
        if isinstance(item, kind):
            return kind(map(_as_plain_data, item))
    for scalar, plain in _BASES.items():
        if isinstance(item, scalar):
            return plain(item)
    if isinstance(item, deque):
        raise Unsupported.of(item)
    return item


def _parts(item: Any) -> list[Any]:
    if isinstance(item, list | tuple | set | frozenset):
        return list(item)
    if isinstance(item, Mapping):
        return list(item.items())
    if isinstance(item, partial):
        return [item.func, item.args, item.keywords]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, CodeType):
        return [item.co_code, item.co_names, *item.co_consts]
    if isinstance(item, ModuleType):
        file = Path(getattr(item, "__file__", None) or "")
        return [item.__name__, file.read_bytes() if is_own(item) and file.is_file() else None]
    if isinstance(item, FunctionType):
        return _function_parts(item)
    if isinstance(item, type):
        own = is_own(sys.modules.get(item.__module__))
        return _class_parts(item) if own else [item.__module__, item.__qualname__]
    if isinstance(item, _PLUMBING):
        return []
    if hasattr(item, "__wrapped__"):  # such as a static method or a cached function
        return [item.__wrapped__]
    if isinstance(item, property):
        return [item.fget]
    if getattr(item, "__dict__", None) or is_own(sys.modules.get(type(item).__module__)):
        return [type(item), item.__getstate__()]
    return [pickled(item)]


def _function_parts(function: FunctionType) -> list[Any]:
    names = names_in(function.__code__) if is_own(sys.modules.get(function.__module__)) else ()
    parts = [function.__code__, function.__defaults__, function.__kwdefaults__]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is still empty
            parts.append(cell.cell_contents)
    return parts + [function.__globals__.get(name) for name in sorted(names)]


def _class_parts(kind: type) -> list[Any]:
    members = vars(kind).items()
    return [*kind.__bases__, *(m for m in members if not m[0].startswith("_") or callable(m[1]))]
