"""`sim`: the embedded channel."""

import os
from typing import Any

from hcmr_app.settings import Settings

MOST_THREADS = 8  # a round's samples are too few for more

simulated = True


def open_medium(node_count: int, settings: Settings) -> Any:
    from phy.radio.scenario import draw_scenario
    from phy.radio.sim.medium import SimMedium

    scenario = draw_scenario(settings.channel_settings(), node_count, settings.seed)
    threads = min(settings.processes or MOST_THREADS, os.process_cpu_count() or 1, MOST_THREADS)
    return SimMedium(scenario.without_long_flights(), threads=threads)


def describe(medium: Any, ask: Any) -> dict[str, Any]:
    return {"notes": medium.notes()}
