"""Gain against SNR: as run, at equal total power, and in a model with no cap on rates."""

import math
from statistics import fmean

import numpy as np
from matplotlib.patches import Patch

from hcmr_app.experiments.estimates import estimate
from hcmr_app.experiments.figures.drawing import LIMIT_PEN, SCHEME_PENS, SHADE, Curve, Drawing
from hcmr_app.experiments.figures.select import (
    INTERVALS,
    along,
    by_scheme,
    cells_with,
    crossing,
    curve,
    gain_limit,
)
from hcmr_app.experiments.metrics import FLATTERY
from hcmr_app.experiments.points import Measured
from hcmr_app.experiments.table import Cell, Table

MOSTLY = 0.9  # of the baseline's time at the top MCS, from which it counts as stuck there
NOTABLE = 0.05  # of the delivered bytes


def draw(table: Table) -> Drawing:
    name = table.sweep.baseline
    runs = cells_with(table, "mean_power")
    limit = gain_limit(table, runs)
    baseline, coded = by_scheme(runs)[name], by_scheme(runs, but=name)
    models = [cell for cell in table.cells if cell["kind"] == "model"]
    capped, uncapped = ([c for c in models if bool(c["capped"]) == cap] for cap in (True, False))

    drawing = Drawing(3 if uncapped else 2, height_in=2.8, sharey=True)
    as_run, equal_power, *modelled = drawing.panels
    for scheme, cells in coded.items():
        pen = SCHEME_PENS[scheme]
        as_run.points(scheme, curve(cells, "snr", "gain"), pen, joined=not capped)
        equal_power.points(scheme, at_equal_power(cells, baseline), pen, True, "derived")
    for panel, cells in zip([as_run, *modelled], (capped, uncapped), strict=False):
        for scheme, points in by_scheme(cells, but=name).items():
            means = [(snr, found.mean) for snr, found in curve(points, "snr", "gain")]
            panel.line(scheme, means, SCHEME_PENS[scheme], "model")

    shares = [(snr, found.mean) for snr, found in curve(baseline, "snr", "top_mcs_share")]
    stuck_db = shares[0][0] if min(y for _, y in shares) >= MOSTLY else crossing(shares, MOSTLY)
    as_run.label(
        "SNR of one node (dB)",
        f"Gain over {name} (airtime ratio)",
        "Runs (markers), model (lines)" if capped else "Runs",
    )
    equal_power.label(
        "SNR of all senders (dB)",
        f"Gain over {name} (airtime ratio)",
        "Equal total power (derived)",
    )
    for panel in modelled:
        panel.label("SNR of one node (dB)", as_run.axes.get_ylabel(), "Uncapped rates (model only)")
    for panel in drawing.panels:
        left, right = panel.axes.get_xlim()
        panel.line("high-SNR limit", [(left, limit), (right, limit)], LIMIT_PEN)
        if stuck_db is not None and stuck_db < right and panel not in modelled:
            panel.axes.axvspan(stuck_db, right, color=SHADE, linewidth=0, zorder=0)
            panel.keep("baseline reaches the top MCS", "derived", stuck_db, None)
        panel.axes.set_xlim(left, right)
    as_run.axes.set_ylim(bottom=0)

    schemes = by_scheme([*runs, *models], but=name)
    drawing.legend(
        [
            *((scheme, SCHEME_PENS[scheme]) for scheme in schemes),
            ("high-SNR limit", LIMIT_PEN),
            (f"{name} at the top MCS", Patch(facecolor=SHADE, edgecolor="0.6", linewidth=0.4)),
        ]
    )
    drawing.caption = _caption(name, bool(capped), bool(uncapped), stuck_db) + _fall_backs(coded)
    return drawing


def at_equal_power(cells: list[Cell], baseline: list[Cell]) -> Curve:
    """Compare each run with the baseline at the same total power on the same channel.

    The baseline's airtime is interpolated between its runs, and never extrapolated.
    """
    known: dict[int, list[tuple[float, float]]] = {}  # by seed: total SNR, and log airtime
    for snr_db, cell in along(baseline, "snr"):
        for seed, run in cell.runs.items():
            known.setdefault(seed, []).append((_total_db(snr_db, run), math.log(run["airtime_s"])))
    points = []
    for snr_db, cell in along(cells, "snr"):
        totals_db, gains = [], []
        for seed in cell.runs.keys() & known.keys():
            run, (places_db, logs) = cell.runs[seed], zip(*sorted(known[seed]), strict=True)
            if places_db[0] <= (total_db := _total_db(snr_db, run)) <= places_db[-1]:
                totals_db.append(total_db)
                gains.append(math.exp(np.interp(total_db, places_db, logs)) / run["airtime_s"])
        if gains:
            points.append((fmean(totals_db), estimate(gains)))
    return points


def _total_db(snr_db: float, run: Measured) -> float:
    return snr_db + 10 * math.log10(run["mean_power"])


def _fall_backs(coded: dict[str, list[Cell]]) -> str:
    """Name the points at which a scheme's gain is partly the general scheduler's."""
    shares = [
        f"{share:.0%} for {scheme} at {snr_db:g} dB"
        for scheme, cells in coded.items()
        for snr_db, cell in along(cells, "snr")
        if (share := sum(cell.samples("rescheduled_bytes")) / sum(cell.samples("delivered_bytes")))
        >= NOTABLE
    ]
    if not shares:
        return ""
    return (
        " Bytes whose slots have no workable rate go to the general scheduler, which beamforms "
        f"and can raise the gain: {', '.join(shares)}."
    )


def _caption(baseline: str, capped: bool, uncapped: bool, stuck_db: float | None) -> str:
    model = "a rate model on the same channels, with no overhead and perfect channel knowledge"
    sentences = [
        FLATTERY,
        "(a) Markers are runs, with all overhead counted.",
        f"Lines are {model}, capped at the top MCS." if capped else "",
        "(b) The same runs without the extra power: each is placed at its SNR plus its measured "
        f"mean total power, and compared with {baseline}, interpolated between its runs to that "
        "power.",
        f"(c) is {'that model' if capped else model} with no cap, and holds no measurement."
        if uncapped
        else "",
        f"From {stuck_db:.1f} dB, {baseline} spends over {MOSTLY:.0%} of its time at the top MCS."
        if stuck_db is not None
        else "",
        INTERVALS,
    ]
    return " ".join(filter(None, sentences))
