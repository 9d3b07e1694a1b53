"""`hcmr`'s goodput on seven of the test driver's USRPs with one reference, and on their twin.

Run it from the checkout as `python -m benchmarks.soapy`, since the driver lives with the tests.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.pluto import describe, sort
from hcmr_app.doctor.radios import examine_radios
from hcmr_app.settings import settings_from
from tests.phy.radio.soapy.bench import Bench

SIZE_BYTES = 8_000_000


def measure(antennas: int, seed: int) -> None:
    with (
        Bench(["uhd"] * 7, seed, antennas=antennas) as bench,
        tempfile.TemporaryDirectory() as name,
    ):
        table = bench.table(clock_source="external", time_source="external", sample_rate_hz=1e6)
        lab, twin = {"radio": "soapy", "soapy": table}, Path(name, "twin.toml")
        findings = list(examine_radios(settings_from(lab), 7, twin))
        assert all(finding.verdict == "ok" for finding in findings), findings
        real, predicted = sort(SIZE_BYTES, **lab), sort(SIZE_BYTES, config=twin)
    ratio = predicted["bits_per_sample"] / real["bits_per_sample"]
    print(
        f"{antennas} antennas, seed {seed}: {describe(real)}, coherent: {real['coherent']}; "
        f"the twin predicts {describe(predicted)} ({ratio - 1:+.1%})"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--antennas", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    arguments = parser.parse_args()
    for count in arguments.antennas:
        for one in arguments.seeds:
            measure(count, one)
