"""The waveform: grids of subcarrier values to samples and back, and what a slot puts in them."""

from typing import TYPE_CHECKING, Any

from phy.lazy import load_export

if TYPE_CHECKING:
    from phy.ofdm.symbols import Alignment, analyze, synthesize
    from phy.ofdm.transmit import lay_out, sender_grid
    from phy.ofdm.waveform import Waveform

__all__ = ["Alignment", "Waveform", "analyze", "lay_out", "sender_grid", "synthesize"]

_HOMES = {
    **dict.fromkeys(["Alignment", "analyze", "synthesize"], "symbols"),
    **dict.fromkeys(["lay_out", "sender_grid"], "transmit"),
    "Waveform": "waveform",
}


def __getattr__(name: str) -> Any:
    return load_export(globals(), _HOMES, name)
