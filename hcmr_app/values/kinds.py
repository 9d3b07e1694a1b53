"""What keys and values may be, and when two keys are one."""

import math
import sys
from collections import Counter, OrderedDict, deque, namedtuple
from collections.abc import Hashable
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

type ClassName = tuple[str, str, tuple[str, ...]]  # module, qualified name, fields

SCALARS = frozenset({str, bytes, int, float, bool, type(None)})

_named_tuples: dict[ClassName, type] = {}


class Unsupported(TypeError):
    """A key or value of a type that cannot be shuffled."""

    @classmethod
    def of(cls, item: Any) -> Unsupported:
        return cls(f"an object of type {type(item).__name__}")


def snapshot(item: Any) -> Any:
    """Copy what the job could still change, such as a list that it yields and then refills."""
    if type(item) is list:
        return item[:] if SCALARS.issuperset(map(type, item)) else list(map(snapshot, item))
    try:
        hash(item)
    except TypeError:
        if type(item) is tuple:
            return tuple(map(snapshot, item))
        try:
            return deepcopy(item)
        except TypeError:  # such as a dict's keys()
            raise Unsupported.of(item) from None
    return item


class Boxed:
    """A key that a dict cannot find again, such as a list or a NaN. Equal contents are one key."""

    __slots__ = ("frozen", "key")

    def __init__(self, key: Any) -> None:
        self.frozen = _frozen(key)
        self.key = snapshot(key)

    def __hash__(self) -> int:
        return hash(self.frozen)

    def __eq__(self, other: object) -> bool:
        other = other.frozen if isinstance(other, Boxed) else other
        return (self.frozen,) == (other,)  # in a tuple, math.nan equals itself


def unbox(key: Any) -> Any:
    return snapshot(key.key) if type(key) is Boxed else key


def _frozen(key: Any) -> Any:
    """Give something hashable that is equal where the keys are. A class in it marks a kind."""
    if type(key) in SCALARS:
        return key if key == key else math.nan
    if isinstance(key, tuple):
        return tuple(map(_frozen, key))
    if isinstance(key, list | deque):
        return list if isinstance(key, list) else deque, *map(_frozen, key)
    if isinstance(key, set | frozenset):
        return frozenset(map(_frozen, key))
    if isinstance(key, dict):
        items = (_frozen(item) for item in key.items() if type(key) is not Counter or item[1])
        return dict, tuple(items) if type(key) is OrderedDict else frozenset(items)
    if isinstance(key, np.ndarray):
        flat = key.flat if key.dtype.kind in "mM" else key.ravel().tolist()
        return np.ndarray, key.shape, *map(_frozen, flat)
    if isinstance(key, bytearray):
        return bytes(key)
    if not isinstance(key, Hashable):
        raise Unsupported.of(key)
    if key == key:
        return key
    return type(key) if isinstance(key, np.datetime64 | np.timedelta64) else math.nan


def is_named_tuple(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, tuple) and hasattr(kind, "_fields")


def introduce(kind: Any) -> ClassName:
    """Give the name by which a named tuple's class travels, and know the class by it from now."""
    name = kind.__module__, kind.__qualname__, tuple(kind._fields)
    _named_tuples[name] = kind
    return name


def named_tuple_class(name: ClassName) -> type:
    """Find a class that this process has already, or else make one with the same fields."""
    if name in _named_tuples:
        return _named_tuples[name]
    kind: Any = getattr(sys.modules.get(name[0]), "__dict__", {}).get(name[1])
    return kind if is_named_tuple(kind) and kind._fields == name[2] else _stand_in(*name)


@cache
def _stand_in(module: str, qualified_name: str, fields: tuple[str, ...]) -> type:
    kind = namedtuple(qualified_name.rpartition(".")[2], fields, rename=True, module=module)  # type: ignore[misc]
    kind.__qualname__ = qualified_name
    return kind
