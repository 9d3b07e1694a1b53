"""Bytes to QAM symbols and back, in blocks that each stand alone.

A block is up to `mcs.block_bytes` of payload and its CRC-32, scrambled, and then its LDPC parity
bits. Unused information bits are zeros that are not sent. Each block starts on a symbol.
"""

import numpy as np
from numpy.typing import NDArray

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.coding import ldpc
from phy.coding.checksum import crc32, scramble
from phy.coding.mcs import CODE_RATES, CODEWORD_BITS, CRC_BYTES, MCS_TABLE, Mcs
from phy.coding.qam import demap, map_bits
from phy.kernels import simd
from phy.kernels.jit import kernel, read_only, subkernel

_CODEWORD_ROOM = 272
_SEED_MASK = 2**63 - 1

BITS_PER_SYMBOL = np.array([mcs.bits_per_symbol for mcs in MCS_TABLE])
BLOCK_BYTES = np.array([mcs.block_bytes for mcs in MCS_TABLE])


def _block_tables() -> tuple[Indices, Indices]:
    """The code and the number of symbols, each [MCS, payload bytes in the block]."""
    payload = np.arange(BLOCK_BYTES.max() + 1)
    bits = 8 * (payload + CRC_BYTES)
    rates = len(CODE_RATES)
    rate = np.arange(len(MCS_TABLE))[:, None] % rates
    # A shorter code is weaker, so it is used only where shortening makes up for that.
    length = (bits > 0.75 * ldpc.INFORMATION_BITS[rate]).astype(int)
    length += bits > 0.9 * ldpc.INFORMATION_BITS[rates + rate]
    codes = rates * length + rate
    symbols = -(-(bits + ldpc.PARITY_BITS[codes]) // BITS_PER_SYMBOL[:, None]) * (payload > 0)
    return codes.astype(np.uint8), symbols.astype(np.int16)


_CODES, BLOCK_SYMBOLS = _block_tables()
_BLOCK_SYMBOL_LISTS = BLOCK_SYMBOLS.tolist()


def symbol_count(byte_count: int, mcs: Mcs) -> int:
    """The number of QAM symbols that carry `byte_count` bytes."""
    full, rest = divmod(byte_count, mcs.block_bytes)
    symbols = _BLOCK_SYMBOL_LISTS[mcs.index]
    return full * symbols[mcs.block_bytes] + symbols[rest]


def encode(data: Bytes, mcs: Mcs, seed: int = 0) -> Complex:
    """uint8[byte] to unit-power complex64[symbol]. Streams with other seeds are uncorrelated."""
    symbols = np.empty(symbol_count(len(data), mcs), np.complex64)
    encode_blocks(read_only(data, np.uint8), mcs.index, seed & _SEED_MASK, symbols)
    return symbols


def decode(
    symbols: Complex, snr: Floats, byte_count: int, mcs: Mcs, seed: int = 0
) -> tuple[Bytes, NDArray[np.bool_]]:
    """Return uint8[byte_count] and, for each block, whether it passed its CRC.

    `symbols` are equalised without bias and `snr` is each one's linear SNR; any past the payload's
    end are ignored. A failed block's bytes are the decoder's last guess.
    """
    needed = symbol_count(byte_count, mcs)
    symbols = np.ascontiguousarray(symbols, np.complex64).ravel()
    snr = np.ascontiguousarray(snr, np.float32).ravel()
    if min(len(symbols), len(snr)) < needed:
        raise ValueError(
            f"{byte_count} bytes of {mcs} take {needed} symbols, "
            f"but there are {len(symbols)} symbols and {len(snr)} SNRs"
        )
    data = np.empty(byte_count, np.uint8)
    passed = np.zeros(-(-byte_count // mcs.block_bytes), np.bool_)
    decode_blocks(symbols, snr, mcs.index, seed & _SEED_MASK, data, passed)
    return data, passed


@kernel
def encode_blocks(data: Bytes, mcs: int, seed: int, symbols: Complex) -> None:
    """`encode` for kernels: `mcs` is an index, and `symbols` has room for the result."""
    codeword = np.empty(_CODEWORD_ROOM, np.uint8)
    scratch = np.empty(_CODEWORD_ROOM, np.uint8)
    size = BLOCK_BYTES[mcs]
    for block in range((len(data) + size - 1) // size):
        count = min(size, len(data) - block * size)
        for at in range(_CODEWORD_ROOM):
            codeword[at] = 0
        for at in range(count):
            codeword[at] = data[np.uint64(block * size + at)]
        check = crc32(codeword, count)
        for at in range(CRC_BYTES):
            codeword[count + at] = (check >> (8 * at)) & 255
        filler = scramble(codeword, count + CRC_BYTES, seed, block)
        code = np.int64(_CODES[mcs, count])
        ldpc.append_parity(code, codeword, count + CRC_BYTES, scratch)
        end = 8 * (count + CRC_BYTES) + ldpc.PARITY_BITS[code]
        codeword[end >> 3] |= (filler << (end & 7)) & 255
        codeword[(end >> 3) + 1] = filler >> (8 - (end & 7))
        first, length = block * BLOCK_SYMBOLS[mcs, size], np.int64(BLOCK_SYMBOLS[mcs, count])
        map_bits(codeword, BITS_PER_SYMBOL[mcs], symbols, first, length)


@subkernel
def _passes(llrs: Indices, count: int, seed: int, block: int, guess: Bytes) -> bool:
    """Decide and unscramble a block's bytes into `guess`, and test its CRC."""
    for at in range(0, count + CRC_BYTES, 2):
        signs = simd.sign_bits(ldpc.load_llrs(llrs, 8 * at))
        guess[np.uint64(at)], guess[np.uint64(at + 1)] = signs & 255, signs >> 8
    scramble(guess, count + CRC_BYTES, seed, block)
    check = np.int64(0)
    for at in range(CRC_BYTES):
        check |= np.int64(guess[count + at]) << (8 * at)
    return check == crc32(guess, count)


@kernel
def decode_blocks(
    symbols: Complex, snr: Floats, mcs: int, seed: int, data: Bytes, passed: NDArray[np.bool_]
) -> int:
    """`decode` for kernels: fill in the blocks that have not yet `passed`; count those left."""
    llrs = np.empty(CODEWORD_BITS + 4 * ldpc.LLR_LANES, np.int16)
    state = np.empty(ldpc.STATE_SIZE, np.int16)
    guess = np.empty(_CODEWORD_ROOM, np.uint8)
    size, failures = BLOCK_BYTES[mcs], 0
    for block in range(len(passed)):
        if passed[block]:
            continue
        count = min(size, len(data) - block * size)
        first, length = block * BLOCK_SYMBOLS[mcs, size], np.int64(BLOCK_SYMBOLS[mcs, count])
        demap(symbols, snr, first, length, BITS_PER_SYMBOL[mcs], llrs)
        code = np.int64(_CODES[mcs, count])
        passed[block] = _passes(llrs, count, seed, block, guess)
        hopeful = not passed[block]
        if hopeful:
            ldpc.start_decoding(code, llrs, 8 * (count + CRC_BYTES), state)
        while hopeful and not passed[block]:
            hopeful = ldpc.iterate(code, state, llrs)
            passed[block] = _passes(llrs, count, seed, block, guess)
        failures += not passed[block]
        for at in range(count):
            data[np.uint64(block * size + at)] = guess[at]
    return failures
