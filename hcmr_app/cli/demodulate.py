"""`hcmr demodulate`."""

import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

from typer import Option

from phy.errors import BadInput, RunFailed

_SAMPLE_BYTES = 8
_READ_BYTES = 2**20
_NEWS_S = 10


def command(
    fft_size: Annotated[int, Option(metavar="N", help="Both ends must agree.")] = 64,
    prefix_samples: Annotated[int, Option(metavar="N", help="Both ends must agree.")] = 16,
    symbols: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also write the equalised QAM symbols there, as cf32_le."),
    ] = None,
) -> None:
    """Turn cf32_le samples on standard input back into bytes, and count missing frames."""
    import numpy as np

    import phy
    from phy.modem.byte_stream import Joiner

    if sys.stdin.isatty():
        raise BadInput("samples come on standard input: use hcmr demodulate < FILE.cf32, or a pipe")
    if symbols and symbols.is_file() and symbols.stat().st_size:
        raise BadInput(f"{symbols} exists: delete it, or give --symbols another name")
    waveform, joiner = phy.Waveform(fft_size, prefix_samples), Joiner()
    phy.demodulate(phy.modulate(b"", waveform=waveform), waveform)  # a live source cannot wait
    receiver, told, told_at = phy.Receiver(waveform), 0, time.monotonic()
    try:
        with open(symbols or os.devnull, "wb") as cells:
            for piece in _whole_samples(sys.stdin.fileno()):
                for reception in receiver.receptions(piece and np.frombuffer(piece, "<c8")):
                    if reception.frame:
                        sys.stdout.buffer.write(joiner.take(reception.frame.payload))
                    elif reception.layout:
                        joiner.note_damaged()
                    if reception.symbols is not None:
                        cells.write(reception.symbols.data)
                sys.stdout.buffer.flush()
                cells.flush()
                if joiner.missing > told and time.monotonic() > told_at + _NEWS_S:
                    told, told_at = joiner.missing, time.monotonic()
                    _tell(joiner.missing)
    except BaseException:  # Ctrl-C, or a reader that left
        if joiner.missing > told:
            _tell(joiner.missing)
        raise
    if loss := joiner.loss():
        raise RunFailed(
            f"{loss}, so the output is not whole.\nCheck that the samples are complete, cf32_le,"
            " not oversampled and of this waveform, or send at a lower --mcs."
        )


def _tell(missing: int) -> None:
    print(f"hcmr: frames missing so far: {missing}", file=sys.stderr)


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
