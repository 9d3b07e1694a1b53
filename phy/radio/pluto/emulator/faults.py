"""Faults that an emulated unit can be told to suffer."""

import re
from typing import NamedTuple

from phy.errors import BadInput

KINDS = ("overflow", "underflow", "stall", "unplug")


class Fault(NamedTuple):
    unit: int  # from 1
    kind: str
    at_s: float  # of emulated streaming


def parse_fault(text: str) -> Fault:
    """Read UNIT:KIND@SECONDS."""
    if match := re.fullmatch(r"(\d+):(\w+)@(\d+\.?\d*|\.\d+)", text.strip()):
        return Fault(int(match[1]), match[2], float(match[3]))
    raise BadInput(f"Cannot read the fault {text!r}. Write UNIT:KIND@SECONDS, as in 2:stall@0.5.")


def check_fault(fault: Fault, units: int) -> None:
    if fault.kind not in KINDS:
        raise BadInput(f"There is no fault {fault.kind!r}. Choose from {', '.join(KINDS)}.")
    if not 1 <= fault.unit <= units:
        raise BadInput(f"There is no unit {fault.unit}. They are numbered from 1 to {units}.")
