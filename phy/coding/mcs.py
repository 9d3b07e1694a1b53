"""Modulation and coding schemes: Gray-mapped QAM with one of 802.11n's LDPC rates."""

from dataclasses import dataclass, field
from fractions import Fraction

from phy.errors import BadInput

CODEWORD_BITS = 1944
CRC_BYTES = 4
MODULATIONS = {
    "bpsk": 1,
    "qpsk": 2,
    "16qam": 4,
    "64qam": 6,
    "256qam": 8,
    "1024qam": 10,
    "4096qam": 12,
}
CODE_RATES = (Fraction(1, 2), Fraction(2, 3), Fraction(3, 4), Fraction(5, 6))


@dataclass(frozen=True)
class Mcs:
    """One row of `MCS_TABLE`."""

    name: str
    bits_per_symbol: int = field(compare=False)
    code_rate: Fraction = field(compare=False)
    block_bytes: int = field(compare=False)
    """Payload bytes in a full block, which is one codeword less its CRC."""
    index: int = field(compare=False)
    """The place in `MCS_TABLE`, which frame headers carry."""

    def __str__(self) -> str:
        return self.name


MCS_TABLE = tuple(
    Mcs(
        name=f"{modulation}-{rate}",
        bits_per_symbol=bits,
        code_rate=rate,
        block_bytes=CODEWORD_BITS * rate // 8 - CRC_BYTES,
        index=row * len(CODE_RATES) + column,
    )
    for row, (modulation, bits) in enumerate(MODULATIONS.items())
    for column, rate in enumerate(CODE_RATES)
)
_BY_NAME = {mcs.name: mcs for mcs in MCS_TABLE}


def mcs_named(name: str) -> Mcs:
    """Look up a name such as `16qam-1/2`, in either case."""
    try:
        return _BY_NAME[str(name).strip().lower()]
    except KeyError:
        raise BadInput(
            f"unknown MCS {name!r}: join one of {', '.join(MODULATIONS)} and one of "
            f"{', '.join(map(str, CODE_RATES))}, as in 16qam-1/2"
        ) from None
