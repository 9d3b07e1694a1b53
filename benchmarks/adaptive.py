"""Airtime of `adaptive` beside every other scheme: a 4 MB sort on the paper's cluster, `indoor`.

"beamforming" is `adaptive` with one listener a slot. A ratio is the median, over the seeds, of
a scheme's airtime over `adaptive`'s on the same channel.
"""

import argparse
import tempfile
from math import inf
from pathlib import Path
from statistics import median

import hcmr_app
from hcmr_app.generate import write_sort_records
from phy.errors import RunFailed

RIVALS = {
    **{scheme: {"scheme": scheme} for scheme in ("mr", "uncoded", "cmr", "hcmr", "packed")},
    "beamforming": {"scheme": "adaptive", "max_listeners": 1},
}


def airtimes_s(records: Path, seeds: int, **settings: object) -> list[float]:
    """A run that fails takes for ever."""
    times_s = []
    for seed in range(seeds):
        try:
            result = hcmr_app.run("sort", [records], seed=seed, processes=1, **settings)
            times_s.append(result.report["airtime_s"])
        except RunFailed:
            times_s.append(inf)
    return times_s


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--snr", type=float, nargs="+", default=range(5, 40, 5))
    parser.add_argument("--rivals", nargs="+", choices=RIVALS, default=list(RIVALS))
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    print("SNR, dB  adaptive, ms" + "".join(f"{name:>13}" for name in options.rivals))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "records.txt"
        write_sort_records(path, 4_000_000)
        for snr in options.snr:
            ours = airtimes_s(path, options.seeds, snr=snr, scheme="adaptive")
            print(f"{snr:7g}{median(ours) * 1e3:14.1f}", end="", flush=True)
            for name in options.rivals:
                theirs = airtimes_s(path, options.seeds, snr=snr, **RIVALS[name])
                ratio = median(other / own for other, own in zip(theirs, ours, strict=True))
                print(f"{ratio:12.2f}x", end="", flush=True)
            print()
