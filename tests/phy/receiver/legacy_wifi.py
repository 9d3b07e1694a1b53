"""The tail of an 802.11a receiver, after the product's acquisition, lock and demapper.

To try another recording of int16 pairs: python -m tests.phy.receiver.legacy_wifi FILE...
"""

import sys
import zlib

import komm
import numpy as np

from phy.coding import bit_llrs
from phy.kernels.jit import read_only
from phy.modem.lock import FrameLock
from phy.ofdm.preamble import LONG_SPECTRUM, SHORT_SAMPLES
from phy.ofdm.waveform import Waveform
from phy.receiver.smoothing import estimate
from phy.sync.acquisition import find_bursts

WAVEFORM = Waveform()
LEGACY_DATA = abs(WAVEFORM.carriers[WAVEFORM.data_columns]) <= 26
HALF, TWO_THIRDS, THREE_QUARTERS = [1, 1], [1, 1, 1, 0], [1, 1, 1, 0, 0, 1]
RATES = {  # the SIGNAL field's first four bits: Mb/s, bits a carrier, coded bits that are sent
    (1, 1, 0, 1): (6, 1, HALF),
    (1, 1, 1, 1): (9, 1, THREE_QUARTERS),
    (0, 1, 0, 1): (12, 2, HALF),
    (0, 1, 1, 1): (18, 2, THREE_QUARTERS),
    (1, 0, 0, 1): (24, 4, HALF),
    (1, 0, 1, 1): (36, 4, THREE_QUARTERS),
    (0, 0, 0, 1): (48, 6, TWO_THIRDS),
    (0, 0, 1, 1): (54, 6, THREE_QUARTERS),
}
CODE = komm.ConvolutionalCode([[0o155, 0o117]])  # 133 and 171, with the newest bit lowest


def read_int16(path):
    return np.fromfile(path, "<i2").astype(np.float32).view(np.complex64)


def long_training():
    """The long part of the preamble, seen as two symbols with ordinary prefixes."""
    values = LONG_SPECTRUM[WAVEFORM.carriers]
    values[values == 0] = 1
    return np.array([values * (-1j) ** WAVEFORM.carriers, values], np.complex64)


def interleaver(bits):
    """Where each coded bit of a symbol is sent."""
    count, group = 48 * bits, max(bits // 2, 1)
    first = count // 16 * (np.arange(count) % 16) + np.arange(count) // 16
    return group * (first // group) + (first + count - 16 * first // count) % group


def scrambler(first_seven, count):
    sequence = list(first_seven)
    while len(sequence) < count:
        sequence.append(sequence[-7] ^ sequence[-4])
    return np.array(sequence)


def _decode(symbols, snr, bits, kept):
    legacy = np.resize(LEGACY_DATA, symbols.shape)
    llrs = bit_llrs(symbols[legacy], snr[legacy], bits)
    # 802.11 labels each point with the complement of the product's bits.
    sent = -llrs.reshape(-1, 48 * bits)[:, interleaver(bits)].astype(float).ravel()
    mask = np.tile(np.array(kept, bool), len(sent) // sum(kept))
    coded = np.zeros(len(mask))
    coded[mask] = sent
    code = komm.TerminatedConvolutionalCode(CODE, len(coded) // 2, "direct-truncation")
    return komm.ViterbiDecoder(code, input_type="soft").decode(coded)


def legacy_frames(samples):
    """Yield (start, Mb/s, bytes) for each frame whose CRC is right."""
    samples, lock = read_only(samples, np.complex64), FrameLock(WAVEFORM, estimate)
    for burst in find_bursts(WAVEFORM, samples):
        lock.start(burst)
        if not lock.train(samples, burst.start + SHORT_SAMPLES, long_training()):
            continue
        signal = _decode(*lock.read(samples, 1, 0), 1, HALF)
        length = int(signal[5:17] @ 2 ** np.arange(12))
        if tuple(signal[:4]) not in RATES or signal[:18].sum() % 2 or length < 5:
            continue
        rate, bits, kept = RATES[tuple(signal[:4])]
        symbol_count = -(-(16 + 8 * length + 6) // (4 * rate))
        symbols, snr = lock.read(samples, 1 + symbol_count, 0)
        data = _decode(symbols[len(LEGACY_DATA) :], snr[len(LEGACY_DATA) :], bits, kept)
        data ^= scrambler(data[:7], len(data))
        frame = np.packbits(data[16 : 16 + 8 * length], bitorder="little").tobytes()
        if zlib.crc32(frame[:-4]).to_bytes(4, "little") == frame[-4:]:
            yield burst.start, rate, frame


if __name__ == "__main__":
    for name in sys.argv[1:]:
        for start, rate, frame in legacy_frames(read_int16(name)):
            print(f"{name}: sample {start}, {rate} Mb/s, {len(frame)} bytes")
