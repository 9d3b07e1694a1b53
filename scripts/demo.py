"""Sort the lines of Python's own library by radio, coded and uncoded, and print the gain."""

import sysconfig
from pathlib import Path

import hcmr_app

if __name__ == "__main__":
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    megabytes = sum(file.stat().st_size for file in files) / 1e6
    print(f"Sorting {megabytes:.1f} MB on 7 nodes, over the simulated `indoor` channel at 30 dB.")
    airtime_s = {}
    for scheme in ("uncoded", "hcmr"):
        report = hcmr_app.run("sort", files, scheme=scheme).report
        airtime_s[scheme] = report["airtime_s"]
        print(f"  {scheme:8} load {report['load']:5} airtime {1e3 * airtime_s[scheme]:6.1f} ms")
    print(f"Measured gain: {airtime_s['uncoded'] / airtime_s['hcmr']:.2f} (theory: 4).")
    print("Two things flatter it: the baseline is stuck at the top MCS, and a coded slot")
    print("radiates several nodes' power.")
