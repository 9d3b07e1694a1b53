"""Estimating, tracking, subtracting and equalising: one path for frames and slots.

tests/phy/receiver/plain_receiver.py does the same in a page of NumPy, and is the place to start.
"""

from typing import TYPE_CHECKING, Any

from phy.lazy import load_export

if TYPE_CHECKING:
    from phy.receiver.equaliser import Streams
    from phy.receiver.estimation import load_estimator
    from phy.receiver.slot import Heard, SlotReceiver
    from phy.receiver.smoothing import smooth

__all__ = ["Heard", "SlotReceiver", "Streams", "load_estimator", "smooth"]

_HOMES = {
    **dict.fromkeys(["Heard", "SlotReceiver"], "slot"),
    "Streams": "equaliser",
    "load_estimator": "estimation",
    "smooth": "smoothing",
}


def __getattr__(name: str) -> Any:
    return load_export(globals(), _HOMES, name)
