"""`wired`: the paper's linear network, which carries bytes and so brings a link of its own."""

from typing import Any

from hcmr_app.settings import Settings


def open_medium(node_count: int, settings: Settings) -> Any:
    from mac.wired.network import WiredNetwork

    return WiredNetwork()


def open_port(node: int, medium: Any) -> Any:
    from mac.wired.port import WiredPort

    return WiredPort(node, medium)


def open_link(control: Any, settings: Settings) -> Any:
    from mac.wired.link import WiredLink

    return WiredLink(control, settings.link, seed=settings.seed)
