"""The steps that all units take together between opening and the first beacon."""

from collections.abc import Callable, Mapping
from statistics import median
from typing import Any

from phy.errors import BadInput

type Statuses = Mapping[int, Mapping[str, Any]]  # by node
# `ask(step, *arguments)` runs `radio.prepare` on each node and waits for all the answers.
type Ask = Callable[..., Statuses]


def bring_up(ask: Ask) -> Statuses:
    """Bring the carriers together, start every unit's streams, and fix its receive gain.

    Nothing is sent until the units are known to be distinct.
    """
    statuses = ask("identify")
    check_distinct(statuses)
    trim(ask, statuses)
    ask("start")
    return level(ask)


def trim(ask: Ask, statuses: Statuses) -> Statuses:
    """One unit sends tones, and all that hear them move to the median of their carriers.

    Otherwise the edges of the band would fall outside the others' filters, and each unit's leakage
    would lie on a used carrier.
    """
    if len(statuses) < 2 or not all(status["trim"] for status in statuses.values()):
        return statuses
    ask("call", min(statuses))
    errors_ppm = [status["carrier_ppm"] for status in ask("compare").values()]
    return ask("trim", median([ppm for ppm in errors_ppm if ppm is not None] or [0]))


def level(ask: Ask) -> Statuses:
    ask("announce")
    ask("listen")
    return ask("hush")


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
