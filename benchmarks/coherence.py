"""Phase error, leakage at nulls and the cost of subtraction, on `indoor` at 30 dB."""

import tempfile
from pathlib import Path

import numpy as np

import hcmr_app
from hcmr_app.generate import write_sort_records

SEEDS = range(5)
STRONG = np.arange(7) < 3


def measurements(records: Path, known_gain_db: float) -> list[dict]:
    """In the two-transmitter slots, the stream that a listener knows is the other group's."""
    loss_db = (-known_gain_db * (STRONG[:, None] != STRONG)).tolist()
    settings = {"channel.path_loss_db": loss_db} if known_gain_db else {}
    runs = [hcmr_app.run("sort", [records], seed=seed, **settings) for seed in SEEDS]
    return [run.report["measurements"] for run in runs]


def print_subtraction(runs: list[dict], known_gain_db: float) -> None:
    costs_db = [
        burst["noise_rise_db"]
        for run in runs
        for burst in run["bursts"]
        if burst["null_depth_db"] is None
        and None not in (burst["noise_rise_db"], burst["known_over_wanted_db"])
        and abs(burst["known_over_wanted_db"] - known_gain_db) <= 1.5
    ]
    print(
        f"subtraction at +{known_gain_db} dB: {np.median(costs_db):.2f} dB, {len(costs_db)} bursts"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "records.txt"
        write_sort_records(path, 8_000_000)
        equal, stronger = measurements(path, 0), measurements(path, 10)
    for name, figure in [
        ("phase_error_deg", "p95"),
        ("null_noise_rise_db", "median"),
        ("null_depth_db", "median"),
    ]:
        values = [run[name][figure] for run in equal]
        print(f"{name} {figure}: {np.median(values):.2f}; by seed {values}")
    print_subtraction(equal, 0)
    print_subtraction(stronger, 10)
