"""A stage's output as every node holds it, once the reducers have sent it over the air."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np

from hcmr_app.values.codec import Buffer
from hcmr_app.values.job_errors import JobError, brief
from hcmr_app.values.keys import joined_pairs
from hcmr_app.values.kinds import SCALARS, Boxed, unbox


class Shared(Mapping[Any, Any]):
    """A read-only mapping from key to value, in order of key. It is decoded when first read."""

    def __init__(self, outputs: Iterable[Buffer] = ()) -> None:
        self.outputs = tuple(map(bytes, outputs))  # of each reduce function
        self._originals: dict[Any, Any] = {}  # copies of the values that a job could change

    @cached_property
    def _values(self) -> dict[Any, Any]:
        values = {_findable(key): value for key, value in joined_pairs(self.outputs)}
        for key, value in values.items():
            if type(value) not in SCALARS:
                fixed: dict[int, Any] = {}
                if _lock_arrays(value, fixed):
                    self._originals[key] = deepcopy(value, fixed)  # which has the very same arrays
        return values

    @cached_property
    def view(self) -> Mapping[Any, Any]:
        """Give the same mapping, in the form that is quickest to look into."""
        return self if Boxed in set(map(type, self._values)) else MappingProxyType(self._values)

    def check_unchanged(self) -> None:
        """Refuse a change to a list or a dict, which only this node would see."""
        for key, original in self._originals.items():
            with suppress(ValueError):  # from an array that is not the same one
                if self._values[key] == original:
                    continue
            raise JobError(
                f"The job changed shared[{brief(unbox(key))}], which is read-only. Change a copy."
            )

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._values[key]
        except TypeError:
            return self._values[Boxed(key)]

    def __iter__(self) -> Iterator[Any]:
        return map(unbox, self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.outputs,)

    def __repr__(self) -> str:
        return f"Shared({list(self.items())})"


NOTHING_SHARED = Shared()


def _findable(key: Any) -> Any:
    try:
        hash(key)
    except TypeError:
        return Boxed(key)
    return key


def _lock_arrays(value: Any, fixed: dict[int, Any]) -> bool:
    """Make arrays read-only, and list all that cannot change. Tell if anything else still can."""
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    if not isinstance(value, tuple | list | deque | dict):
        if isinstance(value, set | bytearray):
            return True
        fixed[id(value)] = value
        return False
    parts = value.values() if isinstance(value, dict) else value
    changeable = [_lock_arrays(part, fixed) for part in parts if type(part) not in SCALARS]
    return any(changeable) or not isinstance(value, tuple)
