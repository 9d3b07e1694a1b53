"""Package exports that load on first use, so that commands start without NumPy and Numba."""

from importlib import import_module
from typing import Any


def load_export(package: dict[str, Any], homes: dict[str, str], name: str) -> Any:
    """Fetch `name` from the submodule that `homes` gives, and keep it in the package's globals."""
    if name not in homes:
        raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
    package[name] = getattr(import_module(f"{package['__name__']}.{homes[name]}"), name)
    return package[name]
