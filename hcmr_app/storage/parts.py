"""The text of part files: a key, a tab and a value on each line."""

from collections import OrderedDict, deque
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np

from hcmr_app.values.keys import sort_values

_ESCAPES = (("\\", "\\\\"), ("\t", "\\t"), ("\r", "\\r"), ("\n", "\\n"))


def part_name(function: int) -> str:
    return f"part-{function:05d}"


def render_pairs(keys: Sequence[Any], values: Sequence[Any]) -> bytes:
    lines = map("{}\t{}\n".format, _fields(keys), _fields(values), strict=True)
    return "".join(lines).encode(errors="backslashreplace")  # for lone surrogates only


def _fields(items: Sequence[Any]) -> list[str]:
    if set(map(type, items)) <= {int, float}:
        with suppress(ValueError):
            return list(map(str, items))
    fields = [item if type(item) is str else literal(item) for item in items]
    joined = "".join(fields)
    for character, escape in _ESCAPES:
        if character in joined:
            fields = [field.replace(character, escape) for field in fields]
    return fields


def literal(item: Any) -> str:
    """Spell an item as Python does, but with arrays in full and sets and dicts in order."""
    if type(item) is int:
        return str(item if item.bit_length() <= 64 else Decimal(item))  # str limits an int's digits
    if isinstance(item, tuple):
        return f"({_listed(item)}{',' if len(item) == 1 else ''})"
    if isinstance(item, list | deque):
        return f"[{_listed(item)}]"
    if isinstance(item, np.ndarray | np.generic):
        return literal(item.tolist()) if item.dtype.kind in "biuUS" else _inexact(item)
    if isinstance(item, dict):
        keys = item if isinstance(item, OrderedDict) else _ascending(item)
        entries = (f"{literal(key)}: {literal(item[key])}" for key in keys)
        return f"{{{', '.join(entries)}}}"
    if isinstance(item, set | frozenset):
        return f"{{{_listed(_ascending(item))}}}" if item else "set()"
    if isinstance(item, bytearray):
        return repr(bytes(item))
    return repr(item) if isinstance(item, str | bytes) else str(item)


def _inexact(item: Any) -> str:
    return f"[{', '.join(map(_inexact, item))}]" if item.ndim else str(item)


def _listed(items: Sequence[Any]) -> str:
    return ", ".join([repr(item) if type(item) is str else literal(item) for item in items])


def _ascending(items: Any) -> list[Any]:
    ordered = sorted(items, key=literal)
    sort_values(ordered)
    return ordered
