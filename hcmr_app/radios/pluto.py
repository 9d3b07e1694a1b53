"""`pluto`: an ADALM-Pluto for each node."""

from functools import partial
from typing import Any

from hcmr_app.settings import Settings
from phy.errors import BadInput
from phy.radio.pluto import advice
from phy.radio.pluto import bring_up as steps
from phy.radio.pluto.settings import check_settings


def check(node_count: int, settings: Settings) -> None:
    if settings.preset != "indoor" or settings.snr is not None or settings.channel:
        raise BadInput(
            "--preset, --snr and [channel] describe simulated channels. Leave them out with "
            "--radio pluto; `hcmr emulate` takes a preset of its own."
        )
    check_settings(settings.pluto, node_count)


def open_radio(node: int, settings: Settings) -> Any:
    from phy.radio.pluto.hosted import HostedRadio

    return HostedRadio(settings.pluto, node)


def bring_up(ask: Any) -> None:
    steps.bring_up(partial(ask, "prepare"))


def describe(medium: None, ask: Any) -> dict[str, Any]:
    statuses = ask("status")
    notes = [*filter(None, map(advice.clipping, statuses.values())), advice.LEFT_MUTED]
    return {"plutos": statuses, "notes": notes}
