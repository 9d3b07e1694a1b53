"""Bytes to QAM symbols and back, in blocks that each stand alone.

A block is up to `mcs.block_bytes` of payload and its CRC-32, scrambled, and then its LDPC parity
bits. Unused information bits are zeros that are not sent. Each block starts on a symbol.
"""

import numpy as np
from numba import types
from numpy.typing import NDArray

from phy.arrays import Bytes, Complex, Floats, Indices
from phy.coding import decoder, ldpc
from phy.coding.checksum import crc32, scramble
from phy.coding.mapper import demap, map_packed
from phy.coding.mcs import CODE_RATES, CRC_BYTES, MCS_TABLE, Mcs
from phy.kernels import simd
from phy.kernels.jit import kernel, kernel_part, read_only, subkernel

_SEED_MASK = 2**63 - 1
_TRUST_STEP, _LEAST_TRUST = 0.7, 1e-7
_load_word = simd.loader(types.int64, 1)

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
    """The number of QAM symbols that carry `byte_count` bytes.

    A block of n bytes takes ⌈(8·(n + 4) + parity bits) / bits per symbol⌉.

    >>> from phy.coding import mcs_named
    >>> symbol_count(2 * 117, mcs_named("16qam-1/2"))
    970
    """
    full, rest = divmod(byte_count, mcs.block_bytes)
    symbols = _BLOCK_SYMBOL_LISTS[mcs.index]
    return full * symbols[mcs.block_bytes] + symbols[rest]


def encode(data: Bytes | bytes | bytearray, mcs: Mcs, seed: int = 0) -> Complex:
    """Bytes, or uint8[byte], to unit-power complex64[symbol].

    Each block of payload d becomes `map_bits(ldpc_encode(u))`, where u = (d, CRC-32 of d) ⊕ s and
    the scrambling sequence s depends on `seed` and the block's number. So streams with other seeds
    are uncorrelated. The codes are those of IEEE 802.11n.

    >>> from phy.coding import mcs_named
    >>> symbols = encode(bytes(5000), mcs_named("64qam-3/4"), seed=1)
    >>> len(symbols), round(float(np.mean(abs(symbols) ** 2)), 1)
    (9126, 1.0)
    """
    data = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else data
    symbols = np.empty(symbol_count(len(data), mcs), np.complex64)
    encode_layers(
        read_only(data, np.uint8), layer_table(len(data), mcs, seed, len(symbols)), symbols
    )
    return symbols


def decode(
    symbols: Complex, snr: Floats | float, byte_count: int, mcs: Mcs, seed: int = 0
) -> tuple[Bytes, NDArray[np.bool_]]:
    """Return uint8[byte_count] and, for each block, whether it passed its CRC.

    `symbols` [symbol] are equalised without bias: y = x + n, where the complex noise n has variance
    1 / `snr`, half of it on each axis. `snr` is linear, and one number or [symbol]; 0 erases a
    symbol. Symbols past the payload's end are ignored. The LLRs are close to `bit_llrs`'s, and
    `ldpc_decode` gives the decoder's rule. A failed block's bytes are its last guess.

    >>> from phy.coding import mcs_named
    >>> mcs, random, snr = mcs_named("16qam-1/2"), np.random.default_rng(0), 10 ** (8 / 10)
    >>> sent = encode(b"coded shuffle", mcs)
    >>> noise = random.normal(0, (0.5 / snr) ** 0.5, 2 * len(sent)).view(complex)
    >>> data, passed = decode(sent + noise, snr, 13, mcs)
    >>> data.tobytes(), passed.tolist()
    (b'coded shuffle', [True])
    """
    needed = symbol_count(byte_count, mcs)
    symbols = np.ascontiguousarray(symbols, np.complex64).ravel()
    snr = np.ascontiguousarray(snr if np.ndim(snr) else np.full(needed, snr), np.float32).ravel()
    if min(len(symbols), len(snr)) < needed:
        raise ValueError(
            f"{byte_count} bytes of {mcs} take {needed} symbols, "
            f"but there are {len(symbols)} symbols and {len(snr)} SNRs"
        )
    data = np.empty(byte_count, np.uint8)
    passed = np.empty(-(-byte_count // mcs.block_bytes), np.bool_)
    decode_layers(symbols, snr, layer_table(byte_count, mcs, seed, needed), data, passed)
    return data, passed


def layer_table(byte_count: int, mcs: Mcs, seed: int, cells: int) -> Indices:
    """Describe one layer, which has room for so many symbols. Several stack into [layer, 4]."""
    return np.array([[byte_count, mcs.index, seed & _SEED_MASK, cells]])


@kernel
def encode_layers(data: Bytes, layers: Indices, symbols: Complex) -> None:
    """`encode` each of a `layer_table`, whose bytes and cells lie end to end. Spare cells get 0."""
    byte = cell = 0
    for layer in layers:
        count, mcs, seed, cells = layer[0], layer[1], layer[2], layer[3]
        end = _encode_blocks(data[byte : byte + count], mcs, seed, symbols[cell : cell + cells])
        for at in range(cell + end, cell + cells):
            symbols[np.uint64(at)] = 0
        byte, cell = byte + count, cell + cells


@kernel
def decode_layers(
    symbols: Complex, snr: Floats, layers: Indices, data: Bytes, passed: NDArray[np.bool_]
) -> int:
    """`decode` each of a `layer_table`, into bytes and blocks end to end; count the failures."""
    byte = block = cell = failures = 0
    for layer in layers:
        count, mcs, seed, cells = layer[0], layer[1], layer[2], layer[3]
        blocks = (count + BLOCK_BYTES[mcs] - 1) // BLOCK_BYTES[mcs]
        own, passes = data[byte : byte + count], passed[block : block + blocks]
        failures += _decode_blocks(symbols[cell:], snr[cell:], mcs, seed, own, passes)
        byte, block, cell = byte + count, block + blocks, cell + cells
    return failures


@kernel_part
def _encode_blocks(data: Bytes, mcs: int, seed: int, symbols: Complex) -> int:
    """Give the number of symbols."""
    codeword = np.empty(ldpc.CODEWORD_ROOM, np.uint8)
    scratch = np.empty(ldpc.CODEWORD_ROOM, np.uint8)
    size, first, length = BLOCK_BYTES[mcs], 0, np.int64(0)
    for block in range((len(data) + size - 1) // size):
        count = min(size, len(data) - block * size)
        for at in range(ldpc.CODEWORD_ROOM):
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
        map_packed(codeword, BITS_PER_SYMBOL[mcs], symbols, first, length)
    return int(first + length)


@subkernel
def _passes(llrs: Indices, count: int, seed: int, block: int, guess: Bytes) -> bool:
    """Decide and unscramble a block's bytes into `guess`, and test its CRC."""
    for at in range(0, count + CRC_BYTES, 8):
        signs = simd.sign_bits(decoder.load_wide(llrs, 8 * at))
        simd.store(guess, at, simd.broadcast(signs, _load_word(guess, at)))
    scramble(guess, count + CRC_BYTES, seed, block)
    check = np.int64(0)
    for at in range(CRC_BYTES):
        check |= np.int64(guess[count + at]) << (8 * at)
    return check == crc32(guess, count)


@kernel_part
def _decode_blocks(
    symbols: Complex, snr: Floats, mcs: int, seed: int, data: Bytes, passed: NDArray[np.bool_]
) -> int:
    llrs = np.empty(decoder.LLR_ROOM, np.int8)
    state = np.empty(decoder.STATE_SIZE, np.int8)
    progress = np.empty(decoder.PROGRESS_SIZE, np.int64)
    guess = np.empty(ldpc.CODEWORD_ROOM, np.uint8)
    size, bits, failures = BLOCK_BYTES[mcs], BITS_PER_SYMBOL[mcs], 0
    for block in range(len(passed)):
        count = min(size, len(data) - block * size)
        first, length = block * BLOCK_SYMBOLS[mcs, size], np.int64(BLOCK_SYMBOLS[mcs, count])
        code, sent, trust = np.int64(_CODES[mcs, count]), 8 * (count + CRC_BYTES), 1.0
        demap(symbols, snr, trust, first, length, bits, llrs)
        passed[block] = decoder.looks_clean(llrs) and _passes(llrs, count, seed, block, guess)
        while not passed[block]:
            decoder.start(code, llrs, sent, np.int64(decoder.MAX_ITERATIONS), state, progress)
            hopeful = True
            while hopeful and not passed[block]:
                hopeful = decoder.advance(code, state, progress, llrs)
                passed[block] = _passes(llrs, count, seed, block, guess)
            if passed[block] or trust < 1:
                break
            # An overstated SNR saturates 8 bits. If that may be why, try once more with less.
            while True:
                demap(symbols, snr, trust, first, length, bits, llrs)
                if trust < _LEAST_TRUST or not decoder.too_sure_to_fail(code, llrs, sent):
                    break
                trust *= _TRUST_STEP
            if trust == 1:
                break
        failures += not passed[block]
        for at in range(count):
            data[np.uint64(block * size + at)] = guess[at]
    return failures
