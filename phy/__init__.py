"""Frames and slots, from bytes to samples and back.

Their parts are in `phy.coding`, `phy.ofdm`, `phy.precoding`, `phy.receiver` and `phy.radio`.

>>> import phy
>>> phy.demodulate(phy.modulate(b"payload", mcs="16qam-1/2"))[0].payload
b'payload'
"""

from typing import TYPE_CHECKING, Any

from phy.lazy import load_export

if TYPE_CHECKING:
    from phy.modem.air import propagate
    from phy.modem.frames import modulate
    from phy.modem.receiver import Frame, Receiver, demodulate
    from phy.modem.slot import SlotModem, SlotReception
    from phy.ofdm.waveform import Waveform

__all__ = [
    "Frame",
    "Receiver",
    "SlotModem",
    "SlotReception",
    "Waveform",
    "demodulate",
    "modulate",
    "propagate",
]

_HOMES = {
    **dict.fromkeys(["Frame", "Receiver", "demodulate"], "modem.receiver"),
    **dict.fromkeys(["SlotModem", "SlotReception"], "modem.slot"),
    "Waveform": "ofdm.waveform",
    "modulate": "modem.frames",
    "propagate": "modem.air",
}


def __getattr__(name: str) -> Any:
    return load_export(globals(), _HOMES, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
