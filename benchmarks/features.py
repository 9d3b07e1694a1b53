"""Each scheme and radio, `inspect`, `sweep` and `report`, small and large.

Times are CPU seconds, child processes included, through the command line and through Python.
"""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from jobs import hcmr, timed

import hcmr_app
import phy
from hcmr_app.experiments.sweep import run_sweep
from hcmr_app.generate import write_sort_records
from mac.schemes import SCHEME_NAMES

SORT_MEGABYTES = (0.5, 5)
FRAME_COUNTS = (500, 5000)
SEED_COUNTS = (2, 20)
SWEEP = 'seeds = {}\n[settings]\nmegabytes = 0.1\n[grid]\nscheme = ["uncoded", "hcmr"]\n'


def show(name, size, arguments, call=None):
    command_s = timed(partial(hcmr, *arguments))[0]
    python = f"{timed(call)[0]:10.2f}" if call else ""
    print(f"{name:22} {size:>12} {command_s:11.2f} {python}", flush=True)


def time_runs(folder):
    cases = [(scheme, "sim") for scheme in SCHEME_NAMES] + [("hcmr", "wired"), ("hcmr", "gnuradio")]
    out = folder / "out"
    for megabytes in SORT_MEGABYTES:
        records = write_sort_records(folder / "records", round(megabytes * 1e6), overwrite=True)
        for scheme, radio in cases:
            options = "--out", out, "--overwrite", f"--scheme={scheme}", f"--radio={radio}"
            call = partial(hcmr_app.run, "sort", [records], scheme=scheme, radio=radio)
            show(
                f"{scheme} on {radio}", f"{megabytes} MB", ["run", "sort", records, *options], call
            )
        show("report of a run", f"{megabytes} MB", ["report", out])


def time_inspect(folder):
    frame = np.pad(phy.modulate(bytes(1000), mcs="16qam-1/2"), 500)
    path = folder / "samples.raw"
    for count in FRAME_COUNTS:
        np.tile(frame, count).tofile(path)
        arguments = ["inspect", path, "--format=cf32_le", "--rate=20e6", "--json"]
        show("inspect", f"{path.stat().st_size / 1e6:.0f} MB", arguments)


def time_sweeps(folder):
    path = folder / "sweep.toml"
    for seeds in SEED_COUNTS:
        path.write_text(SWEEP.format(seeds))
        out, size = folder / f"sweep-{seeds}", f"{2 * seeds} points"
        call = partial(run_sweep, path, folder / f"python-{seeds}", workers=1)
        show("sweep", size, ["sweep", path, "--out", out], call)
        show("report of a sweep", size, ["report", out])


if __name__ == "__main__":
    print(f"{'feature':22} {'size':>12} {'command, s':>11} {'Python, s':>10}")
    with TemporaryDirectory() as name:
        for part in (time_runs, time_inspect, time_sweeps):
            part(Path(name))
