"""The radio seam: opening the shared medium, each node's port, and the coordinator's link."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from hcmr_app.runtime.answers import CheckedRadio, as_description
from hcmr_app.settings import RADIOS, Settings
from mac.control import Control
from mac.link import Link
from mac.station import Port
from phy.errors import BadInput
from phy.plugins import Seam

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
        medium = self._checked(medium) if self._shared else None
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
                device = self._checked(self.plugin.call("open_radio", node, self.settings))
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
        if not (self.plugin.built_in or self._shared) and len({*ask("tuning").values()}) > 1:
            raise BadInput(
                f"In the radio {self.plugin}, info differs between the nodes. It must give them "
                "all one sample rate and one carrier."
            )
        self._optional("bring_up", ask)

    def radio_checks(self, ask: Ask) -> dict[str, Callable[[], Iterable[str]]]:
        """Give the doctor's stages, by name, that leave the radios as `bring_up` would."""

        def run(check: Callable[[], Iterable[str] | None]) -> Iterator[str]:
            with self.plugin.blamed():
                yield from check() or ()

        with self.plugin.blamed():
            own = dict(self._optional("check_radios", ask, self.settings) or {})
        checks = own or {"bring-up": partial(self.bring_up, ask)}
        return {str(name): partial(run, check) for name, check in checks.items()}

    def describe(self, medium: Any, ask: Ask) -> dict[str, Any]:
        medium = medium.device if isinstance(medium, CheckedRadio) else medium
        return as_description(self.plugin, medium, ask)

    def _optional(self, function: str, *arguments: Any) -> Any:
        return self.plugin.call(function, *arguments) if self.plugin.get(function) else None

    def _checked(self, device: Any) -> Any:
        is_trusted = self.plugin.built_in or not self.carries_samples
        return device if is_trusted else CheckedRadio(self.plugin, device, self._shared)
