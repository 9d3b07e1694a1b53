"""Grouping, ordering and partitioning of keys, alike in every process."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from numbers import Number, Real
from operator import eq, itemgetter, le
from types import GeneratorType
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from hcmr_app.values.codec import Pair, decode_pairs, encode
from hcmr_app.values.job_errors import brief
from hcmr_app.values.kinds import SCALARS, Boxed, snapshot
from phy.arrays import Indices

type Hashes = NDArray[np.uint64]  # [key]
type Groups = defaultdict[Any, list[Any]]

_HASH_MASK = 2**64 - 1
_INCOMPARABLE = (TypeError, ValueError, ArithmeticError)  # the last from Decimal("NaN")
_MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's odd multipliers


def as_pairs(given: Iterable[Pair] | Mapping[Any, Any]) -> Iterable[Pair]:
    """Take what a job's function gave. A dict stands for its items."""
    if type(given) is GeneratorType or not isinstance(given, Mapping):
        return given
    return given.items()


def as_pair(pair: Any) -> Pair:
    """Refuse what Python would unpack as a pair although it is none, such as "to"."""
    if isinstance(pair, str | bytes | bytearray | Mapping | Set):
        raise TypeError(f"{brief(pair)} is not a pair")
    key, value = pair
    return key, value


def add_pairs(groups: Groups, pairs: Iterable[Pair]) -> None:
    """Keys that are equal in Python are one key, as in a dict."""
    for pair in pairs:
        key, value = pair if type(pair) is tuple else as_pair(pair)
        if type(value) not in SCALARS:
            value = snapshot(value)
        try:
            groups[key].append(value)
        except TypeError:
            groups[Boxed(key)].append(value)


def with_one_nan(groups: Groups) -> Groups:
    """Join the keys that differ only in which NaN they hold. A dict tells those apart."""
    if not holds_nan(list(groups)):
        return groups
    joined: Groups = defaultdict(list)
    for key, values in groups.items():
        joined[Boxed(key) if holds_nan([key]) else key] += values
    return joined


def holds_nan(keys: list[Any]) -> bool:
    kinds = set(map(type, keys))
    if kinds <= {str, int, bytes}:
        return False
    if kinds == {tuple}:
        return holds_nan(list(chain.from_iterable(keys)))
    inside = [part for key in keys if isinstance(key, tuple | frozenset) for part in key]
    return not all(map(eq, keys, keys, strict=True)) or holds_nan(inside)


def hash_keys(keys: Sequence[Any]) -> Hashes:
    hashes = _stable_hashes(keys)
    for mixer in _MIXERS:
        hashes = (hashes ^ (hashes >> np.uint64(29))) * np.uint64(mixer)
    return hashes


def hash_partition(hashes: Hashes, shares: Sequence[float]) -> Indices:
    """Give each key's reduce function, [key]."""
    return np.searchsorted(np.cumsum(shares[:-1]), hashes / 2.0**64, side="right")


def canonical_order(keys: Sequence[Any], hashes: Hashes) -> Indices:
    """Order keys by hash, which is quicker than comparing them, and ties by their encoding."""
    order = np.argsort(hashes)
    tied = hashes[order[1:]] == hashes[order[:-1]]
    places = np.flatnonzero(np.append(tied, False) | np.append(False, tied))
    order[places] = sorted(order[places], key=lambda index: (hashes[index], encode(keys[index])))
    return order


def unseeded_hash(item: Any) -> int:
    """Python's `hash`, but alike in every process. Numbers hash as they do in Python."""
    if isinstance(item, tuple):
        return hash(tuple(map(unseeded_hash, item)))
    own = hash(item)
    if isinstance(item, str | bytes | frozenset | np.datetime64 | None) or item != item:
        mixed = _stable_hash(item)
        for mixer in _MIXERS:
            mixed = (mixed ^ (mixed >> 29)) * mixer & _HASH_MASK
        return (mixed ^ (mixed >> 32)) >> 1
    return own


def _stable_hashes(keys: Sequence[Any]) -> Hashes:
    """`_stable_hash` of each key, with no Python call for each of the usual ones."""
    with suppress(TypeError, UnicodeEncodeError):
        return np.fromiter(map(crc32, map(str.encode, keys)), np.uint64, len(keys))
    kinds = set(map(type, keys))
    if kinds == {tuple} and keys[0] and len(set(map(len, keys))) == 1:
        columns = (list(map(itemgetter(index), keys)) for index in range(len(keys[0])))
        keys = list(zip(*(_stable_hashes(column).tolist() for column in columns), strict=True))
    elif kinds != {int}:
        return np.fromiter(map(_stable_hash, keys), np.uint64, len(keys))
    return np.fromiter(map(hash, keys), np.int64, len(keys)).view(np.uint64)


def _stable_hash(key: Any) -> int:
    """Python's own hash is seeded for text, but not for numbers and tuples of them."""
    if type(key) is int:
        return hash(key) & _HASH_MASK
    if isinstance(key, str):
        return crc32(key.encode(errors="surrogatepass"))
    if isinstance(key, tuple):
        return hash(tuple(map(_stable_hash, key))) & _HASH_MASK
    if isinstance(key, frozenset):
        return sum(map(_stable_hash, key)) & _HASH_MASK
    if isinstance(key, Boxed):
        return _stable_hash(key.frozen)
    if isinstance(key, type):  # which marks a kind of boxed key
        return _stable_hash(key.__name__)
    if isinstance(key, np.datetime64) and key == key:  # equal moments may differ in unit
        seconds = key.astype("M8[s]")
        return _stable_hash((seconds.view(np.int64), (key - seconds).astype("m8[ns]").item()))
    if isinstance(key, np.generic):
        key = key.item() if key.dtype.kind in "biufc" else key
    if isinstance(key, Number):
        return hash(key) & _HASH_MASK if key == key else 0  # NaN hashes by its address
    return crc32(encode(key))


def sort_values(values: list[Any]) -> None:
    """Sort ascending. Where Python cannot compare items, their kind decides first."""
    try:
        values.sort()
        if _ascends(values):
            return
    except _INCOMPARABLE:
        pass
    values.sort(key=_rank)


def sort_by_key(pairs: list[Pair]) -> None:
    with suppress(*_INCOMPARABLE):
        pairs.sort(key=itemgetter(0))
        if _ascends(list(map(itemgetter(0), pairs))):
            return
    pairs.sort(key=lambda pair: _rank(pair[0]))


def joined_pairs(outputs: Iterable[bytes]) -> list[Pair]:
    """Decode the reduce functions' outputs, and sort them all by key."""
    pairs = list(chain.from_iterable(map(decode_pairs, outputs)))
    sort_by_key(pairs)
    return pairs


def _ascends(items: list[Any]) -> bool:
    """A NaN or a set raises no error in a sort, but leaves the items around it out of order."""
    return len(items) < 2 or type(items[0]) is str or all(map(le, items, items[1:], strict=False))


def _rank(item: Any) -> tuple[Any, ...]:
    if isinstance(item, str):
        return 1, item
    if isinstance(item, tuple | list):
        return 3, [_rank(part) for part in item]
    if isinstance(item, np.datetime64 | np.timedelta64):
        return (5, item.dtype.kind, item) if item == item else (6, encode(item))
    if isinstance(item, Real | Decimal | np.bool_):
        number = item.item() if isinstance(item, np.generic) else item
        return (0, 0, number) if item == item else (0, 1)  # NaN follows the numbers
    if isinstance(item, bytes):
        return 2, item
    if isinstance(item, Set):
        return 4, len(item), encode(item)  # so a subset comes first
    return 6, encode(item)
