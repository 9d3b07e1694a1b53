"""Gain of `hcmr` over the baselines on a sort of random 100-byte lines: medians of five seeds."""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import hcmr_app
from hcmr_app.generate import write_sort_records

SEEDS = range(5)
CASES = [  # settings, baselines
    ({"snr": 35, "link.top_mcs": "256qam-5/6"}, ["uncoded", "mr"]),
    ({"snr": 35}, ["uncoded", "zf"]),
    ({"snr": 35, "link.power": "total"}, ["uncoded"]),
    ({"snr": 20}, ["uncoded"]),
    ({"preset": "pluto-shared"}, ["uncoded"]),
    ({"preset": "pluto-free"}, ["uncoded"]),
]


def measure(records: Path, settings: dict, baselines: list[str]) -> None:
    reports = {
        scheme: [
            hcmr_app.run("sort", [records], scheme=scheme, seed=seed, **settings).report
            for seed in SEEDS
        ]
        for scheme in ["hcmr", *baselines]
    }
    coded = reports["hcmr"]
    print(f"{settings}; coherent in {sum(run['coherent'] for run in coded)} of 5")
    for scheme in baselines:
        runs = reports[scheme]
        gains = [
            base["airtime_s"] / run["airtime_s"] for base, run in zip(runs, coded, strict=True)
        ]
        bits = [8 * r["delivered_bytes"] / (r["airtime_s"] * r["sample_rate_hz"]) for r in runs]
        each = ", ".join(f"{gain:.2f}" for gain in gains)
        print(
            f"  over {scheme}: {median(gains):.2f} ({each}); it has {median(bits):.2f} bit/sample"
        )
    shares = {
        part: median(run["airtime_parts_s"][part] / run["airtime_s"] for run in coded)
        for part in coded[0]["airtime_parts_s"]
    }
    print("  hcmr's airtime:", ", ".join(f"{part} {share:.1%}" for part, share in shares.items()))
    for name, figure in [("phase_error_deg", "p95"), ("null_noise_rise_db", "median")]:
        if found := [m[name][figure] for run in coded if (m := run["measurements"])[name]]:
            print(f"  {name} {figure}: {median(found):.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=float, default=20)
    parser.add_argument("--case", type=int, action="append", choices=range(len(CASES)))
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "records.txt"
        write_sort_records(path, round(options.megabytes * 1e6))
        for case in options.case or range(len(CASES)):
            measure(path, *CASES[case])
