"""The steps that all units take together between opening and the first beacon."""

from collections.abc import Callable, Mapping
from typing import Any

from phy.errors import BadInput

Statuses = Mapping[int, Mapping[str, Any]]  # by node


def bring_up(on_all_nodes: Callable[[str], Statuses]) -> Statuses:
    """Start every unit's streams, and fix its receive gain from the level of the others.

    `on_all_nodes(step)` runs `radio.prepare(step)` on each node and waits for all the answers.
    Nothing is sent until the units are known to be distinct.
    """
    check_distinct(on_all_nodes("identify"))
    on_all_nodes("start")
    return level(on_all_nodes)


def level(on_all_nodes: Callable[[str], Statuses]) -> Statuses:
    on_all_nodes("announce")
    on_all_nodes("listen")
    return on_all_nodes("hush")


def check_distinct(statuses: Statuses) -> None:
    uri_by_serial: dict[str, str] = {}
    for status in statuses.values():
        uri, serial = status["uri"], status["serial"]
        if serial and serial in uri_by_serial:
            raise BadInput(
                f"{uri_by_serial[serial]} and {uri} are the same unit (serial {serial}). "
                "Each node needs a unit of its own."
            )
        uri_by_serial[serial] = uri
