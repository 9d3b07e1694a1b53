"""`--replay`: each node takes its samples from a recording."""

from typing import Any

from hcmr_app.settings import Settings
from phy.errors import BadInput

blocks = exclusive = False


def check(node_count: int, settings: Settings) -> None:
    if settings.record:
        raise BadInput("A replay is recorded already. Leave out --record.")
    from phy.radio.recording.replay import find_journal

    # Refuse another release's recording before any mapping. On Dask it may be on another host.
    if find_journal(str(settings.replay), 1).exists():
        open_radio(1, settings).close()


def open_radio(node: int, settings: Settings) -> Any:
    from phy.radio.recording.replay import ReplayRadio

    return ReplayRadio(str(settings.replay), node)
