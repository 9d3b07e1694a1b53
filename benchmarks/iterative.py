"""What an iteration costs: pagerank's against the release's, a gradient's by scheme, and long runs.

Runs have the default cluster and room, and one process. Airtimes and totals are simulated.
"""

import argparse
import json
import resource
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy import stats

import hcmr_app
from hcmr_app import Stage

SCHEMES = ("uncoded", "mr", "cmr", "zf", "nullfree", "hcmr", "packed", "adaptive", "auto")
SPEEDS = {"map_bytes_per_s": 1e9, "reduce_bytes_per_s": 1e9}  # about those of a gradient in NumPy


def model(shared, width):
    return np.concatenate([shared[part] for part in range(7)]) if shared else np.zeros(width)


def gradient(keys, rows, shared):
    x, y = rows[:, :-1], rows[:, -1]
    return enumerate(np.array_split(x.T @ (x @ model(shared, x.shape[1]) - y), 7))


def step(part, sums, shared):
    yield part, shared.get(part, 0) - 1e-6 * sum(sums)


def gradient_of_each_row(keys, rows, shared):
    x, y = rows[:, :-1], rows[:, -1]
    return enumerate(np.array_split(x * (x @ model(shared, x.shape[1]) - y)[:, None], 7, axis=1))


def median_step(part, gradients, shared):
    yield part, shared.get(part, 0) - 1e-3 * np.median(np.concatenate(gradients), axis=0)


RULES = {"sum": (gradient, step), "median": (gradient_of_each_row, median_step)}
CASES = ("sum:200", "sum:20000", "median:500")  # rule and columns


class Descent:
    """Least squares by gradient descent, which calls `watch` after each iteration."""

    input_format = "rows"

    def __init__(self, steps, rule="sum", watch=lambda: None):
        map_batch, reduce = RULES[rule]

        def stages(data):
            for _ in range(steps):
                pairs = yield Stage(
                    map_batch=map_batch,
                    reduce=reduce,
                    partition=lambda part, count: part % count,
                    source=data,
                    share=True,
                )
                data.record(norm=float(sum(w @ w for _, w in pairs)))
                watch()

        self.stages = stages


def airtime_s(stage):
    return sum(stage["airtime_parts_s"].values())


def in_a_process(python, *arguments):
    command = [python, __file__, "--call", json.dumps(arguments, default=str)]
    return json.loads(subprocess.check_output(command))


def pagerank_iteration(path, radio):
    """Give the difference that two more iterations make. The release's Python runs this too."""
    costs = []
    for iterations in (1, 2, 4):  # the first warms up
        start_s, params = time.process_time(), {"iterations": iterations}
        run = hcmr_app.run(
            "pagerank", path, radio=radio, scheme="packed", processes=1, params=params
        )
        costs.append([run.report["airtime_s"], time.process_time() - start_s])
    iteration = np.subtract(costs[2], costs[1]) / 2
    return [*iteration, *(costs[1] - 2 * iteration)]


def pagerank(folder, options):
    links = np.random.default_rng(0).choice(10_000**2, 300_000, replace=False)
    np.savetxt(path := folder / "links.txt", np.transpose(np.divmod(links, 10_000)), "%d")
    print("pagerank of 300,000 links  an iteration: airtime, ms  CPU, s   the rest: ms  CPU, s")
    for radio in ("sim", "wired"):
        for name, python in (("now", sys.executable), ("release", options.release)):
            air_s, cpu_s, rest_s, rest_cpu_s = in_a_process(
                python, "pagerank_iteration", path, radio
            )
            print(
                f"{radio:6}{name:35}{air_s * 1e3:11.1f}{cpu_s:8.2f}"
                f"{rest_s * 1e3:15.1f}{rest_cpu_s:8.2f}"
            )


def schemes(folder, options):
    print("an iteration after the first, ms, with 95 % intervals over seeds")
    print("case       scheme           airtime            total  planning, %")
    for case in options.cases:
        rule, columns = case.split(":")
        rows = np.random.default_rng(0).normal(size=(options.rows, int(columns) + 1))
        for scheme in options.schemes:
            found = []
            for seed in range(options.seeds):
                settings = {"scheme": scheme, "seed": seed, "preset": options.preset, **SPEEDS}
                run = hcmr_app.run(Descent(options.steps, rule), rows, processes=1, **settings)
                later = run.report["stages"][1:]
                costs = [(airtime_s(s), s["stop_s"] - s["start_s"], s["plan_s"]) for s in later]
                found.append(np.mean(costs, axis=0) * 1e3)
            air, total, plan = np.mean(found, axis=0)
            errors = stats.sem(found) * stats.t.ppf(0.975, len(found) - 1)
            print(
                f"{case:11}{scheme:9}{air:8.2f} ± {errors[0]:4.2f}"
                f"{total:10.2f} ± {errors[1]:4.2f}{100 * plan / total:13.1f}",
                flush=True,
            )


def long_run(rows, steps, radio, out):
    """Give CPU seconds, peak memory and the checkpoint's bytes, after each tenth of the steps."""
    samples, calls = [], iter(range(1, steps + 1))

    def watch():
        if next(calls) % (steps // 10) == 0:
            saved_bytes = sum(file.stat().st_size for file in Path(out, ".checkpoint").iterdir())
            peak_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            samples.append((time.process_time(), peak_bytes, saved_bytes))

    data = np.random.default_rng(0).normal(size=(rows, 101))
    report = hcmr_app.run(
        Descent(steps, watch=watch), data, out, scheme="packed", radio=radio, processes=1
    ).report
    return samples, report["stages"][-1]["output_bytes"]


def flat(folder, options):
    print("                   CPU an iteration, ms   peak memory, MB   bytes an iteration")
    print("   rows iterations       early     late    early     late   checkpoint  output")
    for rows, steps in ((20_000, 1000), (200_000, 100)):
        arguments = rows, steps, options.radio, folder / str(rows)
        samples, output_bytes = in_a_process(sys.executable, "long_run", *arguments)
        each = np.diff(samples, axis=0) / (steps // 10)
        print(
            f"{rows:7}{steps:11}{each[0, 0] * 1e3:12.1f}{each[-1, 0] * 1e3:9.1f}"
            f"{samples[0][1] / 1e6:9.0f}{samples[-1][1] / 1e6:9.0f}"
            f"{each[-1, 2]:13.0f}{output_bytes:8}",
            flush=True,
        )


def main():
    parts = {part.__name__: part for part in (pagerank, schemes, flat)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="all, if none is named")
    parser.add_argument("--release", default="build/release/bin/python", metavar="PYTHON")
    parser.add_argument("--schemes", nargs="+", default=SCHEMES)
    parser.add_argument("--cases", nargs="+", default=CASES, metavar="RULE:COLUMNS")
    parser.add_argument("--rows", type=int, default=500)
    parser.add_argument("--steps", type=int, default=5)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--preset", default="indoor")
    parser.add_argument("--radio", default="sim", help="of the long runs")
    parser.add_argument("--call", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.call:
        return print(json.dumps(globals()[options.call[0]](*options.call[1:])))
    with TemporaryDirectory() as name:
        for part in options.parts or parts:
            parts[part](Path(name), options)


if __name__ == "__main__":
    main()
