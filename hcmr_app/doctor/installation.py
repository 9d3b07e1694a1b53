"""The stages that need no radio."""

import platform
from collections.abc import Iterator
from importlib import import_module
from importlib.metadata import version

from hcmr_app.doctor.findings import Finding, examine
from hcmr_app.settings import RADIOS, Settings
from phy.errors import BadInput, RunFailed

# Distributions, and the module that proves each one works.
LIBRARIES = {
    "numpy": "numpy",
    "scipy": "scipy.optimize",
    "numba": "numba",
    "dask": "dask.distributed",
    "matplotlib": "matplotlib",
    "highspy": "highspy",
    "sigmf": "sigmf",
}


def examine_installation(settings: Settings) -> Iterator[Finding]:
    libraries = examine("libraries", _check_libraries)
    yield libraries
    if not libraries.error:
        yield examine("Numba", _check_modem)
        for radio in map(RADIOS.load, RADIOS.built_in):
            for name, check in radio.get("check_installation", lambda _: {})(settings).items():
                yield examine(name, check, "absent")


def _check_libraries() -> Iterator[str]:
    found = [f"Python {platform.python_version()}"]
    for name, module in LIBRARIES.items():
        try:
            import_module(module)
        except Exception as error:
            raise BadInput(
                f"{name} does not load ({error}). Install hcmr again in a new virtual environment."
            ) from None
        found.append(f"{name} {version(name)}")
    yield ", ".join(found)


def _check_modem() -> Iterator[str]:
    import numpy as np

    import phy

    payload = bytes(range(256))
    frames = phy.demodulate(np.pad(phy.modulate(payload, mcs="16qam-1/2"), 200))
    if [frame.payload for frame in frames] != [payload]:
        raise RunFailed("The compiled modem lost a clean frame. Install hcmr and Numba again.")
    yield "the modem is compiled, and decodes its own frame"
