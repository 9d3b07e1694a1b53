"""Keys and values as bytes: MessagePack, with tags for the types that it lacks.

Equal data gives equal bytes in every process, which XOR and subtraction depend on.
Decoding builds plain data only, and never runs code. An item keeps its type, or is refused.
"""

from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from enum import IntEnum
from fractions import Fraction
from itertools import chain
from operator import attrgetter
from typing import Any

import numpy as np
from msgpack import unpackb
from msgspec import Raw, msgpack

from hcmr_app.values.kinds import (
    SCALARS,
    Boxed,
    Unsupported,
    introduce,
    is_named_tuple,
    named_tuple_class,
)
from phy.arrays import Bytes

type Buffer = bytes | Bytes
type Pair = tuple[Any, Any]

ORDERED_KINDS = ({str}, {int}, {bytes})  # among each of which Python's own order is total
_SCALARS_AND_TUPLES = SCALARS | {tuple}
_NATIVE_INTEGERS = range(-(2**63), 2**64)
_FACTORIES = (None, bool, int, float, complex, str, bytes, tuple, list, dict, set, Counter, deque)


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
    NAMED_TUPLE = 12
    COUNTER = 13
    ORDERED_DICT = 14
    DEFAULT_DICT = 15
    DEQUE = 16
    BYTE_ARRAY = 17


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
    if kind is tuple:
        return _lower_each(item)
    if kind in _KINDS:
        tag, content, _ = _KINDS[kind]
        return {tag: content(item)}
    if kind in (np.str_, np.bytes_):
        return _lower(item.item())
    if isinstance(item, np.generic):
        return {Tag.NUMPY_SCALAR: _lower_array(item)}
    if is_named_tuple(kind) and kind.__eq__ is tuple.__eq__ and not getattr(item, "__dict__", 0):
        return {Tag.NAMED_TUPLE: [introduce(kind), _lower_each(item)]}
    raise Unsupported.of(item)


def _lower_items(item: dict[Any, Any]) -> list[Any]:
    return _lower_each(item.items())


def _lower_dict(item: dict[Any, Any]) -> list[Any]:
    return _lower_each(sorted(item.items(), key=lambda entry: encode(entry[0])))


def _lower_default_dict(item: defaultdict[Any, Any]) -> list[Any]:
    if item.default_factory not in _FACTORIES:
        raise Unsupported("a defaultdict whose default is not a plain type, such as int or list")
    return [_FACTORIES.index(item.default_factory), _lower_items(item)]


def _lower_set(item: Iterable[Any]) -> list[Any]:
    return _lower_each(canonical(item))


def _lower_array(item: np.ndarray | np.generic) -> list[Any]:
    if item.dtype.kind in "OVT":
        raise Unsupported(f"a NumPy array of {item.dtype}")
    return [item.dtype.str, item.shape, item.tobytes()]


def _lift(tagged: list[tuple[int, Any]]) -> Any:
    ((tag, content),) = tagged
    return _LIFTERS[tag](content)


def _lift_array(content: tuple[Any, ...]) -> Any:
    dtype, shape, data = content
    return np.frombuffer(data, dtype).reshape(shape).copy()


# Each type's tag, what gives its content, and what makes it again from that
_KINDS: dict[type, tuple[Tag, Callable[[Any], Any], Callable[[Any], Any]]] = {
    list: (Tag.LIST, _lower_each, list),
    dict: (Tag.DICT, _lower_dict, dict),
    set: (Tag.SET, _lower_set, set),
    frozenset: (Tag.FROZENSET, _lower_set, frozenset),
    complex: (Tag.COMPLEX, attrgetter("real", "imag"), lambda parts: complex(*parts)),
    Fraction: (
        Tag.FRACTION,
        lambda item: _lower_each(item.as_integer_ratio()),
        lambda ratio: Fraction(*ratio),
    ),
    Decimal: (Tag.DECIMAL, str, Decimal),
    np.ndarray: (Tag.ARRAY, _lower_array, _lift_array),
    Boxed: (Tag.BOXED, lambda item: encode(item.key), lambda data: Boxed(decode(data))),
    Counter: (Tag.COUNTER, _lower_items, lambda items: Counter(dict(items))),
    OrderedDict: (Tag.ORDERED_DICT, _lower_items, OrderedDict),
    defaultdict: (
        Tag.DEFAULT_DICT,
        _lower_default_dict,
        lambda content: defaultdict(_FACTORIES[content[0]], content[1]),
    ),
    deque: (Tag.DEQUE, lambda item: [_lower_each(item), item.maxlen], lambda both: deque(*both)),
    bytearray: (Tag.BYTE_ARRAY, bytes, bytearray),
}
_LIFTERS: dict[int, Callable[[Any], Any]] = {
    **{tag: lift for tag, _, lift in _KINDS.values()},
    Tag.LONG_INTEGER: lambda content: int(content, 16),
    Tag.NUMPY_SCALAR: lambda content: _lift_array(content)[()],
    Tag.SURROGATE_TEXT: lambda content: content.decode(errors="surrogatepass"),
    Tag.NAMED_TUPLE: lambda content: tuple.__new__(named_tuple_class(content[0]), content[1]),
}
