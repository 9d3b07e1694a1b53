"""`pluto`: an ADALM-Pluto for each node."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from typing import Any

from hcmr_app.radios.bench import check_bench
from hcmr_app.settings import Settings
from phy.radio.devices import steps
from phy.radio.pluto import bring_up as own_steps
from phy.radio.pluto.settings import canonical_uri, check_settings

LEFT_MUTED = (
    "Units are left muted. Before another program sends, plug the unit in again, or set its "
    "transmit gain and run: iio_attr -u URI -o -c ad9361-phy altvoltage1 powerdown 0"
)


def count_units(settings: Settings) -> int:
    return len(settings.pluto.uris)


def check(node_count: int, settings: Settings) -> None:
    check_bench([*map(canonical_uri, settings.pluto.uris)], settings)
    check_settings(settings.pluto, node_count)


def open_radio(node: int, settings: Settings) -> Any:
    from phy.radio.devices.hosted import HostedRadio
    from phy.radio.pluto.radio import PlutoRadio

    return HostedRadio(PlutoRadio, settings.pluto, node)


def bring_up(ask: Any) -> None:
    own_steps.bring_up(ask)


def describe(medium: None, ask: Any) -> dict[str, Any]:
    statuses = ask("status")
    return {"plutos": statuses, "notes": [*steps.clipping(statuses, "pluto"), LEFT_MUTED]}


def check_installation(settings: Settings) -> dict[str, Any]:
    return {"libiio": _check_libiio}


def check_radios(ask: Any, settings: Settings) -> dict[str, Any]:
    return {
        "units": partial(steps.check_units, ask),
        "cables": partial(own_steps.check_cables, ask, settings.pluto),
        "carriers": partial(own_steps.check_carriers, ask),
        "self-reception": partial(steps.check_self_reception, ask),
        "levels": partial(steps.check_levels, ask, "pluto"),
    }


def _check_libiio() -> Iterator[str]:
    from phy.radio.pluto.unit import load_libraries

    _, iio = load_libraries()
    yield (
        f"libiio {iio.version[0]}.{iio.version[1]}, "
        f"pylibiio {version('pylibiio')}, pyadi-iio {version('pyadi-iio')}"
    )
