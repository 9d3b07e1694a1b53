"""Keys and values as bytes: MessagePack, with tags for the types that it lacks.

Equal data gives equal bytes in every process, which XOR and subtraction depend on.
Decoding builds plain data only, and never runs code.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from itertools import chain
from operator import itemgetter
from typing import Any

import numpy as np
from msgpack import unpackb
from msgspec import Raw, msgpack

from phy.arrays import Bytes

type Buffer = bytes | Bytes
type Pair = tuple[Any, Any]

SCALARS = frozenset({str, bytes, int, float, bool, type(None)})
ORDERED_KINDS = ({str}, {int}, {bytes})  # among each of which Python's own order is total
_SCALARS_AND_TUPLES = SCALARS | {tuple}
_NATIVE_INTEGERS = range(-(2**63), 2**64)


class Unsupported(TypeError):
    """A key or value of a type that cannot be shuffled."""


@dataclass(frozen=True)
class Boxed:
    """A key that Python cannot hash, such as a list, standing as its encoding."""

    encoded: bytes


class Tag(IntEnum):
    """A tuple is a MessagePack array. Any other type is a map from its tag to its content."""

    LIST = 0
    DICT = 1
    SET = 2
    FROZENSET = 3
    LONG_INTEGER = 4
    COMPLEX = 5
    FRACTION = 6
    DECIMAL = 7
    ARRAY = 8
    NUMPY_SCALAR = 9
    SURROGATE_TEXT = 10
    BOXED = 11


def encode(item: Any) -> bytes:
    return msgpack.encode(_lower(item))


def decode(data: Buffer) -> Any:
    # Unlike msgspec, which encodes faster, this library builds nested tuples itself.
    return unpackb(data, use_list=False, strict_map_key=False, object_pairs_hook=_lift)


def encode_columns(*columns: Sequence[Any]) -> bytes:
    """Encode lists as `encode` would a tuple of tuples, without a Python call for each item."""
    try:
        return msgpack.encode(list(map(_lower_column, columns)))
    except OverflowError, UnicodeEncodeError:
        return msgpack.encode([_lower_each(column) for column in columns])


def decode_columns(data: Buffer) -> list[list[Any]]:
    return list(map(list, decode(data)))


def decode_column(data: bytes, index: int) -> list[Any]:
    """Decode one column, or give nothing if there are not so many."""
    columns = msgpack.decode(data, type=list[Raw])
    return list(decode(bytes(columns[index]))) if index < len(columns) else []


def encode_pairs(pairs: Sequence[Pair]) -> bytes:
    return encode_columns([pair[0] for pair in pairs], [pair[1] for pair in pairs])


def decode_pairs(data: bytes) -> list[Pair]:
    return list(zip(*decode(data)[:2], strict=True))


def canonical(items: Iterable[Any]) -> list[Any]:
    """Put items in an order that does not depend on the order they came in."""
    ordered = list(items)
    sort_canonically([ordered])
    return ordered


def sort_canonically(groups: Iterable[list[Any]]) -> None:
    """Sort each group in place, in the quickest way that suits them all."""
    groups = [group for group in groups if len(group) > 1]
    items = list(chain.from_iterable(groups))
    key: Callable[[Any], bytes] | None = None
    if set(map(type, items)) not in ORDERED_KINDS:
        key = msgpack.encode if _is_native(items) else encode
    for group in groups:
        try:
            group.sort(key=key)
        except OverflowError, UnicodeEncodeError:
            group.sort(key=encode)


def _is_native(items: Sequence[Any]) -> bool:
    types = set(map(type, items))
    if types <= SCALARS:
        return True
    if not types <= _SCALARS_AND_TUPLES:
        return False
    tuples = items if len(types) == 1 else [item for item in items if type(item) is tuple]
    return _is_native(list(chain.from_iterable(tuples)))


def _lower_column(items: Sequence[Any]) -> Sequence[Any]:
    if _is_native(items):
        return items
    if all(type(item) is list for item in items) and _is_native(list(chain.from_iterable(items))):
        return [{Tag.LIST: item} for item in items]
    return _lower_each(items)


def _lower_each(items: Iterable[Any]) -> list[Any]:
    return [_lower(item) for item in items]


def _lower(item: Any) -> Any:
    kind = type(item)
    if kind is int:
        return item if item in _NATIVE_INTEGERS else {Tag.LONG_INTEGER: hex(item)}
    if kind is str:
        try:
            item.encode()
        except UnicodeEncodeError:
            return {Tag.SURROGATE_TEXT: item.encode(errors="surrogatepass")}
        return item
    if kind in SCALARS:
        return item
    if isinstance(item, tuple):
        return _lower_each(item)
    if isinstance(item, list):
        return {Tag.LIST: _lower_each(item)}
    if isinstance(item, dict):
        entries = sorted(((encode(key), key) for key in item), key=itemgetter(0))
        return {Tag.DICT: [[_lower(key), _lower(item[key])] for _, key in entries]}
    if isinstance(item, set | frozenset):
        return {Tag.SET if isinstance(item, set) else Tag.FROZENSET: _lower_each(canonical(item))}
    return _lower_rare(item)


def _lower_rare(item: Any) -> Any:
    if isinstance(item, str):
        return _lower(str.__str__(item))
    if isinstance(item, bytes | bytearray):
        return bytes(item)
    if type(item) is np.ndarray or isinstance(item, np.generic):
        if item.dtype.kind in "OVT":
            raise Unsupported(f"a NumPy array of {item.dtype}")
        tag = Tag.ARRAY if isinstance(item, np.ndarray) else Tag.NUMPY_SCALAR
        return {tag: [item.dtype.str, item.shape, item.tobytes()]}
    if isinstance(item, int | float):
        return _lower(int(item) if isinstance(item, int) else float(item))
    if isinstance(item, complex):
        return {Tag.COMPLEX: [item.real, item.imag]}
    if isinstance(item, Fraction):
        return {Tag.FRACTION: _lower_each(item.as_integer_ratio())}
    if isinstance(item, Decimal):
        return {Tag.DECIMAL: str(item)}
    if isinstance(item, Boxed):
        return {Tag.BOXED: item.encoded}
    raise Unsupported(f"an object of type {type(item).__name__}")


def _lift(tagged: list[tuple[int, Any]]) -> Any:
    ((tag, content),) = tagged
    return _LIFTERS[tag](content)


def _lift_array(content: tuple[Any, ...]) -> Any:
    dtype, shape, data = content
    return np.frombuffer(data, dtype).reshape(shape).copy()


_LIFTERS: dict[int, Callable[[Any], Any]] = {
    Tag.LIST: list,
    Tag.DICT: dict,
    Tag.SET: set,
    Tag.FROZENSET: frozenset,
    Tag.LONG_INTEGER: lambda content: int(content, 16),
    Tag.COMPLEX: lambda content: complex(*content),
    Tag.FRACTION: lambda content: Fraction(*content),
    Tag.DECIMAL: Decimal,
    Tag.ARRAY: _lift_array,
    Tag.NUMPY_SCALAR: lambda content: _lift_array(content)[()],
    Tag.SURROGATE_TEXT: lambda content: content.decode(errors="surrogatepass"),
    Tag.BOXED: Boxed,
}
