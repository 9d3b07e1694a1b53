"""Calling a Python function from inside a kernel, which then needs no compiling for it."""

import ctypes
import math
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic


class Callback:
    """A kernel runs the function by `call(address)`, and its caller then calls `check`.

    No exception can pass through a kernel, so after one the kernel gets only NaN.
    """

    def __init__(self, function: Callable[[], float]) -> None:
        self._function, self._raised = function, list[BaseException]()
        self._pointer = ctypes.CFUNCTYPE(ctypes.c_double)(self._guarded)
        self.address = ctypes.cast(self._pointer, ctypes.c_void_p).value

    def check(self) -> None:
        if self._raised:
            raise self._raised.pop()

    def _guarded(self) -> float:
        try:
            return math.nan if self._raised else self._function()
        except BaseException as error:
            self._raised.append(error)
            return math.nan


@intrinsic
def call(_: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), []).as_pointer()
        return builder.call(builder.inttoptr(values[0], function), [])

    return types.float64(types.intp), emit
