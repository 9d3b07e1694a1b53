"""`phy.coding.decode` and `encode` beside the release's, on the same symbols and noise.

Speeds are payload Mbit per CPU second, the best of seven turns each, and include mapping,
scrambling and the CRC.
"""

import argparse
import sys

import numpy as np
from ldpc_worker import RELEASE, Worker, speed

from phy.coding.mcs import mcs_named

CASES = [
    ("qpsk-1/2", 1.5),
    ("qpsk-1/2", 2.0),
    ("qpsk-5/6", 3.5),
    ("qpsk-5/6", 4.0),
    ("16qam-1/2", 3.8),
    ("64qam-3/4", 9.3),
    ("256qam-5/6", 14.7),
    ("qpsk-1/2", -1.0),
    ("16qam-1/2", 27.0),
    ("256qam-5/6", 27.0),
]
"""MCS and Eb/N0 in dB: seven near their thresholds, one far below and two far above."""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", default=RELEASE, help="the release's Python")
    options = parser.parse_args()
    print(f"{'':18}{'decode':^24}{'blocks lost':^18}{'encode':^24}")
    print(
        f"{'MCS, Eb/N0':18}" + " release     now   ratio  release      now release     now   ratio"
    )
    with Worker(options.release) as release, Worker(sys.executable) as current:
        for name, ebn0_db in CASES:
            mcs = mcs_named(name)
            snr_db = ebn0_db + 10 * np.log10(float(mcs.bits_per_symbol * mcs.code_rate))
            turns = [[w(speed, name, snr_db, 2000) for w in (release, current)] for _ in range(7)]
            decode, encode, lost = np.max(turns, axis=0).T
            print(
                f"{name:11}{ebn0_db:4} dB{decode[0]:8.1f}{decode[1]:8.1f}"
                f"{decode[1] / decode[0]:8.2f}{lost[0]:9.4f}{lost[1]:9.4f}"
                f"{encode[0]:8.0f}{encode[1]:8.0f}{encode[1] / encode[0]:8.2f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
