"""`hcmr modulate`."""

import os
import select
import sys
import time
from typing import Annotated

from typer import Option

from phy.errors import BadInput

_READ_AHEAD_BYTES = 2**20
_READ_AHEAD_S = 0.1
_MAX_SILENCE = 2**24


def command(
    mcs: Annotated[
        str, Option(metavar="NAME", help="Modulation and code rate, as in 16qam-1/2.")
    ] = "qpsk-1/2",
    frame_bytes: Annotated[int, Option(metavar="N", help="The most input in one frame.")] = 1000,
    silence: Annotated[
        int,
        Option(
            metavar="SAMPLES",
            min=0,
            max=_MAX_SILENCE,
            help="Zeros whenever the input pauses or ends, to flush filters and buffers.",
        ),
    ] = 4096,
    fft_size: Annotated[int, Option(metavar="N", help="Both ends must agree.")] = 64,
    prefix_samples: Annotated[int, Option(metavar="N", help="Both ends must agree.")] = 16,
) -> None:
    """Turn bytes on standard input into cf32_le frames on standard output."""
    import phy
    from phy.coding.mcs import mcs_named
    from phy.modem.byte_stream import Splitter

    if sys.stdout.isatty():
        raise BadInput("samples are not text: use hcmr modulate < FILE > FILE.cf32, or a pipe")
    chosen, waveform = mcs_named(mcs), phy.Waveform(fft_size, prefix_samples)
    source, sink = sys.stdin.fileno(), sys.stdout.buffer
    splitter = Splitter(frame_bytes, os.fstat(source).st_size)
    limit = _READ_AHEAD_BYTES // max(frame_bytes, 16) * frame_bytes  # whole frames
    ended = False
    while not ended:
        data, ended = _read_ahead(source, limit)
        for payload in splitter.split(data, ended):
            sink.write(phy.modulate(payload, chosen, waveform).data)
        if ended or not _is_ready(source, 0):
            sink.write(bytes(8 * silence))
        sink.flush()


def _read_ahead(source: int, limit: int) -> tuple[bytes, bool]:
    """Wait for input, and give what comes soon after it and whether that was the end.

    The more is in hand, the fuller frames are, and the more they can say of those that follow.
    """
    data = bytearray(part := os.read(source, limit))
    deadline = time.monotonic() + _READ_AHEAD_S
    while part and len(data) < limit and _is_ready(source, deadline - time.monotonic()):
        data += (part := os.read(source, limit - len(data)))
    return bytes(data), not part


def _is_ready(source: int, wait_s: float) -> bool:
    return bool(select.select([source], [], [], max(wait_s, 0))[0])
