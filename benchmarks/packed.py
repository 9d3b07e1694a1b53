"""`packed` at scale: planning 200 nodes, sorting 100 MB on 64 wired nodes, and 16 radios."""

import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from hcmr_app.generate import write_sort_records


def speeds(nodes: int) -> str:
    draw = random.Random(nodes)
    return ",".join(str(draw.randint(10, 99)) for _ in range(nodes))


def cpu_s() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(name: str, options: str, *paths: Path | str) -> None:
    command = [sys.executable, "-m", "hcmr_app", *options.split(), *paths, "--scheme", "packed"]
    start_s, start_cpu_s = time.perf_counter(), cpu_s()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    print(f"{name:60}{time.perf_counter() - start_s:8.2f}{cpu_s() - start_cpu_s:8.2f}", flush=True)


if __name__ == "__main__":
    print(f"{'':60}{'wall, s':>8}{'CPU, s':>8}")
    two_speeds = "--k1 100 --gamma1 1/5 --k2 100 --gamma2 1/10"
    many_speeds = f"--speeds {speeds(200)} --redundancy 8"
    measure("plan 200 nodes of random speeds, t = 8", f"plan --json {many_speeds}")
    measure("  with every slot listed", f"plan --json --slots {many_speeds}")
    measure("plan 200 nodes of two speeds, t = 30, with slots", f"plan --json --slots {two_speeds}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for megabytes, nodes, redundancy, radio in (100, 64, 8, "wired"), (4, 16, 4, "sim"):
            records = folder / f"{radio}.txt"
            write_sort_records(records, megabytes * 10**6)
            measure(
                f"sort {megabytes} MB on {nodes} {radio} nodes of random speeds, t = {redundancy}",
                f"run sort --radio {radio} --speeds {speeds(nodes)} --redundancy {redundancy}",
                records,
                "--out",
                folder / radio,
            )
