"""The speed of a sort's shuffle, over the release's in the same run.

The time is that of senders, channel and receivers, threads and child processes included. The
release takes minutes over `many slots`.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from hcmr_app.generate import write_sort_records


class Case(NamedTuple):
    megabytes: int
    settings: dict
    cores: int = 1  # With one the measure is CPU time, and with more it is wall time.
    seeds: int = 1


CASES = {
    "office": Case(20, {"preset": "office"}, cores=2, seeds=3),
    "indoor": Case(20, {}, seeds=3),
    "many slots": Case(4, {"scheme": "hcmr", "speeds": [2] * 8 + [1] * 8, "redundancy": 6}),
    "many nodes": Case(20, {"scheme": "packed", "speeds": [1] * 64, "redundancy": 4}),
    "short slots": Case(1, {"scheme": "hcmr", "speeds": [3] * 6 + [2] * 6, "redundancy": 5}),
}
WORKER = """
import json, os, sys, hcmr_app
allowed = sorted(os.sched_getaffinity(0))
for line in sys.stdin:
    path, cores, settings = json.loads(line)
    os.sched_setaffinity(0, allowed[:cores])
    report = hcmr_app.run("sort", [path], **settings).report
    bits, samples = 8 * report["delivered_bytes"], report["airtime_s"] * report["sample_rate_hz"]
    print(report["wall_s" if cores > 1 else "cpu_s"]["shuffle"], bits / samples, flush=True)
"""


def start(python: str, folder: str, source: Path | None = None) -> subprocess.Popen:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    env = os.environ | ({"PYTHONPATH": str(source.absolute())} if source else {})
    return subprocess.Popen([Path(python).absolute(), "-c", WORKER], cwd=folder, env=env, **pipes)


def medians(folder: str, case: Case, *runs: tuple[subprocess.Popen, dict]) -> list[list[float]]:
    """Give the seconds and the bits a sample of each worker, with its settings. They take turns."""
    path = write_sort_records(Path(folder) / "input", case.megabytes * 1_000_000)
    found: list[list[list[float]]] = [[] for _ in runs]
    for seed in range(case.seeds):
        for own, (worker, more) in zip(found, runs, strict=True):
            job = str(path), case.cores, case.settings | more | {"seed": seed}
            print(json.dumps(job), file=worker.stdin, flush=True)
            own.append([float(word) for word in worker.stdout.readline().split()])
    path.unlink()
    return [[*map(median, zip(*own, strict=True))] for own in found]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default="build/release/bin/python", help="its Python")
    parser.add_argument("--source", type=Path, help="instead, its source, to run in this Python")
    parser.add_argument("--cases", nargs="*", default=list(CASES), choices=list(CASES))
    options = parser.parse_args()
    python = sys.executable if options.source else options.release
    with (
        tempfile.TemporaryDirectory() as folder,
        start(python, folder, options.source) as release,
        start(sys.executable, folder) as current,
    ):
        both = (release, {}), (current, {})
        medians(folder, Case(1, {"preset": "office"}), *both)  # compile, or load what was compiled
        print(f"{'':24}{'seconds':^20}{'':8}{'bits a sample':^20}")
        print(f"{'':24}{'release':>10}{'now':>10}{'ratio':>8}{'release':>10}{'now':>10}")
        for name in options.cases:
            (then_s, then_bits), (now_s, now_bits) = medians(folder, CASES[name], *both)
            measure = "CPU" if CASES[name].cores == 1 else f"wall, {CASES[name].cores} cores"
            times = f"{then_s:10.2f}{now_s:10.2f}{then_s / now_s:8.2f}"
            print(f"{f'{name}, {measure}':24}{times}{then_bits:10.2f}{now_bits:10.2f}", flush=True)
        antennas = ((current, {"antennas": count}) for count in (1, 2))
        (one_s, _), (two_s, _) = medians(folder, Case(8, {}, seeds=3), *antennas)
        print(f"Two antennas take {two_s / one_s:.2f} times the CPU time of one, for 8 MB.")
