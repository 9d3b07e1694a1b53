"""liquid-dsp's `ofdmflexframe`, through ctypes.

The receiver takes the whole capture in one call. The transmitter takes two calls a frame, with
their arguments made beforehand, so Python adds about one part in a hundred to its time.
"""

import ctypes
import statistics
import time
from ctypes.util import find_library

import numpy as np
from offset_channel import white_noise

from phy.errors import BadInput

PAYLOAD_BYTES = 1000
SNR_DB = 30
_FFT_SIZE, _PREFIX, _TAPER = 64, 16, 4
_SYMBOL_SAMPLES = _FFT_SIZE + _PREFIX


class _Statistics(ctypes.Structure):
    _fields_ = (
        ("frames", ctypes.c_uint),
        ("valid_headers", ctypes.c_uint),
        ("valid_payloads", ctypes.c_uint),
        ("bytes", ctypes.c_ulong),
    )


def _library():
    if not (name := find_library("liquid")):
        raise BadInput("liquid-dsp is missing: install Debian's libliquid-dev package")
    liquid = ctypes.CDLL(name)
    liquid.ofdmflexframegen_create.restype = ctypes.c_void_p
    liquid.ofdmflexframesync_create.restype = ctypes.c_void_p
    liquid.ofdmflexframesync_get_framedatastats.restype = _Statistics
    return liquid


def _pointer(array):
    return ctypes.c_void_p(array.ctypes.data)


def liquid_rates(frames=2000, repeats=3):
    """The median transmit and receive rates at 30 dB."""
    liquid, random = _library(), np.random.default_rng(0)
    uncoded = liquid.liquid_getopt_str2fec(b"none")
    check, qpsk = liquid.liquid_getopt_str2crc(b"crc32"), liquid.liquid_getopt_str2mod(b"qpsk")
    properties = (ctypes.c_uint * 4)(check, uncoded, uncoded, qpsk)
    shape = _FFT_SIZE, _PREFIX, _TAPER, None
    generator = ctypes.c_void_p(liquid.ofdmflexframegen_create(*shape, properties))
    assemble, write = liquid.ofdmflexframegen_assemble, liquid.ofdmflexframegen_write
    payloads = random.integers(0, 256, (frames, PAYLOAD_BYTES), np.uint8)
    sources, header = [_pointer(row) for row in payloads], bytes(8)

    assemble(generator, header, sources[0], PAYLOAD_BYTES)
    symbol, length = np.empty(_SYMBOL_SAMPLES, np.complex64), _SYMBOL_SAMPLES
    while not write(generator, _pointer(symbol), _SYMBOL_SAMPLES):
        length += _SYMBOL_SAMPLES
    samples = np.zeros((frames, length), np.complex64)

    def transmit(targets):
        began = time.process_time()
        for source, target in zip(sources, targets, strict=True):
            assemble(generator, header, source, PAYLOAD_BYTES)
            write(generator, target, length)
        return 8 * payloads.size / (time.process_time() - began)

    # Timed into one buffer, which stays in the cache as `modulate`'s does.
    transmit_rates = [transmit([_pointer(samples)] * frames) for _ in range(repeats)]
    transmit([_pointer(row) for row in samples])
    liquid.ofdmflexframegen_destroy(generator)
    capture = samples.ravel() / samples.std() + white_noise(random, samples.size, SNR_DB)

    def receive():
        synchroniser = ctypes.c_void_p(liquid.ofdmflexframesync_create(*shape, None, None))
        began = time.process_time()
        liquid.ofdmflexframesync_execute(synchroniser, _pointer(capture), len(capture))
        seconds = time.process_time() - began
        received = liquid.ofdmflexframesync_get_framedatastats(synchroniser).valid_payloads
        liquid.ofdmflexframesync_destroy(synchroniser)
        if received < 0.9 * frames:
            raise RuntimeError(f"liquid-dsp gave only {received} of {frames} frames")
        return 8 * PAYLOAD_BYTES * received / seconds

    return {
        "transmit": statistics.median(transmit_rates),
        "receive": statistics.median(receive() for _ in range(repeats)),
    }
