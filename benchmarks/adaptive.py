"""`adaptive`'s goodput and planning time beside the other schemes' goodput, in each room.

A 4 MB sort on the paper's seven nodes, as medians over the seeds. The rooms are those of rooms.py.
"lead" is `adaptive`'s goodput over the best rival's. The whole table takes some minutes.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

from rooms import ROOMS, goodput

import hcmr_app
from hcmr_app.generate import write_sort_records

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", nargs="+", choices=list(ROOMS), default=list(ROOMS))
    parser.add_argument("--rivals", nargs="*", default=["nullfree", "hcmr", "packed", "zf"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--megabytes", type=float, default=4)
    options = parser.parse_args()
    schemes = ["adaptive", *options.rivals]
    print(f"{'':12}", *(f"{Path(name).stem:>9}" for name in [*schemes, "lead", "plan, ms"]))
    with tempfile.TemporaryDirectory() as folder:
        path = write_sort_records(Path(folder) / "records.txt", round(options.megabytes * 1e6))
        for room in options.rooms:
            settings = {"processes": 1, **ROOMS[room]}
            runs = [
                [
                    hcmr_app.run("sort", path, scheme=scheme, seed=seed, **settings).report
                    for seed in options.seeds
                ]
                for scheme in schemes
            ]
            ours, *theirs = (median(map(goodput, reports)) for reports in runs)
            plan_ms = 1e3 * median(report["total_time_s"]["plan"] for report in runs[0])
            figures = ours, *theirs, ours / max(theirs, default=ours), plan_ms
            print(f"{room:12}", *(f"{figure:9.2f}" for figure in figures), flush=True)
