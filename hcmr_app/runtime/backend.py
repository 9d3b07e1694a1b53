"""The radio seam: opening the shared medium, each node's port, and the coordinator's link."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

from hcmr_app.settings import RADIOS, Settings
from mac.control import Control
from mac.link import Link
from mac.station import Port
from phy.errors import BadInput
from phy.plugins import Plugin, Seam
from phy.radio.interface import SamplesLost

# Calls a method of every live node's radio, and gives the answers by node.
type Ask = Callable[..., dict[int, Any]]

_REPLAY = Seam("radio", {"replay": "hcmr_app.radios.replay"}, RADIOS.needs)


class Backend:
    """The radio that the settings name, with a default for all that it leaves out."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._named = RADIOS.load(settings.radio)
        self.plugin = plugin = _REPLAY.load("replay") if settings.replay else self._named
        self._shared = bool(plugin.get("open_medium"))
        self.blocks: bool = plugin.get("blocks", not self._shared)
        self.exclusive: bool = plugin.get("exclusive", not self._shared)
        self.simulated: bool = plugin.get("simulated", False)
        self.carries_samples = not self._named.get("open_link")

    def check(self, node_count: int) -> None:
        """Refuse settings that the radio cannot serve, before anything is opened."""
        if not self.carries_samples and (self.settings.record or self.settings.replay):
            raise BadInput(
                f"The {self._named} link has no samples to record or replay. Use --radio sim."
            )
        for other in map(RADIOS.load, RADIOS.built_in):
            for name in set(other.get("own_settings", ())) - {*self._named.get("own_settings", ())}:
                if getattr(self.settings, name):
                    raise BadInput(f"{name} needs --radio {other}. Add that, or leave it out.")
        self._optional("check", node_count, self.settings)

    @contextmanager
    def open_medium(self, node_count: int) -> Iterator[Any]:
        """Give what joins the nodes, or None where that is the real air or a recording."""
        medium: Any = self._optional("open_medium", node_count, self.settings)
        medium = self._watched(medium) if self._shared else None
        try:
            yield medium
        finally:
            if hasattr(medium, "close"):
                medium.close()

    def open_port(self, node: int, medium: Any, recordings: Path | None) -> tuple[Port, Any]:
        """Give a node's port, and the radio beneath it and beneath any recorder."""
        if not self.carries_samples:
            return self.plugin.call("open_port", node, medium), None
        from mac.ofdm.node.port import RadioPort
        from phy.radio.medium import MediumRadio

        with ExitStack() as on_error:
            if self._shared:
                device = MediumRadio(medium, node)
            else:
                device = self._watched(self.plugin.call("open_radio", node, self.settings))
            radio: Any = on_error.enter_context(closing(device))
            if recordings:
                from phy.radio.recording.recorder import RecordingRadio

                radio = on_error.enter_context(closing(RecordingRadio(device, recordings, node)))
            port = RadioPort(node, radio, self.settings.link)
            on_error.pop_all()
        return port, device

    def open_link(self, control: Control) -> Link:
        if not self.carries_samples:
            return self.plugin.call("open_link", control, self.settings)
        from mac.ofdm.link import OfdmLink

        return OfdmLink(control, self.settings.link)

    def bring_up(self, ask: Ask) -> None:
        self._optional("bring_up", ask)

    def describe(self, medium: Any, ask: Ask) -> dict[str, Any]:
        return dict(self._optional("describe", medium, ask) or {})

    def _optional(self, function: str, *arguments: Any) -> Any:
        return self.plugin.call(function, *arguments) if self.plugin.get(function) else None

    def _watched(self, device: Any) -> Any:
        return device if self.plugin.built_in else _Watched(self.plugin, device)


class _Watched:
    """A user's radio or medium, whose mistakes are told with their lines."""

    def __init__(self, plugin: Plugin, device: Any) -> None:
        self._plugin, self._device = plugin, device

    def __getattr__(self, name: str) -> Any:
        with self._plugin.blamed():
            member = getattr(self._device, name)
        return self._plugin.blamed(SamplesLost)(member) if callable(member) else member
