"""The stages that need no radio."""

import platform
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from importlib import import_module
from importlib.metadata import version

from hcmr_app.doctor.findings import Finding, examine
from hcmr_app.settings import Settings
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
        yield examine("GNU Radio", partial(_check_gnuradio, settings), optional=True)
        yield examine("libiio", _check_libiio, optional=not settings.pluto.uris)


def _check_libraries(lines: list[str]) -> None:
    found = [f"Python {platform.python_version()}"]
    for name, module in LIBRARIES.items():
        try:
            import_module(module)
        except Exception as error:
            raise BadInput(
                f"{name} does not load ({error}). Install hcmr again in a new virtual environment."
            ) from None
        found.append(f"{name} {version(name)}")
    lines.append(", ".join(found))


def _check_modem(lines: list[str]) -> None:
    import numpy as np

    import phy

    payload = bytes(range(256))
    frames = phy.demodulate(np.pad(phy.modulate(payload, mcs="16qam-1/2"), 200))
    if [frame.payload for frame in frames] != [payload]:
        raise RunFailed("The compiled modem lost a clean frame. Install hcmr and Numba again.")
    lines.append("the modem is compiled, and decodes its own frame")


def _check_gnuradio(settings: Settings, lines: list[str]) -> None:
    from phy.radio.gnuradio.medium import GnuRadioMedium
    from phy.radio.scenario import draw_scenario
    from phy.radio.settings import PRESETS

    scenario = draw_scenario(PRESETS["ideal"], node_count=2, seed=0)
    with closing(GnuRadioMedium(scenario, python=settings.gnuradio_python)) as medium:
        lines.append(f"version {medium.flowgraph.version} runs the channel's flowgraph")


def _check_libiio(lines: list[str]) -> None:
    from phy.radio.pluto.unit import load_libraries

    _, iio = load_libraries()
    lines.append(
        f"libiio {iio.version[0]}.{iio.version[1]}, "
        f"pylibiio {version('pylibiio')}, pyadi-iio {version('pyadi-iio')}"
    )
