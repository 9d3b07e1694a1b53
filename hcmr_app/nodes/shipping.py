"""Pickling of jobs for other processes. Such pickles cross the hosts' network, never the air."""

import io
import marshal
import pickle
from types import CodeType
from typing import Any

import cloudpickle

UNPICKLABLE = (TypeError, ValueError, pickle.PicklingError)


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if type(item) is CodeType:  # cloudpickle may drop the file's name, which errors show
            return marshal.loads, (marshal.dumps(item),)
        return super().reducer_override(item)


def pickled(item: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file).dump(item)
    return file.getvalue()
