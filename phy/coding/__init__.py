"""Bytes to unit-power QAM symbols and back: scrambling, CRC-32 and 802.11n's LDPC codes."""

from typing import TYPE_CHECKING, Any

from phy.lazy import load_export

if TYPE_CHECKING:
    from phy.coding.blocks import decode, encode, symbol_count

__all__ = ["decode", "encode", "symbol_count"]


def __getattr__(name: str) -> Any:
    return load_export(globals(), dict.fromkeys(__all__, "blocks"), name)
