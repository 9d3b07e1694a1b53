"""The LDPC codes alone, from bits to bits, for use with any mapper and demapper."""

from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Bytes, Indices
from phy.coding import decoder, ldpc
from phy.coding.mcs import CODEWORD_BITS
from phy.coding.prototypes import PROTOTYPES
from phy.coding.qam import as_bits
from phy.errors import BadInput
from phy.kernels.jit import kernel

_CODES = {key: code for code, key in enumerate(PROTOTYPES)}


def _code(length: int, rate: str | Fraction) -> int:
    if (length, str(rate)) not in _CODES:
        raise BadInput(
            f"no LDPC code has {length} bits at rate {rate}: the lengths are 648, 1296 and 1944, "
            "and the rates '1/2', '2/3', '3/4' and '5/6'"
        )
    return _CODES[length, str(rate)]


def ldpc_encode(bits: ArrayLike, rate: str | Fraction, length: int = CODEWORD_BITS) -> Bytes:
    """0s and 1s [..., rate·length] to codewords uint8[..., length].

    A codeword is c = (u, p), where the parity bits p solve H·c = 0 mod 2, and H is the matrix of
    IEEE 802.11n for that `length` (648, 1296 or 1944) and `rate` (`"1/2"` to `"5/6"`).

    >>> bits = np.random.default_rng(0).integers(0, 2, (3, 324))
    >>> codewords = ldpc_encode(bits, "1/2", 648)
    >>> codewords.shape, np.array_equal(codewords[:, :324], bits)
    ((3, 648), True)
    """
    code, values = _code(length, rate), as_bits(bits)
    size, whole = values.shape[-1], -(-values.shape[-1] // 8)
    if size != ldpc.INFORMATION_BITS[code]:
        raise BadInput(
            f"a codeword of {length} bits at rate {rate} takes {ldpc.INFORMATION_BITS[code]} "
            f"along the last axis, not {size}"
        )
    packed = np.zeros((values.size // size, ldpc.CODEWORD_ROOM), np.uint8)
    packed[:, :whole] = np.packbits(values.reshape(-1, size), axis=1, bitorder="little")
    _append_parities(code, packed, whole)
    parity = np.unpackbits(packed[:, whole:], axis=1, count=length - size, bitorder="little")
    return np.concatenate([values, parity.reshape(*values.shape[:-1], length - size)], axis=-1)


def ldpc_decode(
    llrs: ArrayLike, rate: str | Fraction, iterations: int = decoder.MAX_ITERATIONS
) -> Bytes:
    """LLRs ln P(0) / P(1) [..., length] to the information bits uint8[..., rate·length].

    This is the link's own layered decoder. Each check sends each of its bits

        r = 2 artanh ∏ tanh(q / 2)

    over the other bits' messages q, of which only the weakest three count. These are the `boxplus`
    update of Sionna's `LDPCBPDecoder`, and the λ-min rule of github.com/xdsopl/LDPC. LLRs are
    rounded to quarters and clipped at ±15.75, so their scale matters. A codeword that is not
    decoded gives the last guess.

    >>> random = np.random.default_rng(0)
    >>> bits = random.integers(0, 2, 972)
    >>> received = 1 - 2.0 * ldpc_encode(bits, "1/2") + random.normal(0, 0.8, 1944)
    >>> int(np.sum((received[:972] < 0) != bits))
    101
    >>> int(np.sum(ldpc_decode(2 * received / 0.8**2, "1/2") != bits))
    0
    """
    values = np.atleast_1d(llrs)
    code = _code(values.shape[-1], rate)
    if np.iscomplexobj(values) or np.isnan(values).any():
        raise BadInput("LLRs must be real numbers; 0 stands for a bit that is unknown")
    if iterations not in range(1, decoder.MAX_ITERATIONS + 1):
        raise BadInput(f"iterations must be 1 to {decoder.MAX_ITERATIONS}, not {iterations!r}")
    scaled = values.reshape(-1, values.shape[-1]) * np.float32(decoder.LLR_SCALE)
    rows = np.zeros((len(scaled), decoder.LLR_ROOM), np.int8)
    rows[:, : values.shape[-1]] = np.rint(scaled.clip(-decoder.LLR_LIMIT, decoder.LLR_LIMIT))
    _decode_rows(code, rows, int(iterations))
    size = ldpc.INFORMATION_BITS[code]
    return (rows[:, :size] < 0).view(np.uint8).reshape(*values.shape[:-1], size)


@kernel
def _append_parities(code: int, packed: Bytes, byte_count: int) -> None:
    scratch = np.empty(ldpc.CODEWORD_ROOM, np.uint8)
    for row in range(len(packed)):
        ldpc.append_parity(code, packed[row], byte_count, scratch)


@kernel
def _decode_rows(code: int, rows: Indices, iterations: int) -> None:
    state = np.empty(decoder.STATE_SIZE, np.int8)
    progress = np.empty(decoder.PROGRESS_SIZE, np.int64)
    for row in range(len(rows)):
        decoder.start(code, rows[row], ldpc.INFORMATION_BITS[code], iterations, state, progress)
        while decoder.advance(code, state, progress, rows[row]):
            pass
