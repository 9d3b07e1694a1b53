from .blocks import decode, encode, symbol_count
from .codewords import ldpc_decode, ldpc_encode
from .mcs import MCS_TABLE, Mcs, mcs_named
from .qam import bit_llrs, constellation, map_bits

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
