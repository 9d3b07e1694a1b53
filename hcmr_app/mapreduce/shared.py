"""A stage's output as every node holds it, once the reducers have sent it over the air."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from hcmr_app.mapreduce.codec import SCALARS, Buffer, decode_pairs
from hcmr_app.mapreduce.keys import sort_by_key


class Shared(Mapping[Any, Any]):
    """A read-only mapping from key to value, in order of key. It is decoded when first read."""

    def __init__(self, outputs: Iterable[Buffer] = ()) -> None:
        self.outputs = tuple(map(bytes, outputs))  # of each reduce function

    @cached_property
    def _values(self) -> dict[Any, Any]:
        pairs = list(chain.from_iterable(map(decode_pairs, self.outputs)))
        sort_by_key(pairs)
        return {key: _read_only(value) for key, value in pairs}

    def __getitem__(self, key: Any) -> Any:
        return self._values[key]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Shared, (self.outputs,)

    def __repr__(self) -> str:
        return repr(self._values)


NOTHING_SHARED = Shared()


def _read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value.flags.writeable = False
    elif type(value) not in SCALARS and isinstance(value, tuple | list | dict):
        for part in value.values() if isinstance(value, dict) else value:
            _read_only(part)
    return value
