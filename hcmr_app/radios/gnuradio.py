"""`gnuradio`: the simulated channel, computed by a GNU Radio flowgraph."""

from typing import Any

from hcmr_app.settings import Settings

simulated = True
own_settings = ("gnuradio_transmit", "gnuradio_receive")


def open_medium(node_count: int, settings: Settings) -> Any:
    from phy.radio.gnuradio.medium import GnuRadioMedium
    from phy.radio.scenario import draw_scenario

    scenario = draw_scenario(settings.channel_settings(), node_count, settings.seed)
    return GnuRadioMedium(scenario, python=settings.gnuradio_python)


def describe(medium: Any, ask: Any) -> dict[str, Any]:
    return {"versions": {"gnuradio": medium.flowgraph.version}}
