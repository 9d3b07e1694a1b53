"""Goodput in delivered bits a sample, for a sort on the paper's seven nodes in each room.

Each figure is the median over the seeds. A room is `indoor` at 30 dB with one change.
"""

import argparse
import tempfile
from pathlib import Path
from statistics import median

import hcmr_app
from hcmr_app.generate import write_sort_records

HARSH = {"doppler_hz": 3, "delay_spread_s": 100e-9, "transmit_evm_db": -30}
ROOMS = {
    "still": {},
    "20dB": {"snr": 20},
    "3Hz": {"channel": {"doppler_hz": 3}},
    "10Hz": {"channel": {"doppler_hz": 10}},
    "30Hz": {"channel": {"doppler_hz": 30}},
    "150ns": {"channel": {"delay_spread_s": 150e-9}},
    "distortion": {"channel": {"transmit_evm_db": -30}},
    "near-far": {"channel": {"near_far_db": 20}},
    "harsh": {"channel": HARSH | {"iq_gain_percent": 1, "iq_phase_deg": 1, "jitter_deg": 1}},
    "office": {"preset": "office"},
}
CORRELATED = {"correlated": {"channel": {"antenna_correlation": 0.95}}}


def goodput(report: dict) -> float:
    return report["bits_per_sample"]


def mbit_per_cpu_s(report: dict) -> float:
    return 8e-6 * report["delivered_bytes"] / report["cpu_s"]["shuffle"]


def describe(report: dict) -> str:
    parts, measured = report["airtime_parts_s"], report["measurements"]
    shares = " ".join(
        f"{name[:3]} {time / report['airtime_s']:.1%}" for name, time in parts.items()
    )
    waveform = "{fft_size}/{prefix_samples}".format(**report["waveform"])
    lost = measured["blocks_lost"] / measured["blocks_sent"]
    return f"{goodput(report):5.2f} {waveform} {shares}, {lost:.1%} of blocks lost"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--schemes", nargs="+", default=["uncoded", "hcmr", "packed"])
    parser.add_argument("--rooms", nargs="+", default=list(ROOMS), choices=[*ROOMS, *CORRELATED])
    parser.add_argument("--antennas", type=int, default=1)
    parser.add_argument(
        "--cpu", action="store_true", help="show the shuffles' Mbit a CPU second too"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=range(5))
    parser.add_argument("--megabytes", type=float, default=4)
    parser.add_argument("--each", action="store_true", help="show where each run's time went")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = write_sort_records(Path(folder) / "records.txt", round(options.megabytes * 1e6))
        print(f"{'':12}" + "".join(f"{Path(scheme).stem:>10}" for scheme in options.schemes))
        for room in options.rooms:
            settings = (ROOMS | CORRELATED)[room] | {"antennas": options.antennas}
            runs = {
                scheme: [
                    hcmr_app.run("sort", [path], scheme=scheme, seed=seed, **settings).report
                    for seed in options.seeds
                ]
                for scheme in options.schemes
            }
            medians = (median(map(goodput, reports)) for reports in runs.values())
            print(f"{room:12}" + "".join(f"{value:10.2f}" for value in medians), flush=True)
            if options.cpu:
                speeds = (median(map(mbit_per_cpu_s, reports)) for reports in runs.values())
                print("  Mbit/CPU s" + "".join(f"{value:10.1f}" for value in speeds))
            for scheme, reports in runs.items() if options.each else ():
                for seed, report in zip(options.seeds, reports, strict=True):
                    print(f"  {scheme}, seed {seed}: {describe(report)}")
