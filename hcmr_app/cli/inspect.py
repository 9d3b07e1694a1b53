"""`hcmr inspect`."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

if TYPE_CHECKING:
    from phy.modem.inspection import Sighting
    from phy.radio.recording.reader import Recording

_ROW = "{:>12} {:>12} {:>11} {:>8}  {}"


def command(
    recording: Annotated[
        Path, Argument(help="A SigMF file, archive or folder, WAV, .npy, or raw samples.")
    ],
    datatype: Annotated[
        str | None,
        Option("--format", metavar="TYPE", help="For raw samples: ci16_le, cf32_le, cu8, ..."),
    ] = None,
    rate: Annotated[
        float | None, Option(metavar="HZ", help="The sample rate. [default: the file's]")
    ] = None,
    signal_rate: Annotated[
        float | None,
        Option(metavar="HZ", help="The signal's own rate, if oversampled. [default: found]"),
    ] = None,
    signal_offset: Annotated[
        float, Option(metavar="HZ", help="How far the signal is above the recording's centre.")
    ] = 0,
    channel: Annotated[
        int | None, Option(metavar="N", help="Which of several channels, from 1.")
    ] = None,
    max_offset: Annotated[
        float,
        Option(metavar="FRACTION", help="The largest carrier offset, over the signal's rate."),
    ] = 0.1,
    fft_size: Annotated[int, Option(metavar="N", help="Of the frames to decode.")] = 64,
    prefix_samples: Annotated[int, Option(metavar="N", help="Of the frames to decode.")] = 16,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Find and measure the bursts in a recording."""
    from phy.modem.inspection import inspect_recording
    from phy.ofdm.waveform import Waveform
    from phy.radio.recording.reader import open_recordings

    search = Waveform(fft_size, prefix_samples), max_offset, signal_rate, signal_offset
    with open_recordings(recording, datatype, rate, channel) as sources:
        if sources[0].rate_is_assumed:
            print(
                f"hcmr: {recording} has no sample rate, so times and offsets are for "
                f"{sources[0].sample_rate_hz / 1e6:g} MS/s. --rate gives another.",
                file=sys.stderr,
            )
        if as_json:
            bursts = [vars(burst) for each in sources for burst in inspect_recording(each, *search)]
            print(json.dumps({"format": 1, **_about(sources), "bursts": bursts}))
            return
        for source in sources:
            if len(sources) > 1:
                print(source.name)
            _print_table(source, inspect_recording(source, *search))


def _about(sources: list[Recording]) -> dict[str, Any]:
    rates = {source.sample_rate_hz for source in sources}
    return {
        "sample_rate_hz": rates.pop() if len(rates) == 1 else None,
        "samples": sum(source.sample_count for source in sources),
        "recordings": [
            {"name": each.name, "sample_rate_hz": each.sample_rate_hz, "samples": each.sample_count}
            for each in sources
        ],
    }


def _print_table(source: Recording, bursts: Iterable[Sighting]) -> None:
    count, note = 0, "; if you expected some, check --format, --signal-rate and --signal-offset"
    for count, burst in enumerate(bursts, 1):
        if count == 1:
            print(_ROW.format("start", "time, s", "offset, Hz", "SNR, dB", "frame"))
            resampled = burst.signal_rate_hz != source.sample_rate_hz
            note = f", with --signal-rate {burst.signal_rate_hz / 1e6:g}e6" if resampled else ""
        outcome = "decoded" if burst.decoded else "damaged"
        frame = f"{burst.mcs}, {burst.payload_bytes} bytes, {outcome}" if burst.mcs else "-"
        measured = f"{burst.time_s:.6f}", f"{burst.cfo_hz:.0f}", f"{burst.snr_db:.1f}"
        print(_ROW.format(burst.start, *measured, frame))
    print(f"{count} burst{'s' * (count != 1)} in {source.sample_count:,} samples{note}")
