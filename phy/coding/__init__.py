"""Bytes to unit-power QAM symbols and back: scrambling, CRC-32 and 802.11n's LDPC codes.

`encode` and `decode` are what the link runs. `ldpc_encode`, `map_bits`, `bit_llrs` and
`ldpc_decode` are its stages on plain bits, for those who replace one of them.
"""

from typing import TYPE_CHECKING, Any

from phy.lazy import load_export

if TYPE_CHECKING:
    from phy.coding.blocks import decode, encode, symbol_count
    from phy.coding.codewords import ldpc_decode, ldpc_encode
    from phy.coding.mcs import MCS_TABLE, Mcs, mcs_named
    from phy.coding.qam import bit_llrs, constellation, map_bits

__all__ = [
    "MCS_TABLE",
    "Mcs",
    "bit_llrs",
    "constellation",
    "decode",
    "encode",
    "ldpc_decode",
    "ldpc_encode",
    "map_bits",
    "mcs_named",
    "symbol_count",
]

_HOMES = {
    **dict.fromkeys(("decode", "encode", "symbol_count"), "blocks"),
    **dict.fromkeys(("ldpc_decode", "ldpc_encode"), "codewords"),
    **dict.fromkeys(("MCS_TABLE", "Mcs", "mcs_named"), "mcs"),
    **dict.fromkeys(("bit_llrs", "constellation", "map_bits"), "qam"),
}


def __getattr__(name: str) -> Any:
    return load_export(globals(), _HOMES, name)
