"""The planning time that a run is charged, over the CPU time that its planning really takes.

Each case is a sort in `office`, in four waves. `choose` is `auto`'s own work, less the placement.
 A first run loads the code, and the next is timed.
"""

import argparse
import gc
import time
from collections import Counter
from functools import wraps
from pathlib import Path
from tempfile import TemporaryDirectory

import hcmr_app
from hcmr_app.generate import write_sort_records
from hcmr_app.planning import auto
from hcmr_app.planning.auto import choose, place
from hcmr_app.runtime import choosing
from mac.schemes.scheme import Scheme

CLUSTERS = {  # speeds, t, and the input's megabytes
    "3": ("2,2,1", 2, 0.5),
    "7": ("4,4,4,3,3,3,3", 3, 1),
    "16": (",".join("3" * 8 + "2" * 8), 3, 1),
    "32": (",".join("2" * 16 + "1" * 16), 4, 1),
}
SCHEMES = ("uncoded", "zf", "hcmr", "packed", "nullfree", "adaptive", "auto")
STEPS = ("prepare", "schedule", "leftovers")
TOO_MANY_SLOTS = {("16", "hcmr"), ("32", "hcmr"), ("32", "nullfree")}

charged_s, taken_s = Counter(), Counter()


def timed(step):
    @wraps(step)
    def timed_step(scheme, *arguments, **keywords):
        gc.disable()  # the garbage is the simulator's
        before_s, start_s = scheme.planning_s, time.thread_time()
        result = step(scheme, *arguments, **keywords)
        taken_s[step.__name__] += time.thread_time() - start_s
        charged_s[step.__name__] += scheme.planning_s - before_s
        gc.enable()
        return result

    return timed_step


def timed_choice(*arguments):
    start_s, choice = time.thread_time(), choose(*arguments)
    taken_s["choose"] += time.thread_time() - start_s
    charged_s["choose"] += choice.early_s + choice.late_s
    return choice


def free_place(*arguments):
    start_s, placement = time.thread_time(), place(*arguments)
    taken_s["choose"] -= time.thread_time() - start_s
    return placement


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", nargs="+", choices=CLUSTERS, default=list(CLUSTERS))
    parser.add_argument("--schemes", nargs="+", default=SCHEMES)
    options = parser.parse_args()
    for name in STEPS:
        setattr(Scheme, name, timed(getattr(Scheme, name)))
    choosing.choose, auto.place, STEPS = timed_choice, free_place, (*STEPS, "choose")
    print(f"{'charged/CPU, ms':18}", *(f"{name:>15}" for name in STEPS), f"{'ratio':>7}")
    with TemporaryDirectory() as folder:
        small = write_sort_records(Path(folder, "small.txt"), 500_000)
        hcmr_app.run("sort", small, scheme="adaptive", processes=1)
        for nodes in options.nodes:
            speeds, t, megabytes = CLUSTERS[nodes]
            path = write_sort_records(Path(folder, f"{nodes}.txt"), round(megabytes * 1e6))
            given = {"speeds": speeds, "redundancy": t, "waves": 4, "preset": "office"}
            given |= {"map_bytes_per_s": 5e6, "reduce_bytes_per_s": 250e6, "processes": 1}
            for scheme in options.schemes:
                if (nodes, scheme) not in TOO_MANY_SLOTS:
                    charged_s.clear()
                    taken_s.clear()
                    free = {"redundancy": None, "waves": None} if scheme == "auto" else {}
                    hcmr_app.run("sort", path, scheme=scheme, **given | free)
                    pairs = (f"{1e3 * charged_s[s]:7.1f}/{1e3 * taken_s[s]:<7.1f}" for s in STEPS)
                    ratio = charged_s.total() / taken_s.total()
                    print(f"{nodes:>2} nodes {scheme:9}", *pairs, f"{ratio:7.2f}", flush=True)
