"""Samples: OFDM, LDPC, acquisition, estimation, precoding, cancellation and radios.

>>> import phy
>>> phy.demodulate(phy.modulate(b"payload", mcs="16qam-1/2"))[0].payload
b'payload'
"""

from typing import TYPE_CHECKING, Any

from phy.lazy import load_export

if TYPE_CHECKING:
    from phy.modem.frames import modulate
    from phy.modem.receiver import Frame, Receiver, demodulate
    from phy.ofdm.waveform import Waveform

__all__ = ["Frame", "Receiver", "Waveform", "demodulate", "modulate"]

_HOMES = {
    "Frame": "modem.receiver",
    "Receiver": "modem.receiver",
    "Waveform": "ofdm.waveform",
    "demodulate": "modem.receiver",
    "modulate": "modem.frames",
}


def __getattr__(name: str) -> Any:
    return load_export(globals(), _HOMES, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
