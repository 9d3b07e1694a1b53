from .symbols import Alignment, analyze, synthesize
from .transmit import lay_out, sender_grid
from .waveform import Waveform

__all__ = ["Alignment", "Waveform", "analyze", "lay_out", "sender_grid", "synthesize"]
