"""The steps that devices of any make take together, and what their statuses tell the user."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from phy.errors import BadInput, RunFailed

type Statuses = Mapping[int, Mapping[str, Any]]  # by node
# `ask("prepare", step, *arguments)` has every node's radio take a step, and gives their statuses.
type Ask = Callable[..., Statuses]

MOST_CLIPPED = 1e-3  # of samples; Gaussian ones are then distorted by about -42 dB


def identify(ask: Ask) -> Statuses:
    """Refuse a unit that two nodes name, or that another program has, before anything is sent."""
    statuses, name_by_serial = ask("status"), dict[str, str]()
    for status in statuses.values():
        name, serial = status["name"], status["serial"]
        if serial and serial in name_by_serial:
            raise BadInput(
                f"{name_by_serial[serial]} and {name} are the same unit (serial {serial}). "
                "Each node needs a unit of its own."
            )
        name_by_serial[serial] = name
    for status in statuses.values():
        if status.get("in_use"):
            raise BadInput(f"The unit at {status['name']} is in use. Stop the other program first.")
    return statuses


def level(ask: Ask) -> Statuses:
    ask("prepare", "announce")
    ask("prepare", "listen")
    return ask("prepare", "hush")


def clipping(statuses: Statuses, table: str) -> Iterator[str]:
    """Give the cause and the cure for each receiver that the other units overdrive."""
    for status in statuses.values():
        in_use = status["rx_clipped_samples"] / max(status["rx_samples"], 1)
        if (share := max(in_use, status.get("probe_clipped_share", 0))) > MOST_CLIPPED:
            cure = (
                f"Lower {table}.rx_gain_db, or leave it out so that it is measured."
                if status["rx_gain_fixed"]
                else f"Lower {table}.tx_gain_db, add attenuators, or move the units apart."
            )
            yield f"The receiver at {status['name']} clips {share:.1%} of its samples. {cure}"


def check_units(ask: Ask) -> Iterator[str]:
    for node, status in identify(ask).items():
        yield f"{node}: " + "{name}, {model}, serial {serial}, firmware {firmware}".format(**status)
        if status.get("corrected"):
            yield f"   set right: {'; '.join(status['corrected'])}"


def check_self_reception(ask: Ask) -> Iterator[str]:
    for node, status in ask("prepare", "start").items():
        how = "loudly" if status["marker_clipped"] else f"at {status['marker_snr_db']:.0f} dB"
        yield f"{node}: hears itself {how}, offset {status['offset_samples']} samples"


def check_levels(ask: Ask, table: str) -> Iterator[str]:
    statuses = level(ask)
    for node, status in statuses.items():
        line = "gain {rx_gain_db:g} dB, the others at {others_level_dbfs:.0f} dBFS"
        yield f"{node}: {line.format(**status)}"
    for problem in clipping(statuses, table):
        raise RunFailed(problem)
