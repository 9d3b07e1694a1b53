"""`hcmr demodulate`."""

import os
import sys
from collections.abc import Iterator
from typing import Annotated

from typer import Option

from phy.errors import BadInput, RunFailed

_SAMPLE_BYTES = 8
_READ_BYTES = 2**20


def command(
    fft_size: Annotated[int, Option(metavar="N", help="Both ends must agree.")] = 64,
    prefix_samples: Annotated[int, Option(metavar="N", help="Both ends must agree.")] = 16,
) -> None:
    """Turn cf32_le samples on standard input back into bytes, and count missing frames."""
    import numpy as np

    import phy
    from phy.modem.byte_stream import Joiner

    if sys.stdin.isatty():
        raise BadInput("samples come on standard input: use hcmr demodulate < FILE.cf32, or a pipe")
    receiver, joiner = phy.Receiver(phy.Waveform(fft_size, prefix_samples)), Joiner()
    for piece in _whole_samples(sys.stdin.fileno()):
        for reception in receiver.receptions(piece and np.frombuffer(piece, "<c8")):
            if reception.frame:
                sys.stdout.buffer.write(joiner.take(reception.frame.payload))
            elif reception.layout:
                joiner.note_damaged()
        sys.stdout.buffer.flush()
    if loss := joiner.loss():
        raise RunFailed(
            f"{loss}, so the output is not whole.\nCheck that the samples are complete, cf32_le"
            " and not oversampled, or send at a lower --mcs."
        )


def _whole_samples(source: int) -> Iterator[bytes | None]:
    """Samples as they arrive, and None at the end. A pipe may cut one in two."""
    rest = b""
    while part := os.read(source, _READ_BYTES):
        data = rest + part
        whole = len(data) - len(data) % _SAMPLE_BYTES
        rest = data[whole:]
        if whole:
            yield data[:whole]
    yield None
