"""The planner's choice and predicted airtime, beside real runs of every other choice.

Nodes have speeds 4,4,4,3,3,3,3 and declared map and reduce rates. The rivals are every scheme at
every whole t, with even and best reduce shares. One is left out if its map and reduce, with its
load at a rate that no link reaches, take longer than the best run so far.
"""

import argparse
import json
import subprocess
import sys
import sysconfig
from contextlib import suppress
from fractions import Fraction
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import hcmr_app
from hcmr_app.generate import write_sort_records
from hcmr_app.planning.cluster import Cluster, ClusterSettings
from hcmr_app.planning.placement import outline
from hcmr_app.planning.planner import estimate
from mac.schemes import SCHEME_NAMES
from phy.errors import BadInput

SPEEDS = "4,4,4,3,3,3,3"
REDUCE_BYTES_PER_S = 200e6
UNREACHED_BYTES_PER_S = 20e6  # 8 bits a sample
CASES = {  # the job, its input's bytes, and the map's rate
    "sort-small": ("sort", 200_000, 8e6),
    "sort-large": ("sort", 4_000_000, 25e6),
    "wordcount-small": ("wordcount", 150_000, 10e6),
    "wordcount-large": ("wordcount", 1_500_000, 50e6),
}


def make_input(path: Path, job: str, size_bytes: int) -> None:
    if job == "sort":
        write_sort_records(path, size_bytes)
    else:
        library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        text = "".join(file.read_text("utf-8") for file in library)
        path.write_text(text[:size_bytes], "utf-8")


def compare(name: str, path: Path, extra: list[str]) -> None:
    job, size_bytes, map_rate = CASES[name]
    make_input(path, job, size_bytes)
    config = path.with_suffix(".toml")
    rates = f"map_bytes_per_s = {map_rate}", f"reduce_bytes_per_s = {REDUCE_BYTES_PER_S}"
    config.write_text("\n".join([f'speeds = "{SPEEDS}"', *rates, *extra]))
    options = "--json", "--job", job, "--input", str(path), "--config", str(config)
    printed = subprocess.check_output([sys.executable, "-m", "hcmr_app", "plan", *options])
    best = json.loads(printed)["best"]

    def run(**way: object) -> dict[str, float]:
        return hcmr_app.run(job, path, config=config, processes=1, **way).report

    way = {key: best[key] for key in ("scheme", "redundancy", "reduce_shares")}
    run(**way)  # to load the code
    report = run(**way)
    chosen_s = least_s = report["total_time_s"]["total"]
    quickest = "the same"
    # A combiner leaves the least with the fewest chunks.
    least_bytes = run(scheme="packed", redundancy=7)["intermediate_bytes"]
    for scheme, t, shares in product(SCHEME_NAMES, range(1, 8), ("even", "best")):
        rival = {"redundancy": t, "reduce_shares": shares}
        cluster = Cluster.from_settings(ClusterSettings(speeds=SPEEDS, **rival))
        with suppress(BadInput):
            model = estimate("", outline(scheme, cluster), cluster)
            reduce_s = model.reduce_factor / Fraction(7) / REDUCE_BYTES_PER_S
            rest_s = least_bytes * (model.load / UNREACHED_BYTES_PER_S + reduce_s)
            if model.map_factor * size_bytes / map_rate + rest_s < least_s:
                total_s = run(scheme=scheme, **rival)["total_time_s"]["total"]
                if total_s < least_s:
                    least_s, quickest = total_s, f"{scheme}, t = {t}, {shares}"
    choice = f"{best['scheme']}, t = {best['redundancy']}"
    figures = 1e3 * best["shuffle_s"], 1e3 * report["airtime_s"], 1e3 * chosen_s, chosen_s / least_s
    print(f"{name:16}{choice:20}", *(f"{figure:9.2f}" for figure in figures), quickest, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--set", nargs="+", default=[], help="lines of TOML, such as snr=20")
    options = parser.parse_args()
    print(f"{'':36}{'airtime, ms':>20}{'total':>10}{'over the':>10}")
    print(f"{'':16}{'choice':20}{'predicted':>10}{'measured':>10}{'ms':>10}{'quickest':>10}")
    with TemporaryDirectory() as folder:
        for case in options.cases:
            compare(case, Path(folder, f"{case}.txt"), options.set)
