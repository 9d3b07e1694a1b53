"""The user's own files that a run executes or reads, so that old and new results are never mixed.

An audit hook sees each file as it is executed, or as the user's code opens it, however late and in
whichever folder. Modules that were imported before the run are found through the import statements
that name them.
"""

import builtins
import dis
import hashlib
import os
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path
from types import CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any

from phy.errors import RunFailed
from phy.plugins.files import is_own, is_own_path

type Code = dict[str, str]  # each file's SHA-256 by its full path, or by "//HOST/path" elsewhere

_LOCK = threading.RLock()
_logs: dict[int, Code] = {}
_written: set[str] = set()  # by the user's code during the run, so they are not its data
_bytecode_was_off = False
_PACKAGES = ("hcmr_app", "mac", "phy")
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/")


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
                _written.clear()


def note(code: Code, host: str | None = None) -> None:
    """Add to the open logs what another process has used."""
    prefix = "" if host in (None, socket.gethostname()) else f"//{host}"
    with _LOCK:
        for log in _logs.values():
            for path, digest in code.items():
                if path not in _written and log.setdefault(prefix + path, digest) != digest:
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
        _note_code(file, None)


def changed(code: Mapping[str, str]) -> list[str]:
    """List this host's files that are gone, or no longer as they were."""
    local = (path for path in code if not path.startswith("//"))
    return [path for path in local if _digest(path) != code[path]]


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
        if not _logs:
            return
        if event == "exec" and is_own_path(file := arguments[0].co_filename):
            _note_code(file, arguments[0])
        elif event == "open" and _is_users_call(sys._getframe().f_back):
            _note_data(arguments[0], written=bool(arguments[2] & (os.O_TRUNC | os.O_CREAT)))
        elif event == "sqlite3.connect" and _is_users_call(sys._getframe().f_back):
            _note_data(arguments[0], written=False)

    sys.addaudithook(audit)


def _is_users_call(frame: FrameType | None) -> bool:
    """Whether this comes, perhaps through libraries, from code of the user's that hcmr called."""
    from_user = False
    while frame:
        module = frame.f_globals.get("__name__") or "__main__"
        if module.partition(".")[0] in _PACKAGES:
            return from_user
        if module.startswith("importlib._bootstrap") and not from_user:
            return False
        from_user |= module == "__main__" or is_own_path(frame.f_code.co_filename)
        frame = frame.f_back
    return False


def _note_data(file: Any, written: bool) -> None:
    if isinstance(file, int):
        return
    path = os.path.realpath(os.fsdecode(file))
    if written:
        _written.add(path)
    elif path not in _written and is_own_path(path) and not path.startswith(_SYSTEM_FOLDERS):
        _note_file(path)


def _note_code(file: str, code: CodeType | None) -> None:
    if _note_file(os.path.realpath(file)):
        with suppress(SyntaxError, ValueError):  # such as an extension module
            note_used(code or compile(Path(file).read_bytes(), file, "exec"))


def _note_file(path: str) -> bool:
    """Tell whether the file was new to any log."""
    with _LOCK:
        lacking = [log for log in _logs.values() if path not in log]
        if not lacking or not (digest := _digest(path)):
            return False
        for log in lacking:
            log[path] = digest
    return True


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


def _digest(path: str) -> str:
    if os.path.isfile(path):  # reading a pipe would empty it
        with suppress(OSError), open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return ""
