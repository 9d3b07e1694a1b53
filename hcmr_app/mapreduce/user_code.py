"""The user's own files that a run executes, so that results of different code are never mixed.

An audit hook sees each file as it is executed, however late and from whichever folder. Modules
that were imported before the run are found through the import statements that name them.
"""

import builtins
import dis
import hashlib
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from phy.errors import RunFailed
from phy.plugins.files import is_own, is_own_path

type Code = dict[str, str]  # each file's SHA-256 by its full path, or by "//HOST/path" elsewhere

_LOCK = threading.RLock()
_logs: dict[int, Code] = {}
_bytecode_was_off = False


@contextmanager
def watching() -> Iterator[Code]:
    """Give a log that grows as the user's files are used."""
    global _bytecode_was_off
    log: Code = {}
    with _LOCK:
        _install_hook()
        if not _logs:  # cached bytecode hides an edit that keeps a file's size, within a second
            _bytecode_was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        _logs[id(log)] = log
    try:
        yield log
    finally:
        with _LOCK:
            del _logs[id(log)]
            if not _logs:
                sys.dont_write_bytecode = _bytecode_was_off


def note(code: Code, host: str | None = None) -> None:
    """Add to the open logs what another process has used."""
    prefix = "" if host in (None, socket.gethostname()) else f"//{host}"
    with _LOCK:
        for log in _logs.values():
            for path, digest in code.items():
                if log.setdefault(prefix + path, digest) != digest:
                    raise RunFailed(
                        f"{prefix}{path} has changed since the run began. Undo the change and "
                        "add --resume, or start afresh with --overwrite."
                    )


def note_used(item: ModuleType | CodeType) -> None:
    """Add a module that was imported earlier, or the modules that some code imports."""
    if isinstance(item, CodeType):
        packages = {name.partition(".")[0] for name in _imports(item)}
        for name, module in sys.modules.copy().items():
            if name.partition(".")[0] in packages and isinstance(module, ModuleType):
                note_used(module)
    elif item.__name__ != "__main__" and is_own_path(file := vars(item).get("__file__") or "<>"):
        _note_file(file, None)


def changed(code: Mapping[str, str]) -> list[str]:
    """List this host's files that are gone, or no longer as they were."""
    local = (path for path in code if not path.startswith("//"))
    return [path for path in local if _digest(_read(Path(path))) != code[path]]


def search_path() -> list[Path]:
    """Give the user's folders from which this process imports, for others to do the same."""
    return [Path(entry).absolute() for entry in sys.path if is_own_path(entry)]


def names_in(code: CodeType) -> set[str]:
    """Give the global and attribute names that code uses, its inner functions included."""
    return {name for inner in _nested(code) for name in inner.co_names}


def reached(*roots: Any) -> list[Any]:
    """List what the user's functions can name, through other functions, modules and classes."""
    found: dict[int, Any] = {}
    waiting = list(roots)
    while waiting:
        if id(item := waiting.pop()) not in found:
            found[id(item)] = item
            waiting += _named_by(item)
    return list(found.values())


def _named_by(item: Any) -> Iterator[Any]:
    if isinstance(item, partial):
        yield from (item.func, *item.args, *item.keywords.values())
    elif isinstance(item, MethodType):
        yield from (item.__func__, item.__self__)
    elif isinstance(item, FunctionType):
        if is_own(sys.modules.get(item.__module__)):
            names = names_in(item.__code__)
            named = _among(names, vars(builtins) | item.__globals__)
            for cell in item.__closure__ or ():
                with suppress(ValueError):  # it is still empty
                    named.append(cell.cell_contents)
            for module in named:  # which grows, for `package.helper.function`
                if isinstance(module, ModuleType) and is_own(module):
                    named += [m for m in _among(names, vars(module)) if id(m) not in map(id, named)]
            yield from named
    elif isinstance(item, type):
        if is_own(sys.modules.get(item.__module__)):
            yield from (member for name, member in vars(item).items() if name != "__hash__")
    else:
        yield type(item)


def _among(names: set[str], scope: Mapping[str, Any]) -> list[Any]:
    return [scope[name] for name in names & scope.keys()]


@cache
def _install_hook() -> None:
    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and _logs and is_own_path(file := arguments[0].co_filename):
            _note_file(file, arguments[0])

    sys.addaudithook(audit)


def _note_file(file: str, code: CodeType | None) -> None:
    path = Path(file).resolve()
    with _LOCK:
        lacking = [log for log in _logs.values() if str(path) not in log]
        if not lacking or (source := _read(path)) is None:
            return
        for log in lacking:
            log[str(path)] = _digest(source)
    with suppress(SyntaxError, ValueError):  # such as an extension module
        note_used(code or compile(source, file, "exec"))


def _imports(code: CodeType) -> Iterator[str]:
    """Give the names in import statements, and any text, which `import_module` may be given."""
    for inner in _nested(code):
        steps = dis.get_instructions(inner)
        yield from (step.argval for step in steps if step.opname == "IMPORT_NAME")
        if not {"import_module", "__import__"}.isdisjoint(inner.co_names):
            yield from (constant for constant in inner.co_consts if isinstance(constant, str))


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _read(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()
    return None


def _digest(source: bytes | None) -> str:
    return "" if source is None else hashlib.sha256(source).hexdigest()
