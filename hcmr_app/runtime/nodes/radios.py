"""Opening the three ends of a back end: the shared medium, a node's port, and the link."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from hcmr_app.settings import Settings
from mac.control import Control
from mac.link import Link
from mac.station import Port
from phy.errors import BadInput
from phy.radio.interface import Radio
from phy.radio.pluto.settings import check_settings


def uses_plutos(settings: Settings) -> bool:
    return settings.radio == "pluto" and not settings.replay


def is_simulated(settings: Settings) -> bool:
    return settings.radio in ("sim", "gnuradio") and not settings.replay


def check_radio(settings: Settings, node_count: int) -> None:
    """Refuse settings that the back end cannot serve, before anything is opened."""
    if settings.radio == "wired" and (settings.record or settings.replay):
        raise BadInput("The wired link has no samples to record or replay. Use --radio sim.")
    if settings.record and settings.replay:
        raise BadInput("A replay is recorded already. Leave out --record.")
    if settings.radio == "pluto" and (
        settings.preset != "indoor" or settings.snr is not None or settings.channel
    ):
        raise BadInput(
            "--preset, --snr and [channel] describe simulated channels. Leave them out with "
            "--radio pluto; `hcmr emulate` takes a preset of its own."
        )
    if uses_plutos(settings):
        check_settings(settings.pluto, node_count)


@contextmanager
def open_medium(settings: Settings, node_count: int) -> Iterator[Any]:
    """Give what joins the nodes, or None where that is the real air or a recording."""
    if settings.radio == "wired":
        from mac.wired.network import WiredNetwork

        yield WiredNetwork()
    elif is_simulated(settings):
        from phy.radio import backends
        from phy.radio.scenario import draw_scenario

        scenario = draw_scenario(settings.channel_settings(), node_count, settings.seed)
        python = settings.gnuradio_python
        with closing(backends.open_medium(settings.radio, scenario, gnuradio_python=python)) as air:
            yield air
    else:
        yield None


def medium_versions(medium: Any) -> dict[str, str]:
    flowgraph = getattr(medium, "flowgraph", None)
    return {"gnuradio": flowgraph.version} if flowgraph else {}


def open_port(
    node: int, settings: Settings, medium: Any, recordings: Path | None
) -> tuple[Port, Radio | None]:
    """Give a node's port, and the radio beneath it and beneath any recorder."""
    if settings.radio == "wired":
        from mac.wired.port import WiredPort

        return WiredPort(node, medium), None
    from mac.ofdm.port import RadioPort

    with ExitStack() as on_error:
        device = radio = on_error.enter_context(closing(_open_radio(node, settings, medium)))
        if recordings:
            from phy.radio.recording.recorder import RecordingRadio

            radio = on_error.enter_context(closing(RecordingRadio(device, recordings, node)))
        port = RadioPort(node, radio, settings.link)
        on_error.pop_all()
    return port, device


def _open_radio(node: int, settings: Settings, medium: Any) -> Radio:
    if settings.replay:
        from phy.radio.recording.replay import ReplayRadio

        return ReplayRadio(Path(settings.replay), node)
    if settings.radio == "pluto":
        from phy.radio.pluto.hosted import open_radio

        return open_radio(settings.pluto, node)
    from phy.radio.medium import MediumRadio

    return MediumRadio(medium, node)


def open_link(control: Control, settings: Settings) -> Link:
    if settings.radio == "wired":
        from mac.wired.link import WiredLink

        return WiredLink(control, settings.link, seed=settings.seed)
    from mac.ofdm.link import OfdmLink

    return OfdmLink(control, settings.link)
