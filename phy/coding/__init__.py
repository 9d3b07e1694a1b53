"""Bytes to unit-power QAM symbols and back: scrambling, CRC-32 and 802.11n's LDPC codes.

`encode` and `decode` are what the link runs. `ldpc_encode`, `map_bits`, `bit_llrs` and
`ldpc_decode` are its stages on plain bits, for those who replace one of them.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
