"""A seam is a place where a user's part can stand in for a built-in one."""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from phy.errors import BadInput, RunFailed, unknown_name
from phy.plugins.files import describe, headline, importing_from, is_own, run_file, source_file


class Plugin(SimpleNamespace):
    """One part: a module or an object, built in or a user's. Reports show it by its name."""

    kind: str
    name: str  # a built-in name, a file's path, or an object's name
    source: Any
    file: str | None = None  # where its mistakes are looked for
    built_in: bool = False
    digest: str = ""  # SHA-256 of a user's file and the user's modules that it loaded
    helpers: Sequence[ModuleType] = ()  # which travel with it
    folders: Sequence[Path] = ()  # from which it may import later
    bound: Mapping[str, Any] = {}  # its functions, once the user's parameters are bound to them

    __eq__, __hash__ = object.__eq__, object.__hash__  # type: ignore[assignment]

    def __str__(self) -> str:
        return self.name

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.bound.get(attribute) or getattr(self.source, attribute, default)

    def call(self, function: str, *arguments: Any, **keywords: Any) -> Any:
        with self.blamed():
            return self.get(function)(*arguments, **keywords)

    @contextmanager
    def blamed(self, *expected: type[Exception]) -> Iterator[None]:
        """Turn a user's exception into BadInput that shows its line. Ours pass unchanged."""
        passing: tuple[type[Exception], ...] = (BadInput, RunFailed, MemoryError, *expected)
        try:
            yield
        except passing:
            raise
        except (Exception, SystemExit) as error:
            signalled = isinstance(error, SystemExit) and type(error) is not SystemExit
            if self.built_in or signalled:
                raise
            cause = describe(error, self.file) or f"{headline(error)}. Check it against the manual."
            raise BadInput(f"The {self.kind} {self.name} raised {cause}") from error

    def __reduce__(self) -> tuple[Any, ...]:
        """Carry a user's code along, since other hosts may lack its files."""
        from phy.plugins.shipping import UNPICKLABLE, pickled, sent_whole

        try:
            with sent_whole(self.helpers):
                return _arrive, (pickled(vars(self)),)
        except UNPICKLABLE as error:
            raise BadInput(
                f"The {self.kind} {self.name} cannot be sent to other processes: {error}. "
                "Open files, locks and connections inside its functions, not beside them."
            ) from None


def _arrive(fields: bytes) -> Plugin:
    return Plugin(**pickle.loads(fields))


@dataclass(frozen=True)
class Seam:
    kind: str
    built_in: Mapping[str, str]  # each name's module, imported when it is first asked for
    needs: tuple[str, ...]  # a part must define at least one of these
    words: tuple[str, ...] = ()  # which a setting takes as well, though they name no part

    @property
    def names(self) -> tuple[str, ...]:
        return *self.built_in, *self.words

    def load(self, given: Any) -> Plugin:
        """Take a built-in name, the path of a .py file, a module, an object or a function."""
        if isinstance(given, Plugin):
            return given
        if isinstance(given, str) and given in self.built_in:
            module = import_module(self.built_in[given])
            return Plugin(kind=self.kind, name=given, source=module, built_in=True)
        is_path = isinstance(given, str | os.PathLike)
        plugin = self._from_file(os.fspath(given)) if is_path else self._from_object(given)
        if not any(callable(plugin.get(name)) for name in self.needs):
            raise BadInput(f"The {self.kind} {plugin} must define {' or '.join(self.needs)}.")
        return plugin

    def _from_file(self, name: str) -> Plugin:
        if not name.endswith(".py"):
            raise unknown_name(self.kind, name, self.names, ", or give a .py file")
        path = Path(name).expanduser()
        before = sys.path.copy()
        with importing_from(path.resolve().parent) as imported:
            module, source = run_file(path, self.kind)
            helpers = imported()
            folders = [Path(entry).absolute() for entry in sys.path if entry not in before]
        for helper in helpers:
            source += Path(str(helper.__file__)).read_bytes()
        digest = hashlib.sha256(source).hexdigest()
        return Plugin(
            kind=self.kind,
            name=name,
            source=module,
            file=module.__file__,
            digest=digest,
            helpers=helpers,
            folders=folders,
        )

    def _from_object(self, given: Any) -> Plugin:
        name = getattr(given, "__name__", type(given).__name__)
        if inspect.isfunction(given):
            function, given = given, ModuleType(name)
            setattr(given, name if name in self.needs else self.needs[0], function)
        functions = [getattr(given, need) for need in self.needs if hasattr(given, need)]
        modules = (inspect.getmodule(item) for item in (given, *functions))
        helpers = tuple(module for module in modules if module and is_own(module))
        file = source_file(functions[0]) if functions else None
        return Plugin(kind=self.kind, name=name, source=given, file=file, helpers=helpers)
