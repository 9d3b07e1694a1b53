"""Bytes to unit-power QAM symbols and back: scrambling, CRC-32 and 802.11n's LDPC codes."""

from phy.coding.blocks import decode, encode, symbol_count

__all__ = ["decode", "encode", "symbol_count"]
