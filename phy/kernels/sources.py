"""A digest of all the files that a module's kernels can be made from.

Numba copies callees and constants into a kernel, yet its cache watches only the kernel's own file.
"""

import hashlib
import re
import time
from functools import cache
from pathlib import Path

from phy.kernels import IMPORTED_AT

_IMPORT = re.compile(r"^ *(?:from ([\w.]+) )?import (\([^)]*\)|.*)", re.MULTILINE)
_ROOT = Path(__file__).parents[2]
_PACKAGES = ("phy", "mac", "hcmr_app")


def sources(file: Path) -> list[Path]:
    """The file, and all those of the product that its imports lead to. A package counts whole."""
    found = [file]
    for each in found:
        found += sorted(_read(each)[1].difference(found))
    return found


def digest(file: Path, *versions: object) -> str | None:
    """None if one of the files was edited after this process began to import them."""
    files = sources(file)
    if any(IMPORTED_AT < each.stat().st_mtime <= time.time() for each in files):
        return None
    parts = *versions, *(_read(each)[0] for each in files)
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def _read(file: Path) -> tuple[str, set[Path]]:
    """A file's own digest, and the files that it imports."""
    content, imported = file.read_bytes(), set()
    for module, names in _IMPORT.findall(content.decode()):
        for name in re.findall(r"[\w.]+", names):
            imported.update(_files(f"{module}.{name}".lstrip(".")) or _files(module))
    return hashlib.sha256(content).hexdigest(), imported


@cache
def _files(module: str) -> list[Path]:
    if module.partition(".")[0] not in _PACKAGES:
        return []
    path = _ROOT.joinpath(*module.split("."))
    return [path.with_suffix(".py")] if path.with_suffix(".py").is_file() else [*path.rglob("*.py")]
