"""Time and memory of large jobs on `wired`, through the command line.

CPU time includes child processes. Memory is the peak of their summed resident sets.
"""

import os
import resource
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

from hcmr_app.generate import write_sort_records

REDUNDANCY = 4
VOCABULARY = 500_000


def children_cpu_s():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(job, path, out):
    """Print and return the CPU seconds of one run."""
    command = [sys.executable, "-m", "hcmr_app", "run", job, path, "--out", out, "--overwrite"]
    cpu_s, wall_s, peak = children_cpu_s(), time.perf_counter(), 0
    process = psutil.Popen([*command, "--radio=wired", "--quiet"], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.05)
    assert process.returncode == 0
    cpu_s, wall_s, size = (
        children_cpu_s() - cpu_s,
        time.perf_counter() - wall_s,
        path.stat().st_size,
    )
    print(
        f"{job:10} {path.stem:9} {size / 1e6:5.0f} MB {cpu_s:7.1f} s CPU {wall_s:7.1f} s wall "
        f"{peak / 1e6:6.0f} MB = {peak / size:.1f} × input"
    )
    return cpu_s


def output(out):
    return b"".join(part.read_bytes() for part in sorted(out.glob("part-*")))


def write_prose(path, size_bytes):
    """Lines of twelve words, whose frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    letters = random.integers(ord("a"), ord("z") + 1, (VOCABULARY, 12), np.uint8)
    lengths = np.log(np.arange(VOCABULARY) + 3).astype(int).clip(2, 9)
    words = [row[:length].tobytes() for row, length in zip(letters, lengths, strict=True)]
    chances = 1 / np.arange(1, VOCABULARY + 1)
    with path.open("wb") as file:
        while file.tell() < size_bytes:
            lines = random.choice(VOCABULARY, (10_000, 12), p=chances / chances.sum()).tolist()
            file.writelines(b" ".join([words[word] for word in line]) + b"\n" for line in lines)
    return path


def check_sort(path, out):
    cpu_s = run("sort", path, out)
    assert output(out) == subprocess.check_output(["sort", path], env=os.environ | {"LC_ALL": "C"})
    return cpu_s


def check_wordcount(path, out):
    """Give the job's CPU time, and that of a plain loop."""
    cpu_s, start_s = run("wordcount", path, out), time.process_time()
    counts = Counter()
    with path.open(encoding="utf-8") as file:
        for line in file:
            counts.update(line.split())
    plain_s = time.process_time() - start_s
    rows = (line.split("\t") for line in output(out).decode().splitlines())
    assert {word: int(count) for word, count in rows} == counts
    return cpu_s, plain_s


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        out, records, prose = folder / "out", folder / "records.txt", folder / "prose.txt"
        small_s, large_s = (
            check_sort(write_sort_records(records, size, overwrite=True), out)
            for size in (20_000_000, 200_000_000)
        )
        print(f"  ten times the input took {large_s / small_s:.1f} times the CPU time (target 11)")
        print(f"  the memory target at 200 MB is {3 * REDUNDANCY} × input")

        (small_s, _), (large_s, plain_s) = (
            check_wordcount(write_prose(prose, size), out) for size in (10_000_000, 100_000_000)
        )
        print(f"  ten times the input took {large_s / small_s:.1f} times the CPU time (target 11)")
        print(
            f"  100 MB took {large_s / plain_s:.1f} times a Counter loop's {plain_s:.1f} s "
            f"(target {1.5 * REDUNDANCY:g})"
        )

        line = folder / "one-line.txt"
        line.write_bytes(prose.read_bytes()[:50_000_000].replace(b"\n", b" "))
        check_wordcount(line, out)
        check_sort(line, out)
        key = folder / "one-key.txt"
        key.write_bytes(b"k" * 50_000_000)
        check_wordcount(key, out)


if __name__ == "__main__":
    main()
