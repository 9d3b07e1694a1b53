"""Sort in random rooms, with all impairments mixed; count exact results and clear failures."""

import argparse
import random
import tempfile
from collections import Counter
from pathlib import Path

from rooms import describe

import hcmr_app
from hcmr_app.generate import write_sort_records
from phy.errors import RunFailed

SCHEMES = ["hcmr", "packed", "adaptive", "nullfree", "zf", "uncoded"]


def random_room(seed: int) -> dict:
    draw = random.Random(seed)

    def between(low: float, high: float) -> float:
        return float(f"{low * (high / low) ** draw.random():.2g}")

    impairments = {
        "doppler_hz": between(0.5, 100),
        "delay_spread_s": between(10e-9, 400e-9),
        "doppler_spectrum": "bell",
        "moving_share": between(0.1, 1),
        "rice_factor_db": draw.randint(-3, 10),
        "near_far_db": between(3, 30),
        "transmit_evm_db": draw.randint(-40, -18),
        "amplifier_backoff_db": draw.randint(5, 15),
        "iq_gain_percent": between(0.2, 3),
        "iq_phase_deg": between(0.2, 3),
        "dc_offset_dbc": draw.randint(-50, -30),
        "lo_leakage_dbc": draw.randint(-50, -30),
        "jitter_deg": between(0.2, 3),
        "phase_walk_deg": between(0.2, 10),
        "turnaround_s": between(1e-6, 30e-6),
    }
    return {
        "scheme": draw.choice(SCHEMES),
        "preset": draw.choice(["indoor"] * 6 + ["pluto-shared", "pluto-free"]),
        "snr": draw.randint(5, 40),
        "seed": seed,
        "channel": {name: value for name, value in impairments.items() if draw.random() < 0.6},
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rooms", type=int, default=100)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--megabytes", type=float, default=0.3)
    parser.add_argument("--antennas", type=int, default=1, help="the most that a node may draw")
    parser.add_argument("--each", action="store_true", help="show the exact runs too")
    options = parser.parse_args()
    tally = Counter()
    with tempfile.TemporaryDirectory() as folder:
        path = write_sort_records(Path(folder) / "records.txt", round(options.megabytes * 1e6))
        expected = list(hcmr_app.run("sort", [path], radio="wired").pairs())
        for seed in range(options.first, options.first + options.rooms):
            room = random_room(seed)
            if options.antennas > 1:
                room["antennas"] = random.Random(~seed).choices(range(1, options.antennas + 1), k=7)
                room["channel"]["antenna_correlation"] = random.Random(seed).choice([0, 0.5, 0.95])
            try:
                result = hcmr_app.run("sort", [path], **room)
            except RunFailed as error:
                outcome, detail = "failed", str(error)
            else:
                outcome = "exact" if list(result.pairs()) == expected else "wrong"
                detail = describe(result.report)
            tally[outcome] += 1
            if options.each or outcome != "exact":
                print(f"{outcome}: {detail}\n  {room}", flush=True)
    print(", ".join(f"{tally[outcome]} {outcome}" for outcome in ("exact", "failed", "wrong")))
