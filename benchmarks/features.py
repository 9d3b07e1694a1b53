"""Each feature through the command line and through Python, on an input and on ten times as much.

Times are CPU seconds, child processes included. Arguments choose the features that contain them.
"""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

import numpy as np
from jobs import timed
from scipy.io import savemat, wavfile
from scipy.signal import resample_poly

import hcmr_app
import phy
from hcmr_app.experiments.sweep import run_sweep
from hcmr_app.generate import write_sort_records
from mac.schemes import SCHEMES

EXAMPLES = Path(__file__).resolve().parents[1] / "docs/examples"
AMPLIFIER = Path(__file__).resolve().parents[1] / "flowgraphs/amplifier.grc"
SCALES = (1, 10)
SORT_BYTES, STREAM_BYTES, FRAMES, SEEDS = 900_000, 3_000_000, 700, 3
SEED = 11
STAR_DB = [[0 if 0 in (m, k) or m == k else 60 for m in range(7)] for k in range(7)]
RUNS = {
    **{name: {"scheme": name} for name in SCHEMES.built_in},
    "a user's placement": {"scheme": EXAMPLES / "placement.py"},
    "a user's schedule": {"scheme": EXAMPLES / "schedule.py"},
    "a user's precoder": {"link.precoder": EXAMPLES / "precoder.py"},
    "a user's estimator": {"link.estimator": EXAMPLES / "estimator.py"},
    "a user's radio": {"radio": EXAMPLES / "radio.py"},
    "auto": {"scheme": "auto", "preset": "office"},
    "16 waves": {"scheme": "packed", "waves": 16},
    "two antennas": {"antennas": 2},
    "relays in a star": {"channel.path_loss_db": STAR_DB},
    "rzf": {"link.precoder": "rzf"},
    "least-squares": {"link.estimator": "least-squares"},
    "one MCS": {"link.mcs": "16qam-3/4"},
    "total power": {"link.power": "total"},
    "best reduce shares": {"scheme": "packed", "reduce_shares": "best"},
    "office": {"preset": "office"},
    "tdl-c at 10 Hz": {"channel.profile": "tdl-c", "channel.doppler_hz": 10},
    "moving .npz channel": {"channel.measured_channel": "room.npz"},
    "moving .mat channel": {"channel.measured_channel": "room.mat"},
    "wired": {"radio": "wired"},
    "gnuradio": {"radio": "gnuradio"},
    "gnuradio chain": {"radio": "gnuradio", "gnuradio_transmit": AMPLIFIER},
}


def hcmr(*arguments, **streams):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | streams
    subprocess.run([sys.executable, "-m", "hcmr_app", *arguments], check=True, **streams)


def write_rooms(folder):
    """Seven nodes and twelve paths, each with its own Doppler shift of up to 3 Hz, for 4 s."""
    draw, shape, interval_s = np.random.default_rng(SEED), (7, 7, 12), 5e-3
    cycles = draw.random(shape) + np.multiply.outer(
        np.arange(0, 4, interval_s), draw.uniform(-3, 3, shape)
    )
    delays_s = 15e-9 * np.arange(shape[-1])
    gains = np.exp(2j * np.pi * cycles - delays_s / 100e-9)
    arrays = {"gains": gains, "delays_s": delays_s, "interval_s": interval_s}
    np.savez(folder / "room.npz", **arrays)
    savemat(folder / "room.mat", arrays)


# Each of these prepares an input, and gives the command's call and Python's, if there is one.


def sort(settings, folder, scale):
    records = write_sort_records(folder / "records", SORT_BYTES * scale, overwrite=True)
    settings = {"seed": SEED, **settings}
    if room := settings.get("channel.measured_channel"):
        settings["channel.measured_channel"] = folder / room
    options = [f"--set={name}={json.dumps(value, default=str)}" for name, value in settings.items()]
    return (
        partial(hcmr, "run", "sort", records, "--out", folder / "out", "--overwrite", *options),
        partial(hcmr_app.run, "sort", [records], **settings),
    )


def kmeans(folder, scale):
    np.save(rows := folder / "rows.npy", np.random.default_rng(SEED).random((5000 * scale, 20)))
    command = partial(hcmr, "run", "kmeans", rows, "--out", folder / "out", "--overwrite")
    return command, partial(hcmr_app.run, "kmeans", [rows])


def report(folder, scale):
    sort({}, folder, scale)[0]()
    return partial(hcmr, "report", folder / "out"), None


def plan(folder, scale):
    records = write_sort_records(folder / "records", SORT_BYTES * scale, overwrite=True)
    return partial(hcmr, "plan", "--job=sort", f"--input={records}"), None


def sweep(folder, scale):
    file = folder / "sweep.toml"
    file.write_text(
        f"seeds = {SEEDS * scale}\nsettings.megabytes = 0.1\ngrid.scheme = ['zf', 'nullfree']\n"
    )
    return (
        partial(hcmr, "sweep", file, "--out", mkdtemp(dir=folder)),
        partial(run_sweep, file, mkdtemp(dir=folder), workers=1),
    )


def pipe(source, sink, *arguments):
    with source.open("rb") as reader, sink.open("wb") as writer:
        hcmr(*arguments, stdin=reader, stdout=writer)


def modulate(folder, scale):
    data = np.random.default_rng(SEED).bytes(STREAM_BYTES * scale)
    (folder / "bytes").write_bytes(data)
    return (
        partial(pipe, folder / "bytes", folder / "frames", "modulate", "--mcs=64qam-3/4"),
        lambda: sum(
            len(phy.modulate(data[start : start + 1000], mcs="64qam-3/4"))
            for start in range(0, len(data), 1000)
        ),
    )


def demodulate(folder, scale):
    modulate(folder, scale)[0]()
    return (
        partial(pipe, folder / "frames", folder / "bytes", "demodulate"),
        partial(phy.demodulate, np.fromfile(folder / "frames", np.complex64)),
    )


def inspect(suffix, oversampling, folder, scale):
    frame = resample_poly(np.pad(phy.modulate(bytes(1000), mcs="16qam-1/2"), 500), oversampling, 1)
    samples, path = np.tile(frame.astype(np.complex64), FRAMES * scale), folder / f"iq{suffix}"
    rate_hz = 20_000_000 * oversampling
    if suffix == ".wav":
        wavfile.write(path, rate_hz, samples.view(np.float32).reshape(-1, 2))
    else:
        np.save(path, samples)
    return partial(hcmr, "inspect", path, f"--rate={rate_hz}", "--json"), None


FEATURES = {
    **{f"sort, {name}": partial(sort, settings) for name, settings in RUNS.items()},
    **{
        feature.__name__: feature for feature in (kmeans, report, plan, sweep, modulate, demodulate)
    },
    "inspect .wav": partial(inspect, ".wav", 1),
    "inspect .npy, oversampled": partial(inspect, ".npy", 2),
}


def main(words):
    print(f"{'':28} {'command, s':^20} {'Python, s':^20}")
    print(f"{'feature':28}" + 2 * f" {'small':>6} {'large':>6} {'ratio':>6}")
    with TemporaryDirectory() as name:
        write_rooms(Path(name))
        hcmr_app.run("sort", [__file__], scheme="adaptive")  # imports and kernels are now loaded
        for feature, prepare in FEATURES.items():
            if words and not any(word in feature for word in words):
                continue
            times_s = [
                [timed(call)[0] for call in prepare(Path(name), scale) if call] for scale in SCALES
            ]
            cells = (
                f" {small:6.2f} {large:6.2f} {large / small:6.1f}"
                for small, large in zip(*times_s, strict=True)
            )
            print(f"{feature:28}{''.join(cells)}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
