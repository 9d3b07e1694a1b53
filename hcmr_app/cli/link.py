"""`hcmr link`."""

import json
import math
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import msgspec
from typer import Option

from hcmr_app.cli.options import Antennas, Config, Preset, Seed, Set, settings_from_options
from hcmr_app.settings import CODE_FILES
from hcmr_app.storage.files import write_whole
from hcmr_app.storage.ownership import PLOT_FORMATS
from phy.coding.mcs import mcs_named
from phy.errors import BadInput

MAX_POINTS = 1000
_ROW = "{:<11} {:>7} {:>8} {:>7} {:>10}  {:<19} {:>9} {:>8}"


def command(
    mcs: Annotated[
        list[str] | None,
        Option(metavar="NAMES", help="Such as qpsk-1/2,64qam-3/4. [default: 16qam-1/2]"),
    ] = None,
    snr: Annotated[
        list[str] | None,
        Option(metavar="DB", help="Such as 6,8,10 or 0:20:2. [default: up until none is lost]"),
    ] = None,
    awgn: Annotated[
        bool, Option("--awgn", help="White noise and the preset's clocks, with no fading.")
    ] = False,
    payload_bytes: Annotated[int, Option("--bytes", metavar="N", help="Payload a frame.")] = 1000,
    errors: Annotated[int, Option(metavar="N", help="End a point at this many losses.")] = 50,
    frames: Annotated[int, Option(metavar="N", help="The most frames for a point.")] = 1000,
    preset: Preset = None,
    antennas: Antennas = None,
    seed: Seed = None,
    config: Config = None,
    assignments: Set = None,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    plot: Annotated[
        Path | None, Option(metavar="FILE", help="Draw the curves in a .pdf, .svg or .png.")
    ] = None,
) -> None:
    """Measure frame and bit error rates against SNR on one simulated link."""
    ending = plot.suffix[1:].lower() if plot else ""
    if plot and (ending not in PLOT_FORMATS or plot.is_dir()):
        raise BadInput(f"cannot draw in {plot}: name a file that ends in .pdf, .svg or .png")
    settings = settings_from_options(
        config, assignments, preset=preset, antennas=antennas, seed=seed
    )
    if any(getattr(settings, name) for name in CODE_FILES):
        raise BadInput(
            "GNU Radio chains run only in whole jobs: use hcmr run, or put your blocks between "
            "hcmr modulate and hcmr demodulate"
        )
    names = [mcs_named(name).name for name in _items(mcs or ["16qam-1/2"])]
    points = [point for item in _items(snr or []) for point in _snr_points(item)]

    from hcmr_app.cli.summary import name_room
    from phy.error_rate import ErrorRate, measure_error_rate, waterfall
    from phy.radio.settings import changes_from_preset

    channel = settings.channel_settings()
    channel = channel.without_multipath() if awgn else channel
    if not points and (settings.snr is not None or "snr_db" in settings.channel):
        points = [channel.snr_db]
    changes = changes_from_preset(settings.preset, channel)
    changes.pop("snr_db", None)
    waveform, estimator = settings.link.frame_waveform(), settings.link.estimator
    heading = (
        f"sim, {name_room(settings.preset, changes)}; {payload_bytes}-byte frames, waveform "
        f"{waveform.fft_size}/{waveform.prefix_samples}, estimator {estimator}"
    )
    options: dict[str, Any] = {
        "payload_bytes": payload_bytes,
        "seed": settings.seed,
        "waveform": waveform,
        "estimator": estimator,
    }
    limits: dict[str, Any] = options | {"target_errors": errors, "max_frames": frames}
    table = sys.stderr if as_json else sys.stdout
    results: list[ErrorRate] = []
    for name in names:
        curve = (measure_error_rate(name, point, channel, **limits) for point in points)
        for result in curve if points else waterfall(name, channel, **limits):
            if not results:
                heads = (
                    "MCS",
                    "SNR, dB",
                    "frames",
                    "lost",
                    "rate",
                    "95 % interval",
                    "raw BER",
                    "EVM, dB",
                )
                print(heading, file=sys.stderr)  # A script may be reading the table.
                print(_ROW.format(*heads), file=table)
            results.append(result)
            counts = f"{result.snr_db:g}", result.frames, result.errors, f"{result.rate:.3g}"
            interval = f"{result.low:.2g} to {result.high:.2g}"
            raw = (
                ("", "")
                if result.raw_ber is None
                else (f"{result.raw_ber:.3g}", f"{result.evm_db:.1f}")
            )
            print(_ROW.format(name, *counts, interval, *raw).rstrip(), file=table, flush=True)
    if as_json:
        described = msgspec.to_builtins(channel)
        del described["snr_db"]
        sizes = {"fft_size": waveform.fft_size, "prefix_samples": waveform.prefix_samples}
        about = {"seed": settings.seed, "waveform": sizes, "channel": described}
        about |= {"preset": settings.preset, "channel_changes": changes}
        print(
            json.dumps(
                {
                    "format": 1,
                    **about,
                    "estimator": str(estimator),
                    "points": list(map(asdict, results)),
                }
            )
        )
    if plot:
        from hcmr_app.experiments.figures.link import draw_link
        from hcmr_app.experiments.figures.style import paper_style

        with paper_style():
            write_whole(plot, draw_link(results, channel, **options).render(ending))


def _items(values: list[str]) -> list[str]:
    return [item for value in values for item in value.replace(",", " ").split() or [value]]


def _snr_points(text: str) -> list[float]:
    """One number, or FIRST:LAST[:STEP] with both ends included."""
    try:
        numbers = [float(part) for part in text.split(":")]
        if len(numbers) == 1:
            return numbers
        first, last, step = numbers if len(numbers) > 2 else (*numbers, 1.0)
        count = math.floor((last - first) / step + 1e-9) + 1
    except ValueError, ArithmeticError:
        count = 0
    if not 0 < count <= MAX_POINTS:
        raise BadInput(
            f"cannot use --snr {text}: write decibels as 6,8,10 or as FIRST:LAST:STEP, "
            f"with at most {MAX_POINTS} points"
        )
    return [round(first + point * step, 9) for point in range(count)]
