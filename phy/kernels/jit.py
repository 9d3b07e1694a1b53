"""The decorators for every Numba kernel in the product, and the notice that compiling has begun."""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from phy.kernels import products
from phy.kernels.sources import digest

_NOTICE = "hcmr: compiling signal-processing code for this machine; this happens once."
# Fused multiply-adds and reordered sums, but NaN and infinity keep their meaning.
_FAST_MATH = {"contract", "reassoc", "nsz", "arcp"}
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
_kernels: set[Callable[..., Any]] = set()


def _is_first_compiling() -> bool:
    """Of these sources, by a note in Numba's cache. Later commands compile only a little more."""
    newest = max(file.stat().st_mtime for file in Path(__file__).parents[1].rglob("*.py"))
    with suppress(OSError, RuntimeError):  # No folder can be written, so each process compiles.
        note = Path(numba.njit(cache=True)(read_only).stats.cache_path) / "compiled.txt"
        sources = f"{sys.version} {numba.__version__} {newest}"
        if note.exists() and note.read_text() == sources:
            return False
        note.write_text(sources)
    return True


class _CompilationNotice(event.Listener):
    """Numba raises `numba:compile` only after it has missed its cache."""

    shown = False

    def on_start(self, compilation: event.Event) -> None:
        if not self.shown and compilation.data["dispatcher"] in _kernels:
            self.shown = True
            if _is_first_compiling():
                print(_NOTICE, file=sys.stderr, flush=True)

    def on_end(self, compilation: event.Event) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


def kernel(function: Callable[..., Any], cache: bool = True, **options: Any) -> Any:
    """Compile on first use and cache on disk. `options` are `numba.njit`'s."""
    compile_ = partial(numba.njit, function, **(_OPTIONS | options))
    compiled = None
    products.functions.add(function)
    versions = np.__version__, numba.config.BOUNDSCHECK, int(numba.config.OPT)
    if cache and (made_from := digest(Path(function.__code__.co_filename), *versions)):
        # Numba names a kernel's files after it, so it cannot find one made from other sources.
        function.__qualname__ += f"_{made_from}"
        with suppress(RuntimeError):  # No folder can be written, so each process compiles.
            compiled = compile_(cache=True)
    _kernels.add(compiled := compiled or compile_())
    return compiled


subkernel = partial(kernel, cache=False, no_cpython_wrapper=True, _nrt=False)
"""A kernel that only other kernels call, and that neither allocates nor returns arrays.

It is quicker to compile and to call, since it has no Python entry and counts no references.
"""
inlined_subkernel = partial(subkernel, forceinline=True)
"""A subkernel that is copied into every caller, however long it is."""
kernel_part = partial(kernel, cache=False, inline="always")
"""A part of one kernel that stands in a function of its own. It is not compiled apart."""
exact_subkernel = partial(subkernel, fastmath=False)
"""A subkernel that rounds every float operation as written, and so alike on every CPU."""


def read_only(values: Any, dtype: type[np.generic]) -> Any:
    """A contiguous read-only view, so that writable and read-only input share one compilation."""
    view = np.ascontiguousarray(values, dtype).view()
    view.setflags(write=False)
    return view
