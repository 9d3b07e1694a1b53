from .modem.air import propagate
from .modem.frames import modulate
from .modem.receiver import Frame, Receiver, demodulate
from .modem.slot import SlotModem, SlotReception
from .ofdm.waveform import Waveform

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
