"""The whole seven-node shuffle at 35 dB beside GNU Radio's loopback of one link.

Rates are delivered payload bits per CPU second: senders, channel and receivers, child processes
included.
"""

import tempfile
from pathlib import Path
from statistics import median

from peers import gnuradio_loopback_rate

import hcmr_app
from hcmr_app.generate import write_sort_records


def shuffle_rate(records: Path, radio: str) -> float:
    runs = [hcmr_app.run("sort", [records], radio=radio, snr=35, seed=seed) for seed in range(3)]
    return median(
        8 * run.report["delivered_bytes"] / run.report["cpu_s"]["shuffle"] for run in runs
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "records.txt"
        write_sort_records(path, 20_000_000)
        sim, gnuradio = shuffle_rate(path, "sim"), shuffle_rate(path, "gnuradio")
    peer = gnuradio_loopback_rate()
    print(f"GNU Radio's loopback  {peer / 1e6:6.2f} Mbit/s")
    print(f"shuffle on sim        {sim / 1e6:6.2f} Mbit/s, {sim / peer:.2f} × the loopback")
    print(f"shuffle on gnuradio   {gnuradio / 1e6:6.2f} Mbit/s, {gnuradio / sim:.2f} × sim")
