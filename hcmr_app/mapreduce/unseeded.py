"""Gives a job's `partition` a `hash` that is alike in every process.

Python seeds the hash of text anew in each process, so `hash(key) % count` would split a key
between parts. Only copies of the job's functions see the other `hash`. Replacing the built-in one
would lose the entries of every dict whose keys have a `__hash__` that calls it.
"""

import sys
from collections.abc import Callable
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

from hcmr_app.mapreduce.keys import unseeded_hash
from hcmr_app.mapreduce.user_code import names_in
from phy.plugins.files import is_own


def unseeded(function: Callable[..., Any]) -> Callable[..., Any]:
    """Copy a function that calls `hash`, itself or through the user's other functions."""
    return _rebound(function, {})


def calls_hash(function: Any) -> bool:
    return _rebound(function, {}) is not function


def _rebound(item: Any, done: dict[int, Any]) -> Any:
    if item is hash:
        return unseeded_hash
    if isinstance(item, partial):
        inner = _rebound(item.func, done)
        return item if inner is item.func else partial(inner, *item.args, **item.keywords)
    if isinstance(item, MethodType):
        inner = _rebound(item.__func__, done)
        return item if inner is item.__func__ else MethodType(inner, item.__self__)
    if not (isinstance(item, FunctionType) and is_own(sys.modules.get(item.__module__))):
        return item
    if id(item) not in done:
        done[id(item)] = item  # a function may call itself
        done[id(item)] = _copy(item, done)
    return done[id(item)]


def _copy(function: FunctionType, done: dict[int, Any]) -> FunctionType:
    names, scope = names_in(function.__code__), {"hash": hash} | function.__globals__
    changes = {
        name: rebound
        for name in sorted(names & scope.keys())
        if (rebound := _reached(scope[name], names, done)) is not scope[name]
    }
    cells = function.__closure__ or ()
    closure = tuple(_cell(cell, done) for cell in cells)
    if not changes and all(new is old for new, old in zip(closure, cells, strict=True)):
        return function
    copy = FunctionType(function.__code__, scope | changes, None, function.__defaults__, closure)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _reached(item: Any, names: set[str], done: dict[int, Any]) -> Any:
    """As `_rebound`, but also follow `helper.function` into a module of the user's."""
    if not (isinstance(item, ModuleType) and is_own(item)):
        return _rebound(item, done)
    members = vars(item)
    changes = {name: _rebound(members[name], done) for name in sorted(names & members.keys())}
    if all(changes[name] is members[name] for name in changes):
        return item
    copy = ModuleType(item.__name__)
    vars(copy).update(members | changes)
    return copy


def _cell(cell: CellType, done: dict[int, Any]) -> CellType:
    try:
        rebound = _rebound(cell.cell_contents, done)
    except ValueError:  # it is still empty
        return cell
    return cell if rebound is cell.cell_contents else CellType(rebound)
