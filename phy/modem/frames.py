"""Self-describing frames, and the transmitter that makes them.

A frame is the preamble, two training symbols, a header that gives the MCS and length, and a body,
which is the payload and its CRC-32. Header and body each start on an OFDM symbol.
"""

import math
import zlib
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from phy.arrays import Bytes, Complex, Indices
from phy.coding.blocks import encode_layers, layer_table, symbol_count
from phy.coding.mcs import CRC_BYTES, MCS_TABLE, Mcs, mcs_named
from phy.errors import BadInput
from phy.kernels import simd
from phy.kernels.fourier import twiddles
from phy.kernels.jit import kernel
from phy.kernels.simd import LANES, load, store
from phy.ofdm.pattern import frame_pattern
from phy.ofdm.preamble import PREAMBLE_SAMPLES, preamble
from phy.ofdm.symbols import SPARE_SAMPLES, geometry, synthesize_into
from phy.ofdm.transmit import place
from phy.ofdm.waveform import DEFAULT_WAVEFORM, Waveform

FORMAT_VERSION = 1
MAX_PAYLOAD_BYTES = 2**24 - 1
TRAINING_SYMBOLS = 2
HEADER_BYTES = 4
HEADER_MCS = mcs_named("qpsk-1/2")
HEADER_SEED, BODY_SEED = 1, 2
_MCS_BITS, _VERSION_BITS = 5, 3
_UNWEIGHTED = np.empty((0, 0), np.complex64)


@dataclass(frozen=True)
class Layout:
    """Everything about a frame but its payload."""

    waveform: Waveform
    mcs: Mcs
    payload_bytes: int
    head: Complex
    """grid[symbol, subcarrier] of the training and the header."""
    body_cells: int
    body_symbols: int
    sample_count: int


def _ofdm_symbols(waveform: Waveform, byte_count: int, mcs: Mcs) -> int:
    return -(-symbol_count(byte_count, mcs) // len(waveform.data_columns))


def header_symbols(waveform: Waveform) -> int:
    return _ofdm_symbols(waveform, HEADER_BYTES, HEADER_MCS)


@lru_cache(maxsize=256)
def layout(waveform: Waveform, mcs: Mcs, payload_bytes: int) -> Layout:
    word = (payload_bytes << _VERSION_BITS | FORMAT_VERSION) << _MCS_BITS | mcs.index
    header = word.to_bytes(HEADER_BYTES, "little")
    head = np.empty((TRAINING_SYMBOLS + header_symbols(waveform), len(waveform.carriers)), "c8")
    head[:TRAINING_SYMBOLS] = waveform.training
    _fill(waveform, head[TRAINING_SYMBOLS:], header, HEADER_MCS, HEADER_SEED, 0)
    body_symbols = _ofdm_symbols(waveform, payload_bytes + CRC_BYTES, mcs)
    samples = (len(head) + body_symbols) * waveform.symbol_samples + waveform.taper_samples
    sizes = symbol_count(payload_bytes + CRC_BYTES, mcs), body_symbols, PREAMBLE_SAMPLES + samples
    return Layout(waveform, mcs, payload_bytes, head, *sizes)


@lru_cache(maxsize=256)
def layer(byte_count: int, mcs: int, seed: int) -> Indices:
    """The `layer_table` of a header or a body, whose MCS is an index."""
    return layer_table(byte_count, MCS_TABLE[mcs], seed, symbol_count(byte_count, MCS_TABLE[mcs]))


def parse_header(waveform: Waveform, header: bytes) -> Layout | None:
    """The layout that a decoded header announces, unless it is of another format."""
    rest, index = divmod(int.from_bytes(header, "little"), 1 << _MCS_BITS)
    payload_bytes, version = divmod(rest, 1 << _VERSION_BITS)
    if version != FORMAT_VERSION or index >= len(MCS_TABLE):
        return None
    return layout(waveform, MCS_TABLE[index], payload_bytes)


def checksum(payload: bytes) -> bytes:
    """Ties a frame's blocks together, so that halves of two frames cannot pass as one."""
    return zlib.crc32(payload).to_bytes(CRC_BYTES, "little")


def check_payload_size(byte_count: int) -> None:
    if not 0 <= byte_count <= MAX_PAYLOAD_BYTES:
        raise BadInput(
            f"a frame holds 0 to {MAX_PAYLOAD_BYTES:,} bytes, not {byte_count:,}; "
            "split a longer payload over several frames"
        )


def modulate(
    payload: bytes | bytearray | memoryview | Bytes,
    mcs: str | Mcs = "qpsk-1/2",
    waveform: Waveform = DEFAULT_WAVEFORM,
) -> Complex:
    """One frame, as complex64[sample] of unit mean power. `demodulate` needs only the waveform."""
    try:
        view = memoryview(payload)
    except TypeError:
        kind = type(payload).__name__
        raise BadInput(f"the payload must be bytes, not {kind}; encode it first") from None
    check_payload_size(view.nbytes)
    frame = layout(waveform, mcs if isinstance(mcs, Mcs) else mcs_named(mcs), view.nbytes)
    data = view.tobytes()
    body = data + checksum(data), frame.mcs, BODY_SEED

    head_symbols = len(frame.head)
    grid = np.empty((head_symbols + frame.body_symbols, frame.head.shape[1]), np.complex64)
    grid[:head_symbols] = frame.head
    _fill(waveform, grid[head_symbols:], *body, head_symbols - TRAINING_SYMBOLS)
    samples = np.empty(frame.sample_count + SPARE_SAMPLES, np.complex64)
    samples[:PREAMBLE_SAMPLES] = preamble(waveform)
    timing = float(PREAMBLE_SAMPLES), 1.0, 0.0, 0.0
    synthesize_into(samples, grid, geometry(waveform), timing, twiddles(waveform.fft_size))
    _normalise(samples, frame.sample_count)
    return samples[: frame.sample_count]


def _fill(
    waveform: Waveform, grid: Complex, data: bytes, mcs: Mcs, seed: int, first_row: int
) -> None:
    """Lay the data's QAM symbols along the grid's rows. Training values complete the last."""
    filler, tables = _filling(waveform)
    cells = np.empty((1, len(grid), len(filler)), np.complex64)
    cells[0, -1] = filler
    encode_layers(np.frombuffer(data, np.uint8), layer(len(data), mcs.index, seed), cells.ravel())
    place(grid, cells, _UNWEIGHTED, first_row, *tables)


@cache
def _filling(waveform: Waveform) -> tuple[Complex, tuple[np.ndarray, ...]]:
    _, pilots, *columns = frame_pattern(waveform)
    return waveform.training[waveform.data_columns], (pilots[0], *columns)


@kernel
def _normalise(samples: Complex, count: int) -> None:
    """Give the first `count` samples unit mean power; `SPARE_SAMPLES` more are overwritten."""
    for at in range(count, count + SPARE_SAMPLES):
        samples[at] = 0
    energy = 0.0
    for first in range(0, count, SPARE_SAMPLES):
        powers = simd.power(load(samples, first))
        for at in range(LANES, SPARE_SAMPLES, LANES):
            powers = powers + simd.power(load(samples, first + at))
        energy += simd.total(powers)
    gain = math.sqrt(count / energy)
    for at in range(0, count, LANES):
        store(samples, at, load(samples, at) * gain)
