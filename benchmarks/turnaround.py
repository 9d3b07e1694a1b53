"""What half duplex adds to each scheme's airtime on a 20 MB sort, seed by seed."""

import tempfile
from pathlib import Path

import hcmr_app
from hcmr_app.generate import write_sort_records
from mac.schemes import SCHEME_NAMES

SEEDS = range(3)
TURNAROUNDS_S = (2e-6, 10e-6)


def airtimes_s(path: Path, scheme: str, turnaround_s: float) -> list[float]:
    settings = {"scheme": scheme, "channel": {"turnaround_s": turnaround_s}}
    return [hcmr_app.run("sort", path, seed=seed, **settings).report["airtime_s"] for seed in SEEDS]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = write_sort_records(Path(folder) / "records.txt", 20_000_000)
        for scheme in SCHEME_NAMES:
            free_s = airtimes_s(path, scheme, 0)
            for turnaround_s in TURNAROUNDS_S:
                pairs = zip(airtimes_s(path, scheme, turnaround_s), free_s, strict=True)
                costs = (f"{paid / free - 1:+6.1%}" for paid, free in pairs)
                print(f"{scheme:9}{1e6 * turnaround_s:3.0f} µs", *costs, flush=True)
