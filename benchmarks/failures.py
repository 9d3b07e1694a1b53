"""Exactness under every small set of failing nodes, and after `kill -9` at random moments."""

import json
import random
import subprocess
import sys
import time
from collections import Counter
from itertools import combinations, product
from pathlib import Path
from tempfile import TemporaryDirectory

import hcmr_app
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import PHASES

NODES = range(1, 8)
SAMPLED_ON_SIM = 10  # cases for each number of failures
KILLS = 8  # of each job


def cases(count):
    """Every set of nodes: with every mix of phases up to three nodes, and one phase beyond."""
    mixes = list(product(PHASES, repeat=count)) if count <= 3 else [(p,) * count for p in PHASES]
    return [dict(zip(n, mix, strict=True)) for n in combinations(NODES, count) for mix in mixes]


def fail_nodes(path):
    expected = sorted(Counter(path.read_text().split()).items())
    print("radio  failures  runs  exact  reported  mapped again")
    for radio, count in product(("wired", "sim"), (1, 2, 3, 4)):
        chosen = cases(count)
        if radio == "sim":
            chosen = random.Random(count).sample(chosen, SAMPLED_ON_SIM)
        exact = reported = again = 0
        for case in chosen:
            fail = [f"{node}@{phase}" for node, phase in case.items()]
            result = hcmr_app.run("wordcount", path, radio=radio, fail=fail, processes=1)
            exact += result.pairs() == expected
            reported += {e["node"]: e["phase"] for e in result.report["failures"]} == case
            again += result.report["remapped_chunks"] > 0
        print(f"{radio:6} {count:8} {len(chosen):5} {exact:6} {reported:9} {again:13}", flush=True)


def kill_and_resume(folder, job, *arguments):
    def start(out, *options):
        command = [sys.executable, "-m", "hcmr_app", "run", job, *arguments, "--out", out]
        options = *options, "--quiet", "--set=checkpoint_interval_s=0.1"
        return subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL)

    def parts(out):
        return [part.read_bytes() for part in sorted(out.glob("part-*"))]

    start_s = time.perf_counter()
    assert start(folder / job).wait() == 0
    duration_s, draw = time.perf_counter() - start_s, random.Random(job)
    exact = resumed = restored = 0
    for trial in range(KILLS):
        out = folder / f"{job}-{trial}"
        with start(out) as process:
            time.sleep(draw.uniform(0.1, 1) * duration_s)
            process.kill()
        assert start(out, "--resume").wait() == 0
        report = json.loads((out / "report.json").read_text())
        exact += parts(out) == parts(folder / job)
        resumed += report["resumed"]
        restored += report["restored_bytes"] > 0
    print(f"{job:9} {KILLS:5} {exact:6} {resumed:8} {restored:14}", flush=True)


def main():
    with TemporaryDirectory() as name:
        folder = Path(name)
        fail_nodes(write_sort_records(folder / "words.txt", 40_000))
        print("\njob       kills  exact  resumed  kept arrivals")
        kill_and_resume(folder, "sort", write_sort_records(folder / "records.txt", 3_000_000))
        draw = random.Random(0)
        graph = folder / "graph.txt"
        graph.write_text("".join(f"{n % 900} {draw.randrange(1000)}\n" for n in range(4000)))
        kill_and_resume(folder, "pagerank", graph, "--radio=wired")


if __name__ == "__main__":
    main()
