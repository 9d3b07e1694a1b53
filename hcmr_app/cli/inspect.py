"""`hcmr inspect`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_ROW = "{:>12} {:>12} {:>11} {:>8}  {}"


def command(
    recording: Annotated[Path, Argument(help="A SigMF recording or archive, or raw samples.")],
    datatype: Annotated[
        str | None,
        Option("--format", metavar="TYPE", help="For raw samples: ci16_le, cf32_le, cu8, ..."),
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The sample rate. [default: the metadata's]")
    ] = None,
    channel: Annotated[
        int | None, Option(metavar="N", help="Which of several channels, from 1.")
    ] = None,
    max_offset: Annotated[
        float, Option(metavar="FRACTION", help="The largest carrier offset, over the rate.")
    ] = 0.1,
    fft_size: Annotated[int, Option(metavar="N", help="Of the frames to decode.")] = 64,
    prefix_samples: Annotated[int, Option(metavar="N", help="Of the frames to decode.")] = 16,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Find and measure the bursts in a recording."""
    from phy.modem.inspection import Recording, inspect_recording
    from phy.ofdm.waveform import Waveform

    source = Recording(recording, datatype, rate, channel)
    bursts = inspect_recording(source, Waveform(fft_size, prefix_samples), max_offset)
    if as_json:
        about = {"sample_rate_hz": source.sample_rate_hz, "samples": source.sample_count}
        print(json.dumps({"format": 1, **about, "bursts": [vars(burst) for burst in bursts]}))
        return
    count = 0
    for count, burst in enumerate(bursts, 1):
        if count == 1:
            print(_ROW.format("start", "time, s", "offset, Hz", "SNR, dB", "frame"))
        outcome = "decoded" if burst.decoded else "damaged"
        frame = f"{burst.mcs}, {burst.payload_bytes} bytes, {outcome}" if burst.mcs else "-"
        measured = f"{burst.time_s:.6f}", f"{burst.cfo_hz:.0f}", f"{burst.snr_db:.1f}"
        print(_ROW.format(burst.start, *measured, frame))
    hint = "; if you expected some, check --format and --max-offset" if not count else ""
    print(f"{count} burst{'s' * (count != 1)} in {source.sample_count:,} samples{hint}")
