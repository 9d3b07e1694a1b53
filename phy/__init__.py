"""Samples: OFDM, LDPC, acquisition, estimation, precoding, cancellation and radios.

>>> import phy
>>> phy.demodulate(phy.modulate(b"payload", mcs="16qam-1/2"))[0].payload
b'payload'
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from phy.frames import modulate
    from phy.receiver import Frame, Receiver, demodulate
    from phy.waveform import Waveform

__all__ = ["Frame", "Receiver", "Waveform", "demodulate", "modulate"]

# Loaded on first use, so that commands which need no samples start without NumPy and Numba.
_HOMES = {
    "Frame": "receiver",
    "Receiver": "receiver",
    "Waveform": "waveform",
    "demodulate": "receiver",
    "modulate": "frames",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
