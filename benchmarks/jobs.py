"""Each built-in job on `wired`, small and large, through the command line and through Python.

Times are CPU seconds, child processes included. Text comes from Python's own library.
"""

import os
import random
import subprocess
import sys
import sysconfig
import time
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from scipy import io, sparse

import hcmr_app
from hcmr_app.generate import write_sort_records

ALICE = Path(__file__).resolve().parents[2] / "shared/samples/alice.txt"
SCALES = (1, 30)


def timed(work):
    """Give CPU seconds, wall seconds and the result."""
    cpu_s, wall_s = sum(os.times()[:4]), time.perf_counter()
    result = work()
    return sum(os.times()[:4]) - cpu_s, time.perf_counter() - wall_s, result


def hcmr(*arguments):
    subprocess.run([sys.executable, "-m", "hcmr_app", *arguments], check=True, capture_output=True)


def make_inputs(folder, scale):
    draw = random.Random(scale)
    text, log, graph, matrix = (folder / name for name in ("text", "log", "graph", "a.mtx"))
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(path.read_text("utf-8") for path in library)
    text.write_text(source[: 150_000 * scale], "utf-8")
    entry = '- - - [01/Jul/1995:04:00:01 +0000] "GET /page/{} HTTP/1.0" 200 6245\n'
    log.write_text("".join(entry.format(int(draw.paretovariate(0.3))) for _ in range(5000 * scale)))
    pages = 500 * scale
    links = ((draw.randrange(pages), draw.randrange(pages)) for _ in range(5 * pages))
    graph.write_text("".join(f"{source} {target}\n" for source, target in links))
    side = round(60 * scale**0.5)
    io.mmwrite(matrix, sparse.random(side, side, 5 / side, random_state=scale))
    records = write_sort_records(folder / "records", 500_000 * scale, overwrite=True)
    return [
        ("wordcount", [text], {}),
        ("sort", [records], {}),
        ("grep", [text], {"pattern": "raise .*Error"}),
        ("inverted-index", [text], {}),
        ("url-frequency", [log], {}),
        ("reverse-links", [graph], {}),
        ("pagerank", [graph], {"iterations": 10}),
        *(("spmm", [matrix, matrix], {"form": form}) for form in ("naive", "outer", "rows")),
    ]


def time_jobs(folder):
    print("job             input, MB  command, s  Python, s  delivered bytes")
    for scale in SCALES:
        for job, inputs, params in make_inputs(folder, scale):
            out = folder / "out"
            options = [f"--param={name}={value}" for name, value in params.items()]
            command = "run", job, *inputs, "--out", out, "--overwrite", "--radio=wired", *options
            command_s, _, _ = timed(partial(hcmr, *command))
            call = partial(hcmr_app.run, job, inputs, out, overwrite=True, radio="wired")
            python_s, _, result = timed(partial(call, params=params))
            name, report = f"{job} {params.get('form', '')}", result.report
            print(
                f"{name:15} {report['input_bytes'] / 1e6:9.2f} {command_s:11.2f} {python_s:10.2f} "
                f"{report['delivered_bytes']:16,}",
                flush=True,
            )


def time_start(folder):
    commands = {"hcmr --help": ["--help"], "hcmr plan": ["plan"]}
    if ALICE.exists():
        out = "--out", folder / "out", "--overwrite"
        commands["wordcount of alice.txt on sim"] = ["run", "wordcount", ALICE, *out]
    print("command                         CPU, s  wall, s")
    for name, arguments in commands.items():
        cpu_s, wall_s, _ = zip(*(timed(partial(hcmr, *arguments)) for _ in range(5)), strict=True)
        print(f"{name:30} {median(cpu_s):7.2f} {median(wall_s):8.2f}", flush=True)


def main():
    with TemporaryDirectory() as name:
        time_start(Path(name))
        print()
        time_jobs(Path(name))


if __name__ == "__main__":
    main()
