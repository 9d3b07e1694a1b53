"""Compiled kernels on disk, each named after the content of everything that went into it.

Numba copies callees and global constants into a kernel, yet its own cache watches only the file
that defines the kernel. This one follows the names that the kernel uses, through any file. Moving
code or editing comments compiles nothing, and checkouts can share one `NUMBA_CACHE_DIR`.
"""

import hashlib
import inspect
import os
import pickle
import sys
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core import caching, compiler, config, serialize
from numba.extending import is_jitted
from numba.misc.appdirs import user_cache_dir

_LIBRARIES = {"numba", "llvmlite", "numpy", "scipy", *sys.stdlib_module_names}
_VERSIONS_KEPT = 32


def _digest(*parts: Any) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _in_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


def _names(code: CodeType) -> tuple[str, ...]:
    """The globals and attributes that a function and those nested in it mention."""
    nested = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return sum(map(_names, nested), code.co_names)


class _Fingerprints:
    """Digests of values, and of all the code and constants that they lead to."""

    def __init__(self, follow_extensions: bool = True) -> None:
        self._follow_extensions = follow_extensions
        self._known: dict[Any, str] = {}

    def of(self, value: Any, names: tuple[str, ...] = (), path: tuple[Any, ...] = ()) -> Any:
        """Should `value` be a module, `names` may be read from it, and `path` led to it."""
        if isinstance(value, ModuleType):
            if _in_library(value.__name__) or value in path:
                return value.__name__
            used = [name for name in names if name in vars(value)]
            return [(name, self.of(vars(value)[name], names, (*path, value))) for name in used]
        if isinstance(value, np.ndarray | np.generic):
            content = hashlib.sha256(value.tobytes()).hexdigest()
            return str(value.dtype), value.shape, value.strides, content
        if isinstance(value, tuple | list):
            return getattr(value, "_fields", ()), [self.of(item, names) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(repr(self.of(item)) for item in value)
        if isinstance(value, dict):
            return self.of(list(value.items()))
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_argcount, self.of(value.co_consts)
        if isinstance(value, numba.types.Type):
            inner = [getattr(value, name, ()) for name in ("fields", "types", "dispatcher")]
            return value.name.partition(" at 0x")[0], self.of(inner)
        if not callable(value):
            return repr(value)
        if value not in self._known:
            self._known[value] = "itself"
            self._known[value] = self._of_callable(value)
        return self._known[value]

    def of_kernel(self, dispatcher: Any) -> str:
        """What compiling it now would give."""
        return _digest(self.of(dispatcher.targetoptions), self._of_function(dispatcher.py_func))

    def _of_callable(self, value: Any) -> str:
        if is_jitted(value):
            # Once compiled, a callee keeps the constants that it had then.
            earlier = getattr(value._cache, "compiled_as", ())
            return _digest(sorted({self.of_kernel(value), *earlier}))
        value = inspect.unwrap(value)
        module = getattr(value, "__module__", None) or type(value).__module__
        name = module, getattr(value, "__name__", "")
        if _in_library(module) or hasattr(value, "_fields"):
            return _digest(name, getattr(value, "_fields", ()))
        if self._follow_extensions:
            nearby = getattr(sys.modules.get(module), "__dict__", {}).values()
            functions = [f for f in nearby if inspect.isfunction(f) and f.__module__ == module]
            alone = _Fingerprints(follow_extensions=False).of(value)
            return _digest(alone, _extensions(tuple(functions)))
        if isinstance(value, FunctionType):
            return _digest(name, self._of_function(value))
        members = [(k, v) for k, v in sorted(vars(value).items()) if not k.startswith("_")]
        return _digest(name, self.of([members, value.__init__]))

    def _of_function(self, function: FunctionType) -> Any:
        code, scope, names = function.__code__, function.__globals__, _names(function.__code__)
        constants = [None if value is function.__doc__ else value for value in code.co_consts]
        cells = [cell.cell_contents for cell in function.__closure__ or ()]
        used = {name: scope[name] for name in names if name in scope}
        inputs = [constants, function.__defaults__, cells, *used.items()]
        return code.co_code, names, code.co_varnames, self.of(inputs, names)


@cache
def _extensions(functions: tuple[FunctionType, ...]) -> str:
    """A kernel does not name the overloads and operators that it uses, so a module counts whole."""
    return _digest(_Fingerprints(follow_extensions=False).of(functions))


class KernelCache(caching.NullCache):
    """Takes the place of a dispatcher's own cache. Nothing is stored unless `on_disk`."""

    def __init__(self, dispatcher: Any, on_disk: bool) -> None:
        self._dispatcher = dispatcher
        function = dispatcher.py_func
        self._stem = f"{function.__module__}.{function.__name__}"
        self._file_names: dict[Any, str] = {}
        self.compiled_as: set[str] = set()
        source = Path(inspect.getfile(function))
        self._folders = [Path(config.CACHE_DIR or source.parent / "__pycache__")]
        self._folders.append(Path(user_cache_dir("hcmr", appauthor=False)))
        if not on_disk:
            self._folders.clear()

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba calls this before every compilation."""
        context.refresh()
        prints = _Fingerprints()
        own = prints.of_kernel(self._dispatcher)
        self.compiled_as.add(own)
        tools = sys.version, numba.__version__, np.__version__, context.codegen().magic_tuple()
        switches = config.BOUNDSCHECK, int(config.OPT), config.DEBUGINFO_DEFAULT
        key = _digest(own, prints.of(signature), tools, switches)
        name = self._file_names[signature] = f"{self._stem}-{key[:32]}.nbc"
        for folder in self._folders:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                stored = pickle.loads((folder / name).read_bytes())
                return compiler.CompileResult._rebuild(context, *stored)
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        """Write to the first folder that allows it; with none, each process compiles afresh."""
        if compiled.library.has_dynamic_globals:
            return
        for folder in self._folders:
            draft = folder / f"{self._stem}-{uuid.uuid4().hex}.draft"
            with suppress(OSError):
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(serialize.dumps(compiled._reduce()))
                draft.replace(folder / self._file_names[signature])
                versions = sorted(folder.glob(f"{self._stem}-*"), key=os.path.getmtime)
                for old in versions[:-_VERSIONS_KEPT]:
                    old.unlink()
                return
