"""Which code a run used: hcmr's own, and the parts that its settings name."""

import hashlib
from contextlib import suppress
from functools import cache
from modulefinder import ModuleFinder
from operator import attrgetter
from pathlib import Path

from hcmr_app.mapreduce.fingerprint import fingerprint
from hcmr_app.settings import CODE_FILES, SEAMS, Settings
from hcmr_app.storage.report import Part
from phy.errors import BadInput

_ROOT = Path(__file__).parents[2]
_PACKAGES = ("hcmr_app", "mac", "phy", "flowgraphs")
_ONLY_SHOW = {"cli", "figures", "reports"}  # folders whose code changes no measurement


@cache
def source_digest() -> str:
    """Tell one state of hcmr's source from another, which the version number cannot."""
    digest = hashlib.sha256()
    for package in _PACKAGES:
        for file in sorted(_ROOT.glob(f"{package}/**/*.py")):
            if _ONLY_SHOW.isdisjoint(file.relative_to(_ROOT).parts):
                digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def parts(settings: Settings) -> dict[str, Part]:
    """Name the scheme, radio, precoder, estimator and chains, with a digest of each user's."""
    found = {}
    for setting in SEAMS:
        part = attrgetter(setting)(settings)  # a built-in name, or a user's Plugin
        built_in = isinstance(part, str) or part.built_in
        digest = "" if built_in else part.digest or fingerprint(part.source).hex()
        found[setting] = Part(name=str(part), digest=digest)
    for setting in CODE_FILES:
        if name := getattr(settings, setting):
            found[setting] = Part(name=name, digest=_chain_digest(Path(name).expanduser()))
    return found


def users_parts(settings: Settings) -> dict[str, str]:
    """Give the digests of the parts that are not built in, by setting."""
    return {setting: part["digest"] for setting, part in parts(settings).items() if part["digest"]}


def _chain_digest(path: Path) -> str:
    """Digest a file that only GNU Radio can run, and the modules beside it that it imports."""
    finder = ModuleFinder([str(path.parent)])
    try:
        digest = hashlib.sha256(path.read_bytes())
    except OSError as error:
        raise BadInput(f"Cannot read the chain {path}: {error.strerror}. Check its name.") from None
    with suppress(SyntaxError, ValueError):  # a .grc file, or a mistake that running it will show
        finder.run_script(str(path))
    for _, module in sorted(finder.modules.items()):
        if file := getattr(module, "__file__", None):
            digest.update(Path(file).read_bytes())
    return digest.hexdigest()
