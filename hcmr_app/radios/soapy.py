"""`soapy`: a USRP, a LimeSDR, a bladeRF or the like for each node, through SoapySDR."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from hcmr_app.radios.bench import check_bench
from hcmr_app.settings import Settings
from phy.radio.devices import steps
from phy.radio.soapy import library
from phy.radio.soapy.settings import canonical_device, check_settings


def count_units(settings: Settings) -> int:
    return len(settings.soapy.devices)


def check(node_count: int, settings: Settings) -> None:
    check_bench([*map(canonical_device, settings.soapy.devices)], settings)
    check_settings(settings.soapy, node_count)


def open_radio(node: int, settings: Settings) -> Any:
    from phy.radio.devices.hosted import HostedRadio
    from phy.radio.soapy.radio import SoapyRadio

    return HostedRadio(SoapyRadio, settings.soapy, node)


def bring_up(ask: Any) -> None:
    list(_check_pulses(ask))
    ask("prepare", "start")
    steps.level(ask)


def describe(medium: None, ask: Any) -> dict[str, Any]:
    statuses = ask("status")
    return {"devices": statuses, "notes": [*steps.clipping(statuses, "soapy")]}


def check_installation(settings: Settings) -> dict[str, Any]:
    return {"SoapySDR": lambda: [library.locate()]}


def check_radios(ask: Any, settings: Settings) -> dict[str, Any]:
    return {
        "units": partial(steps.check_units, ask),
        **({"pulses": partial(_check_pulses, ask)} if settings.soapy.time_source else {}),
        "self-reception": partial(steps.check_self_reception, ask),
        "levels": partial(steps.check_levels, ask, "soapy"),
    }


def _check_pulses(ask: Any) -> Iterator[str]:
    """Set all clocks just after one pulse, so that each takes the same next one for 0."""
    if any(status["time_source"] for status in steps.identify(ask).values()):
        for step in ("await_pulse", "zero_time", "await_pulse"):
            ask("prepare", step)
        yield "every clock counts from the same pulse"
