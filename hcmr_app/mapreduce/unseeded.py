"""Gives a job's `partition` a `hash` that is alike in every process.

Python seeds the hash of text anew in each process, so `hash(key) % count` would split a key
between parts. While `partition` runs, the user's modules that it reaches have another `hash`.
"""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any

from hcmr_app.mapreduce.user_code import names_in, reached
from hcmr_app.values.keys import unseeded_hash

_partitioning = ContextVar("partitioning", default=False)  # so other threads notice nothing


@contextmanager
def unseeded(partition: Any) -> Iterator[None]:
    functions = [item for item in reached(partition) if isinstance(item, FunctionType)]
    scopes = [
        function.__globals__
        for function in functions
        if "hash" in names_in(function.__code__) and "hash" not in function.__globals__
    ]
    for scope in scopes:
        scope["hash"] = _hash
    try:
        with _partitioning.set(True):
            yield
    finally:
        for scope in scopes:
            scope.pop("hash", None)


def _hash(item: Any) -> int:
    """An object's `__hash__` keeps Python's own, or the dicts that hold it would lose it."""
    in_dunder = sys._getframe(1).f_code.co_name == "__hash__"
    return unseeded_hash(item) if _partitioning.get() and not in_dunder else hash(item)
