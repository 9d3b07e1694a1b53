"""Run a word count on `indoor` over many seeds and SNRs; count exact results and clear failures."""

import argparse
import sysconfig
from collections import Counter
from pathlib import Path

import hcmr_app
from phy.errors import RunFailed

SNRS_DB = range(5, 36, 5)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, default=Path(sysconfig.get_path("stdlib"), "pydoc.py"))
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--scheme", default="hcmr")
    options = parser.parse_args()
    expected = Counter(options.text.read_text(encoding="utf-8").split())
    print("SNR dB  exact  failed  wrong  gave up nulls")
    for snr in SNRS_DB:
        tally = Counter()
        for seed in range(options.seeds):
            try:
                result = hcmr_app.run(
                    "wordcount", [options.text], scheme=options.scheme, snr=snr, seed=seed
                )
            except RunFailed:
                tally["failed"] += 1
            else:
                tally["exact" if dict(result.pairs()) == expected else "wrong"] += 1
                tally["incoherent"] += not result.report["coherent"]
        print(
            f"{snr:6} {tally['exact']:6} {tally['failed']:7} {tally['wrong']:6}"
            f" {tally['incoherent']:14}",
            flush=True,
        )
