"""Whole jobs' total times, on nodes of speeds 4,4,4,3,3,3,3.

`auto`:     the 8 MB sort under `auto`.
`model`:    real totals over those that `hcmr plan` predicts.
`adaptive`: sorts in one wave, under `adaptive` and the two schemes whose slots it mixes.
`search`:   `auto` over the best fixed choice. That is found by real runs on one seed, which start
            from the planner's advice and change one setting at a time for as long as that helps.
            A choice whose map alone is longer than the best total is not run. Both are then
            scored on other seeds. The whole grid takes about an hour of CPU time.
"""

import argparse
import json
import shelve
from contextlib import suppress
from fractions import Fraction
from itertools import product
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

import hcmr_app
from hcmr_app.advice.request import Request, weigh
from hcmr_app.advice.typical import best_settings
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import settings_from

SPEEDS = "4,4,4,3,3,3,3"
ROOMS = {"indoor": {}, "office": {"preset": "office"}, "15dB": {"snr": 15}}
SCHEMES = ("uncoded", "zf", "hcmr", "packed", "nullfree", "adaptive")
REDUCE_SHARES = (SPEEDS, "5,5,5,2,2,2,2", "best")
SEARCH_SEED = 50
WORDS = 200_000


def write_text(path: Path, size_bytes: int) -> None:
    """Write lines of ten words, whose frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    letters = random.integers(97, 123, (WORDS, 12), np.uint8)
    words = [bytes(row[: 2 + rank.bit_length() // 2]) for rank, row in enumerate(letters)]
    weights = np.arange(1, WORDS + 1) ** -1.1
    lines = random.choice(WORDS, (size_bytes // 40, 10), p=weights / weights.sum()).tolist()
    text = b"\n".join(b" ".join([words[rank] for rank in line]) for line in lines)
    path.write_bytes(text[:size_bytes])


class Case:
    """A job, its size, the map's speed and a room. Its runs are remembered."""

    def __init__(self, job: str, megabytes: float, map_rate: float, room: str) -> None:
        self.job, self.size_bytes, self.map_rate = job, round(megabytes * 1e6), map_rate
        self.name = f"{job:10}{megabytes:5g} MB{map_rate / 1e6:5g} MB/s  {room:7}"
        rates = {"map_bytes_per_s": map_rate, "reduce_bytes_per_s": 10 * map_rate}
        self.settings = {"speeds": SPEEDS, "processes": 1, **rates, **ROOMS[room]}
        self.settings["antennas"] = options.antennas
        self.path = folder / f"{job}-{megabytes}.txt"
        if not self.path.exists():
            (write_sort_records if job == "sort" else write_text)(self.path, self.size_bytes)

    def run(self, seed: int, **way: object) -> dict:
        key = json.dumps([self.name, options.antennas, seed, way], sort_keys=True)
        if key not in runs or way["scheme"] == "auto":
            report = hcmr_app.run(self.job, self.path, seed=seed, **self.settings, **way).report
            runs[key] = report["total_time_s"] | {"chosen": report.get("chosen")}
        return runs[key]

    def total_ms(self, seeds: list[int], **way: object) -> float:
        return 1e3 * median(self.run(seed, **way)["total"] for seed in seeds)

    def best_fixed(self) -> dict:
        given = settings_from(self.settings | {"scheme": "auto"})
        advice = best_settings(given, self.job, [self.path])
        best = {name: getattr(advice, name) for name in ("scheme", "redundancy", "waves")}
        best["reduce_shares"] = advice.reduce_shares
        least_ms, before = self.total_ms([SEARCH_SEED], **best), None
        while best != before:
            before = best
            for name in best:
                for way in [best | {name: other} for other in neighbours(name, best[name])]:
                    map_ms = 1e3 * min(Fraction(way["redundancy"]) / 6, 1) * self.size_bytes
                    with suppress(hcmr_app.BadInput):
                        if map_ms / self.map_rate < least_ms:
                            total_ms = self.total_ms([SEARCH_SEED], **way)
                            if total_ms < 0.995 * least_ms:
                                best, least_ms = way, total_ms
        return best


def neighbours(name: str, value: object) -> list:
    if name == "redundancy":
        t = Fraction(value)
        near = {t - Fraction(1, 4), t + Fraction(1, 4), -(-t // 1) - 1, t // 1 + 1}
        return [str(other) for other in sorted(near) if 1 <= other <= 7]
    if name == "waves":
        return sorted({max(value * 2 // 3, 1), value * 3 // 2 + (value == 1)})
    return list(SCHEMES if name == "scheme" else REDUCE_SHARES)


def described(way: dict) -> str:
    shares = way["reduce_shares"]
    if not isinstance(shares, str):
        shares = "even" if len(set(shares)) == 1 else f"{shares[0]}..{shares[-1]}"
    return f"{way['scheme']}, t = {way['redundancy']}, {way['waves']} waves, {shares}"


def auto_table() -> None:
    for room in options.rooms or ["indoor", "office"]:
        case = Case("sort", 8, 25e6, room)
        found = [case.run(seed, scheme="auto") for seed in options.seeds]
        print(f"{room:8}{1e3 * median(one['total'] for one in found):7.1f} ms")
        for seed, one in zip(options.seeds, found, strict=True):
            print(f"  seed {seed}: {1e3 * one['total']:.1f} ms, {described(one['chosen'])}")


def model_table() -> None:
    schemes = "uncoded", "zf", "packed", "nullfree", "adaptive"
    print(f"{'run over prediction':42}", *(f"{name:>9}" for name in schemes))
    for room, size, t in product(options.rooms or ROOMS, options.sizes or [2], ["2", "5/2", "3"]):
        case, ratios = Case("sort", size, 25e6, room), []
        for way in ({"scheme": scheme, "redundancy": t, "waves": 4} for scheme in schemes):
            request = Request(
                settings_from(case.settings | way), True, "sort", [case.path], None, {}
            )
            predicted_ms = 1e3 * weigh(request).planned.times.total_s
            ratios.append(case.total_ms(options.seeds, **way) / predicted_ms)
        print(f"{case.name}t = {t:3}", *(f"{ratio:9.2f}" for ratio in ratios), flush=True)


def adaptive_table() -> None:
    schemes = "adaptive", "packed", "nullfree"
    print(f"{'total, ms':36}", *(f"{name:>9}" for name in [*schemes, "ratio"]))
    for room, size in product(options.rooms or ["indoor", "office"], options.sizes or [1, 2, 8]):
        case = Case("sort", size, 25e6, room)
        ours, *theirs = (case.total_ms(options.seeds, scheme=s, redundancy=4) for s in schemes)
        print(case.name, *(f"{ms:9.3f}" for ms in (ours, *theirs, ours / min(theirs))), flush=True)


def search_table() -> None:
    ratios = []
    grid = options.jobs, options.sizes or [0.15, 1, 8, 40], options.speeds, options.rooms or ROOMS
    for places in product(*map(enumerate, grid)):
        indices, (job, size, speed, room) = zip(*places, strict=True)
        if (sum(indices) + options.skip) % options.every:
            continue
        case = Case(job, size, speed * 1e6, room)
        best = case.best_fixed()
        found = [case.run(seed, scheme="auto") for seed in options.seeds]
        auto_ms = 1e3 * median(one["total"] for one in found)
        ratios.append(auto_ms / case.total_ms(options.seeds, **best))
        ways = f"{described(found[0]['chosen'])} | {described(best)}"
        print(f"{case.name}{auto_ms:8.1f} ms {ratios[-1]:6.3f}  {ways}", flush=True)
    print(f"auto over the best fixed choice: median {median(ratios):.3f}, worst {max(ratios):.3f}")


if __name__ == "__main__":
    tables = {
        "auto": auto_table,
        "model": model_table,
        "adaptive": adaptive_table,
        "search": search_table,
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", nargs="?", choices=tables, default="auto")
    parser.add_argument("--rooms", nargs="+", choices=ROOMS)
    parser.add_argument("--seeds", nargs="+", type=int, default=list(range(5)))
    parser.add_argument("--jobs", nargs="+", default=["sort", "wordcount"])
    parser.add_argument("--sizes", nargs="+", type=float, help="in MB")
    parser.add_argument("--speeds", nargs="+", type=float, default=[5, 25, 125], help="in MB/s")
    parser.add_argument("--antennas", type=int, default=1)
    parser.add_argument("--every", type=int, default=1, help="searches one case in so many")
    parser.add_argument("--skip", type=int, default=0, help="moves that selection")
    parser.add_argument("--keep", type=Path, help="a folder that keeps inputs and fixed runs")
    options = parser.parse_args()
    with TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        with shelve.open(folder / "runs") as runs:
            tables[options.table]()
