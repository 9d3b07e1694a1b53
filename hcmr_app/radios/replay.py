"""`--replay`: each node takes its samples from a recording."""

from pathlib import Path
from typing import Any

from hcmr_app.settings import Settings
from phy.errors import BadInput

blocks = exclusive = False


def check(node_count: int, settings: Settings) -> None:
    if settings.record:
        raise BadInput("A replay is recorded already. Leave out --record.")


def open_radio(node: int, settings: Settings) -> Any:
    from phy.radio.recording.replay import ReplayRadio

    return ReplayRadio(Path(str(settings.replay)), node)
