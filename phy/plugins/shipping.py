"""Pickling of users' code for other processes. It crosses the hosts' network, never the air."""

import io
import marshal
import pickle
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

UNPICKLABLE = (TypeError, ValueError, pickle.PicklingError)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if type(item) is CodeType:  # cloudpickle may drop the file's name, which errors show
            return marshal.loads, (marshal.dumps(item),)
        return super().reducer_override(item)


@contextmanager
def sent_whole(modules: Iterable[ModuleType]) -> Iterator[None]:
    """Pickle these modules' code, not its names, so that other hosts need not have them."""
    known = cloudpickle.list_registry_pickle_by_value()
    with ExitStack() as registered:
        for module in set(modules):
            if module.__name__ not in known and sys.modules.get(module.__name__) is module:
                cloudpickle.register_pickle_by_value(module)
                registered.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def pickled(item: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(item)
    return file.getvalue()
