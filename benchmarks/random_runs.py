"""Random runs in waves, with failing nodes and a `kill -9`, against results from plain Python."""

import argparse
import multiprocessing
import random
import time
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import hcmr_app
from hcmr_app.generate import write_sort_records
from hcmr_app.settings import PHASES
from mac.schemes import SCHEME_NAMES


def draw_settings(draw):
    nodes = draw.sample(range(1, 8), draw.randint(0, 4))
    return {
        "scheme": draw.choice([*SCHEME_NAMES, "auto"]),
        "waves": draw.randint(2, 8),
        "speeds": [4, 4, 4, 3, 3, 3, 3],
        "redundancy": draw.choice([2, 4, "5/2", "13/4"]),
        "radio": draw.choice(["sim", "sim", "wired"]),
        "preset": draw.choice(["indoor", "office"]),
        "seed": draw.randrange(1000),
        "functions": draw.randint(7, 10),
        "map_bytes_per_s": draw.choice([None, 1e6, 25e6, 1e9]),
        "fail": [f"{node}@{draw.choice(PHASES)}" for node in nodes],
        "checkpoint_interval_s": 0.02,
        "processes": 1,
    }


def killed_and_resumed(job, path, out, settings, draw):
    """Give the results of a whole run, and of one that was killed, unless it had ended."""
    start_s = time.perf_counter()
    results = [hcmr_app.run(job, path, **settings)]
    fork = multiprocessing.get_context("fork")
    child = fork.Process(target=hcmr_app.run, args=(job, path, out), kwargs=settings)
    lifetime_s = draw.uniform(0.1, 1) * (time.perf_counter() - start_s)
    child.start()
    child.join(lifetime_s)
    child.kill()
    child.join()
    if not (out / "report.json").exists():
        results.append(hcmr_app.run(job, path, out, resume=True, **settings))
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first", type=int, default=0, help="the first run's seed")
    arguments, tally = parser.parse_args(), Counter()
    with TemporaryDirectory() as name:
        path = write_sort_records(Path(name, "records.txt"), 200_000)
        expected = {
            "sort": [(line, None) for line in sorted(path.read_bytes().splitlines())],
            "wordcount": sorted(Counter(path.read_text().split()).items()),
        }
        for seed in range(arguments.first, arguments.first + arguments.runs):
            draw = random.Random(seed)
            job, settings = draw.choice(list(expected)), draw_settings(draw)
            results = killed_and_resumed(job, path, Path(name, str(seed)), settings, draw)
            exact = all(result.pairs() == expected[job] for result in results)
            tally.update(runs=1, exact=exact, killed=len(results) - 1)
            tally.update(resumed=results[-1].report["resumed"], failures=len(settings["fail"]))
            if not exact:
                print("wrong:", seed, job, settings)
    print(", ".join(f"{name} {count}" for name, count in tally.items()))


if __name__ == "__main__":
    main()
