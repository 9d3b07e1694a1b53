"""Measure the README's headline on a few seeds, and print it."""

from tempfile import TemporaryDirectory

from hcmr_app.experiments import SHIPPED
from hcmr_app.experiments.reports.sweep import OWN_MODEM, aligned, build_section
from hcmr_app.experiments.sweep import run_sweep
from hcmr_app.settings import read_toml

SEEDS = 3

if __name__ == "__main__":
    headline = read_toml(SHIPPED / "headline.toml")
    print(
        f"Sorting {headline['settings']['megabytes']} MB on 7 nodes, over simulated radios at "
        "30 dB. Each scheme has its own best t,\nreduce shares and waves. This takes about a "
        f"minute, with {SEEDS} seeds; the README has {headline['seeds']}.\n",
        flush=True,
    )
    with TemporaryDirectory() as folder:
        table = run_sweep(headline | {"seeds": SEEDS}, folder, progress=True)
    section = build_section(table)
    print("", *aligned(section.rows), "", *section.verdict, *section.notes, sep="\n")
    print(f"Brackets hold 95 % intervals. {OWN_MODEM}")
    raise SystemExit(section.errors[0][0] if section.errors else 0)
