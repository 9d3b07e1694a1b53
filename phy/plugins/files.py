"""Running a user's Python file, and telling its errors in terms of its own lines."""

import importlib
import inspect
import sys
import sysconfig
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from phy.errors import BadInput

MAX_MESSAGE_CHARACTERS = 300

_INSTALLED = (
    Path(sysconfig.get_path("stdlib")).resolve(),
    *(Path(__file__).resolve().parents[2] / name for name in ("hcmr_app", "mac", "phy")),
)


def is_own(module: ModuleType | None) -> bool:
    """Whether a module is the user's own rather than installed."""
    if file := getattr(module, "__file__", None):
        return is_own_path(file)
    return module is None or module.__name__ == "__main__"


@lru_cache(maxsize=4096)
def is_own_path(path: str) -> bool:
    if path.startswith("<") or "site-packages" in path or "dist-packages" in path:
        return False
    return not any(map(Path(path).resolve().is_relative_to, _INSTALLED))


@contextmanager
def importing_from(*folders: Path) -> Iterator[Callable[[], list[ModuleType]]]:
    """Give a way to list the user's modules imported so far. Forget them, so edits are seen."""
    path, before = sys.path.copy(), set(sys.modules)

    def imported() -> list[ModuleType]:
        new = (sys.modules[name] for name in sorted(sys.modules.keys() - before))
        return [m for m in new if is_own(m) and str(getattr(m, "__file__", "")).endswith(".py")]

    # Before other parts' folders, which may have modules of the same names, but after libraries.
    place = max((n for n, entry in enumerate(path, 1) if not is_own_path(entry)), default=0)
    sys.path[place:place] = map(str, folders)
    try:
        yield imported
    finally:
        for name in [name for name in sys.modules.keys() - before if _own_places(name)]:
            sys.modules.pop(name, None)
        sys.path[:] = [entry for entry in sys.path if entry in path or not is_own_path(entry)]


@contextmanager
def setting_aside(folders: Sequence[Path]) -> Iterator[None]:
    """Hide what was imported from these folders earlier, since the files may have been edited."""
    roots = [folder.resolve() for folder in folders]
    hidden = {
        name: module
        for name, module in sys.modules.copy().items()
        if not name.startswith("__")
        and any(place.is_relative_to(root) for place in _own_places(name) for root in roots)
    }
    for name in hidden:
        sys.modules.pop(name, None)
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.modules.update(hidden)


def _own_places(name: str) -> list[Path]:
    """Give a user's module's file, or the folders of a package that has no `__init__.py`."""
    fields = getattr(sys.modules.get(name), "__dict__", {})
    file = fields.get("__file__")
    if file and not str(file).endswith(".py"):  # an extension cannot be loaded twice
        return []
    with suppress(KeyError, TypeError):  # its parent has gone, or it only poses as a package
        places = [file] if file else list(fields.get("__path__", ()))
        if all(map(is_own_path, places)):
            return [Path(place).resolve() for place in places]
    return []


def run_file(path: Path, kind: str) -> tuple[ModuleType, bytes]:
    """Give the file's module and source. It is not in `sys.modules`, so it pickles by value."""
    module = ModuleType(f"hcmr_{kind}_file")
    module.__file__ = str(path.absolute())
    try:
        source = path.read_bytes()
        code = compile(source, module.__file__, "exec")
    except OSError as error:
        raise BadInput(
            f"Cannot read the {kind} {path}: {error.strerror}. Check its name."
        ) from None
    except (SyntaxError, ValueError) as error:
        line = f", line {error.lineno}" if isinstance(error, SyntaxError) else ""
        raise BadInput(f"{path}{line} is not valid Python: {error.args[0]}.") from None
    sys.modules[module.__name__] = module  # dataclasses look their module up as they are made
    try:
        exec(code, vars(module))
    except Exception as error:
        raise BadInput(f"Loading the {kind} raised {describe(error, module.__file__)}") from error
    finally:
        sys.modules.pop(module.__name__, None)
    return module, source


def source_file(item: Any) -> str | None:
    """Find where a function, a module or an object's class is written."""
    while isinstance(item, partial):
        item = item.func
    if code := getattr(inspect.unwrap(item), "__code__", None):
        return code.co_filename
    module = item if isinstance(item, ModuleType) else sys.modules.get(type(item).__module__)
    return getattr(module, "__file__", None)


def describe(error: BaseException, file: str | None) -> str | None:
    """Name the error and the last line of `file` that it passed through, if there is one."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
    if not frames:
        return None
    frame = frames[-1]
    source = f": {frame.line}" if frame.line else ""
    return f"{headline(error)} at {frame.filename}, line {frame.lineno}, in {frame.name}{source}"


def headline(error: BaseException) -> str:
    text = " ".join(str(error).split())[:MAX_MESSAGE_CHARACTERS]
    return f"{type(error).__name__} ({text})" if text else type(error).__name__
