"""Each built-in job on `wired`, small and large, through the command line and through Python.

Times are CPU seconds, child processes included, and a speed is the release's time over ours.
Calls from Python use one process. The last column is the large call's time over that of a call on a
tenth of the input. Text comes from Python's own library.
"""

import argparse
import json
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


def cpu_time_s():
    return time.process_time() + sum(os.times()[2:4])


def timed(work):
    """Give CPU seconds, wall seconds and the result."""
    cpu_s, wall_s = cpu_time_s(), time.perf_counter()
    result = work()
    return cpu_time_s() - cpu_s, time.perf_counter() - wall_s, result


def hcmr(*arguments, python=sys.executable):
    command = [python, "-P", "-m", "hcmr_app", *arguments]  # -P: not the working folder's hcmr
    subprocess.run(command, check=True, capture_output=True)


def make_inputs(folder, scale):
    draw = random.Random(scale)
    text, log, graph = (folder / name for name in ("text", "log", "graph"))
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(path.read_text("utf-8") for path in library)
    text.write_text(source[: 400_000 * scale], "utf-8")
    entry = '- - - [01/Jul/1995:04:00:01 +0000] "GET /page/{} HTTP/1.0" 200 6245\n'
    requests = range(30_000 * scale)
    log.write_text("".join(entry.format(int(draw.paretovariate(0.3))) for _ in requests))
    pages = 1200 * scale
    links = ((draw.randrange(pages), draw.randrange(pages)) for _ in range(5 * pages))
    graph.write_text("".join(f"{source} {target}\n" for source, target in links))
    # The naive form's work grows with the square of a matrix's side.
    sides = {"naive": round(50 * scale**0.5), "outer": 400 * scale, "rows": 400 * scale}
    for form, side in sides.items():
        io.mmwrite(folder / f"{form}.mtx", sparse.random(side, side, 5 / side, random_state=scale))
    records = write_sort_records(folder / "records", 2_000_000 * scale, overwrite=True)
    return [
        ("wordcount", [text], {}),
        ("sort", [records], {}),
        ("grep", [text], {"pattern": "raise .*Error"}),
        ("inverted-index", [text], {}),
        ("url-frequency", [log], {}),
        ("reverse-links", [graph], {}),
        ("pagerank", [graph], {"iterations": 10}),
        *(("spmm", [folder / f"{form}.mtx"] * 2, {"form": form}) for form in sides),
    ]


def serve():
    """Time each call that standard input asks for. The release's Python runs this too."""
    for line in sys.stdin:
        job, inputs, out, params = json.loads(line)
        call = partial(hcmr_app.run, job, inputs, out, overwrite=True, radio="wired", processes=1)
        cpu_s, _, result = timed(partial(call, params=params))
        print(cpu_s, result.report["input_bytes"], result.report["delivered_bytes"], flush=True)


def time_job(python, server, out, job, small, large, params):
    """Give the CPU time of the command and of small and large calls, and the last one's bytes."""

    def call(inputs):
        print(json.dumps([job, inputs, out, params], default=str), file=server.stdin, flush=True)
        return tuple(map(float, server.stdout.readline().split()))

    options = [f"--param={name}={value}" for name, value in params.items()]
    command = "run", job, *large, "--out", out, "--overwrite", "--radio=wired", *options
    command_s, _, _ = timed(partial(hcmr, *command, python=python))
    return command_s, min(call(small)[0] for _ in range(2)), *call(large)


def time_jobs(folder, release, only):
    for name in ("small", "large"):
        (folder / name).mkdir()
    cases = zip(make_inputs(folder / "small", 1), make_inputs(folder / "large", 10), strict=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    print("                                              command        Python     10 × the")
    print("job             input, MB  delivered bytes     s  speed      s  speed      input")
    with (
        subprocess.Popen([sys.executable, __file__, "--serve"], **pipes) as ours,
        subprocess.Popen([release, __file__, "--serve"], **pipes) as theirs,
    ):
        for (job, small, params), (_, large, _) in cases:
            if only and job not in only:
                continue
            case = job, small, large, params
            now = time_job(sys.executable, ours, folder / "now", *case)
            then = time_job(release, theirs, folder / "then", *case)
            command_s, small_s, large_s, input_bytes, delivered_bytes = now
            print(
                f"{job + ' ' + params.get('form', ''):15} {input_bytes / 1e6:9.2f} "
                f"{delivered_bytes:16,.0f} {command_s:5.2f} {then[0] / command_s:6.2f} "
                f"{large_s:6.2f} {then[2] / large_s:6.2f} {large_s / small_s:10.1f}",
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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="all, if none is named")
    parser.add_argument("--release", default="build/release/bin/python", metavar="PYTHON")
    parser.add_argument("--serve", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve()
    with TemporaryDirectory() as name:
        if not options.jobs:
            time_start(Path(name))
        time_jobs(Path(name), Path(options.release).absolute(), options.jobs)


if __name__ == "__main__":
    main()
