"""Grouping, ordering and partitioning of keys, alike in every process."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from numbers import Number, Real
from operator import itemgetter
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from hcmr_app.mapreduce.codec import Boxed, Pair, decode, encode
from phy.arrays import Indices

Hashes = NDArray[np.uint64]  # [key]
Groups = defaultdict[Any, list[Any]]

_HASH_MASK = 2**64 - 1
_MIXERS = (0xBF58476D1CE4E5B9, 0x94D049BB133111EB)  # SplitMix64's odd multipliers


def add_pairs(groups: Groups, pairs: Iterable[Pair]) -> None:
    """Keys that are equal in Python are one key, as in a dict."""
    for key, value in pairs:
        try:
            groups[key].append(value)
        except TypeError:
            groups[Boxed(encode(key))].append(value)


def unbox(key: Any) -> Any:
    return decode(key.encoded) if type(key) is Boxed else key


def function_shares(functions: int, nodes: int) -> tuple[float, ...]:
    """Give each reduce function's share of the keys, such that all nodes reduce equally much."""
    return tuple(
        1 / (nodes * len(range(function % nodes, functions, nodes)))
        for function in range(functions)
    )


def hash_keys(keys: Sequence[Any]) -> Hashes:
    try:
        hashes = np.fromiter(map(crc32, map(str.encode, keys)), np.uint64, len(keys))
    except (TypeError, UnicodeEncodeError):
        hashes = np.fromiter(map(_stable_hash, keys), np.uint64, len(keys))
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
    if isinstance(key, np.generic):
        key = key.item() if key.dtype.kind in "biufc" else key
    if isinstance(key, Number):
        return hash(key) & _HASH_MASK if key == key else 0  # NaN hashes by its address
    return crc32(encode(key))


def sort_values(values: list[Any]) -> None:
    """Sort ascending. Where Python cannot compare items, their kind decides first."""
    try:
        values.sort()
    except (TypeError, ValueError):
        values.sort(key=_rank)


def sort_by_key(pairs: list[Pair]) -> None:
    try:
        pairs.sort(key=itemgetter(0))
    except (TypeError, ValueError):
        pairs.sort(key=lambda pair: _rank(pair[0]))


def _rank(item: Any) -> tuple[int, Any]:
    if isinstance(item, Real):
        return 0, item
    if isinstance(item, str):
        return 1, item
    if isinstance(item, bytes):
        return 2, item
    if isinstance(item, tuple | list):
        return 3, [_rank(part) for part in item]
    return 4, encode(item)
