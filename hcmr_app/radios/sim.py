"""`sim`: the embedded channel."""

from typing import Any

from hcmr_app.settings import Settings

simulated = True


def open_medium(node_count: int, settings: Settings) -> Any:
    from phy.radio.scenario import draw_scenario
    from phy.radio.sim.medium import SimMedium

    scenario = draw_scenario(settings.channel_settings(), node_count, settings.seed)
    return SimMedium(scenario.without_long_flights())


def describe(medium: Any, ask: Any) -> dict[str, Any]:
    return {"notes": medium.notes()}
