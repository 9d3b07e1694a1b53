"""A block's CRC-32 and its scrambler."""

import numpy as np
from numba import types

from phy.arrays import Bytes, Indices
from phy.kernels import simd
from phy.kernels.jit import subkernel

_load_word = simd.loader(types.int64, 1)
_POLYNOMIAL = 0xEDB88320


def _crc_tables() -> Indices:
    """[n, byte]: the remainder of a byte followed by n zero bytes."""
    remainders = np.arange(256, dtype=np.uint32)
    tables = np.empty((8, 256), np.uint32)
    for table in tables:
        for _ in range(8):
            remainders = (remainders >> 1) ^ (remainders & 1) * np.uint32(_POLYNOMIAL)
        table[:] = remainders
    return tables


_CRC_TABLES = _crc_tables()


@subkernel
def crc32(data: Bytes, count: int) -> np.int64:
    """`zlib.crc32(data[:count])`, for use inside kernels."""
    remainder = np.int64(0xFFFFFFFF)
    whole = count & ~7
    for at in range(0, whole, 8):
        word = simd.total(_load_word(data, at)) ^ remainder
        remainder = np.int64(0)
        for byte in range(8):
            remainder ^= np.int64(_CRC_TABLES[7 - byte, (word >> (8 * byte)) & 255])
    for at in range(whole, count):
        remainder = np.int64(_CRC_TABLES[0, (remainder ^ data[at]) & 255]) ^ (remainder >> 8)
    return remainder ^ 0xFFFFFFFF


@subkernel
def _mix(value: int) -> np.uint64:
    """Steele, Lea and Flood's SplitMix64 output for counter `value`."""
    word = (np.uint64(value) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@subkernel
def scramble(data: Bytes, count: int, seed: int, block: int) -> np.int64:
    """XOR `count` bytes with the sequence for this seed and block, and return one more byte of it.

    `data` has 8 bytes to spare, which keep their values.
    """
    counter = np.int64(_mix(seed)) + 32 * block
    for at in range(0, count, 8):
        key = _mix(counter + (at >> 3))
        if count - at < 8:
            key >>= np.uint64(8 * (8 - count + at))
        simd.store(data, at, _load_word(data, at) ^ key)
    return np.int64(_mix(counter + 31)) & 255
