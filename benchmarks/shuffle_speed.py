"""Delivered payload bits per CPU second of the shuffle, beside the release's in the same run.

The time is that of senders, channel and receivers, child processes included.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from hcmr_app.generate import write_sort_records

CASES = {
    "30 dB": {},
    "15 dB": {"snr": 15},
    "3 Hz": {"channel": {"doppler_hz": 3}},
    "gnuradio": {"radio": "gnuradio"},
}
MANY_NODES = {"scheme": "packed", "speeds": [1] * 64, "redundancy": 4}
WORKER = """
import json, sys, hcmr_app
for line in sys.stdin:
    path, settings = json.loads(line)
    report = hcmr_app.run("sort", [path], **settings).report
    bits, samples = 8 * report["delivered_bytes"], report["airtime_s"] * report["sample_rate_hz"]
    print(bits / report["cpu_s"]["shuffle"] / 1e6, bits / samples, flush=True)
"""


def start(python: str, folder: str) -> subprocess.Popen:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([Path(python).absolute(), "-c", WORKER], cwd=folder, **pipes)


def run(worker: subprocess.Popen, path: Path, settings: dict) -> list[float]:
    """Give Mbit per CPU second, and bits a sample."""
    print(json.dumps([str(path), settings]), file=worker.stdin, flush=True)
    return [float(word) for word in worker.stdout.readline().split()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="build/release/bin/python", help="its Python")
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=list(CASES))
    parser.add_argument("--megabytes", type=float, default=10)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        start(options.release, folder) as release,
        start(sys.executable, folder) as current,
    ):
        small, path, large = (
            write_sort_records(Path(folder) / name, round(megabytes * 1e6))
            for name, megabytes in [("small", 1), ("usual", options.megabytes), ("large", 20)]
        )
        for worker in release, current:  # compile, or load what was compiled
            run(worker, small, {"channel": {"doppler_hz": 3}})
        print(f"{'Mbit/s':10}{'release':>9}{'now':>9}{'ratio':>9}")
        for name in options.cases:
            turns = [
                [run(one, path, CASES[name] | {"seed": seed})[0] for one in (release, current)]
                for seed in range(options.seeds)
            ]
            then, now = map(median, zip(*turns, strict=True))
            print(f"{name:10}{then:9.1f}{now:9.1f}{now / then:9.2f}", flush=True)
        (few, _), (many, goodput) = run(current, large, {}), run(current, large, MANY_NODES)
        print(
            f"20 MB with packed on 64 nodes: {many:.1f} Mbit/s, {many / few:.2f} × seven nodes;"
            f" {goodput:.1f} bits a sample"
        )
