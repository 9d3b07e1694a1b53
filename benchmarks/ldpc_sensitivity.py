"""How much more SNR the decoder needs than the release's, on the same noise.

Each cell is the difference in dB where 10 % and where 1 % of blocks are lost; negative is better.
An MCS that the other Python lacks is left out.
"""

import argparse
import sys

import numpy as np
from ldpc_worker import RELEASE, Worker, thresholds_db

from phy.coding.interleaving import carrier_order
from phy.coding.mcs import MCS_TABLE
from phy.coding.quality import headroom_db

LOSSES = (0.1, 0.01)
SAMPLE = ["bpsk-1/2", "qpsk-5/6", "16qam-1/2", "64qam-3/4", "256qam-2/3", "4096qam-5/6"]


def channels_db():
    """The gains that successive symbols meet."""
    random, order = np.random.default_rng(1), carrier_order(52)
    taps = random.normal(size=4) + 1j * random.normal(size=4)
    return {
        "white": np.zeros(1),
        "Rayleigh": 10 * np.log10(random.exponential(size=10_007)),
        "four taps": 20 * np.log10(abs(np.fft.fft(taps, 64)))[order],
        "40 dB slope": np.linspace(-20, 20, 52)[order],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default=RELEASE, help="the release's Python")
    parser.add_argument("--blocks", type=int, default=2000)
    parser.add_argument("--mcs", nargs="+", default=SAMPLE, help="names, or all")
    options = parser.parse_args()
    channels, differences = channels_db(), []
    print(f"{'':12}" + "".join(f"{name:>14}" for name in channels))
    with Worker(options.release) as release, Worker(sys.executable) as current:
        for mcs in (mcs for mcs in MCS_TABLE if {mcs.name, "all"} & {*options.mcs}):
            row = []
            for gains_db in channels.values():
                start_db = -headroom_db(gains_db[None])[0, mcs.index] - 0.8 - gains_db.std() / 10
                case = mcs.name, gains_db.tolist(), start_db, options.blocks, LOSSES
                if (before := release(thresholds_db, *case)) is not None:
                    row.append(np.subtract(current(thresholds_db, *case), before))
            if row:
                print(f"{mcs.name:12}" + "".join(f"{a:+8.2f}{b:+6.2f}" for a, b in row), flush=True)
            differences += row
    print(f"mean {np.mean(differences, 0).round(3)}, worst {np.max(differences, 0).round(3)}")


if __name__ == "__main__":
    main()
