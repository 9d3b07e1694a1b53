"""Measure the README's headline on a few seeds, and print it."""

from tempfile import TemporaryDirectory

from hcmr_app.experiments import SHIPPED
from hcmr_app.experiments.reports.sweep import OWN_MODEM, aligned, usual_choice, verdict
from hcmr_app.experiments.sweep import run_sweep
from hcmr_app.experiments.table import Cell
from hcmr_app.settings import read_toml

SEEDS = 3


def spread(cell: Cell, metric: str, scale: float = 1, digits: int = 2) -> str:
    found = cell.estimate(metric)
    assert found and found.high is not None
    return f"{scale * found.mean:.{digits}f} ± {scale * (found.high - found.mean):.{digits}f}"


if __name__ == "__main__":
    headline = read_toml(SHIPPED / "headline.toml")
    print(
        f"Sorting {headline['settings']['megabytes']} MB on 7 nodes, by simulated radio at 30 dB."
    )
    print("Each scheme has its own best redundancy t, reduce shares and waves.")
    print(f"This takes about a minute, with {SEEDS} seeds. The README has {headline['seeds']}.\n")
    with TemporaryDirectory() as folder:
        table = run_sweep(headline | {"seeds": SEEDS}, folder, progress=True)
    for error in (error for cell in table.cells for error in cell.errors.values()):
        raise SystemExit(error)
    rows = [["room", "scheme", "total, ms", "gain over zf", "most often chosen"]]
    for cell in table.cells:
        figures = spread(cell, "total_time_s", 1e3, 0), spread(cell, "total_time_gain_over_zf")
        rows.append([cell["preset"], cell["scheme"], *figures, usual_choice(cell)])
    print("", *aligned(rows), "", *verdict(table), sep="\n")
    print(f"\n± is a 95 % interval, and only it makes a win or a loss.\n{OWN_MODEM}")
