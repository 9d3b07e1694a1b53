"""`gnuradio`: the simulated channel, computed by a GNU Radio flowgraph, and users' chains."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any

from hcmr_app.settings import Settings
from phy.errors import BadInput

simulated = True
own_settings = ("gnuradio_transmit", "gnuradio_receive")  # from the antenna outward


def check(node_count: int, settings: Settings) -> None:
    for name in own_settings:
        if file := getattr(settings, name):
            path = Path(file).expanduser()
            if path.suffix.lower() not in (".py", ".grc") or not path.is_file():
                raise BadInput(f"{name} must name a .py or .grc file that exists, not {file}.")


def open_medium(node_count: int, settings: Settings) -> Any:
    from phy.radio.gnuradio.chained import ReceiveChains, TransmitChains
    from phy.radio.gnuradio.chains import GnuRadioChains
    from phy.radio.gnuradio.medium import GnuRadioMedium
    from phy.radio.scenario import draw_scenario

    scenario = draw_scenario(settings.channel_settings(), node_count, settings.seed)
    scenario = scenario.without_long_flights()
    python, rate_hz = settings.gnuradio_python, scenario.info.sample_rate_hz
    with ExitStack() as on_error:
        medium: Any = on_error.enter_context(closing(GnuRadioMedium(scenario, python=python)))
        for name, chained in zip(own_settings, (TransmitChains, ReceiveChains), strict=True):
            if file := getattr(settings, name):
                chains = GnuRadioChains(file, scenario.ports, rate_hz, python)
                medium = on_error.enter_context(closing(chained(medium, scenario, chains)))
        on_error.pop_all()
    return medium


def describe(medium: Any, ask: Any) -> dict[str, Any]:
    details: dict[str, Any] = {"notes": []}
    while chains := getattr(medium, "chains", None):
        details[f"gnuradio_{medium.direction}"] = {
            "file": chains.file,
            "delay_samples": chains.delay_samples,
            "latency_samples": chains.latency_samples,
        }
        note = f"{medium.direction} chain {chains.file}"
        if None in chains.delay_samples:
            note += "; a test signal did not come through it at some nodes"
        elif any(chains.delay_samples):
            note += f"; its delay, of up to {max(chains.delay_samples)} samples, was taken out"
        details["notes"].insert(0, note)
        medium = medium.inner
    details["notes"] += medium.notes()
    return {"versions": {"gnuradio": medium.flowgraph.version}, **details}


def check_installation(settings: Settings) -> dict[str, Any]:
    return {"GNU Radio": partial(_try_flowgraph, settings.gnuradio_python)}


def _try_flowgraph(python: str | None) -> Iterator[str]:
    from phy.radio.gnuradio.medium import GnuRadioMedium
    from phy.radio.scenario import draw_scenario
    from phy.radio.settings import PRESETS

    with closing(GnuRadioMedium(draw_scenario(PRESETS["ideal"], 2, 0), python=python)) as medium:
        yield f"version {medium.flowgraph.version} runs the channel's flowgraph"
