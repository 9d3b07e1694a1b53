"""Airtime's parts against job size, and the size below which coding does not pay."""

import math
from typing import Any

import numpy as np
from matplotlib.patches import Patch

from hcmr_app.experiments.figures.curves import gain_label, scale_x
from hcmr_app.experiments.figures.drawing import (
    GUIDE,
    LIMIT_PEN,
    Drawing,
    Panel,
    Unfit,
    scheme_keys,
    scheme_pens,
)
from hcmr_app.experiments.figures.labels import value_label
from hcmr_app.experiments.figures.select import (
    along,
    by_scheme,
    cells_with,
    crossing,
    curve,
    gain_limit,
)
from hcmr_app.experiments.metrics import PARTS
from hcmr_app.experiments.table import STRONGEST_BASELINE, Cell, Table

FILLS = dict(
    zip(
        PARTS,
        (
            ("#3B6C99", ""),
            ("#C9DDEE", "/////"),
            ("#7CC6A8", "....."),
            ("#F3D9A4", ""),
            ("#000000", ""),
            ("#FFFFFF", "xxxx"),
        ),
        strict=True,
    )
)
X_LABEL = "Input size (MB)"


def draw(table: Table) -> Drawing:
    name = table.sweep.baseline
    cells = cells_with(table, "gain")
    limit, coded = gain_limit(table, cells), by_scheme(cells, but=name)
    if not coded:
        raise Unfit("it needs a scheme beside the baseline")
    first, pens = next(iter(coded)), scheme_pens(coded)
    drawing = Drawing(3, height_in=2.8, sharex=True)
    coded_parts, baseline_parts, gains = drawing.panels
    scale_x(gains, list(map(_megabytes, cells)), log=True)
    _stack(coded_parts, first, coded[first])
    _stack(baseline_parts, name, by_scheme(cells)[name])

    verdicts: list[str] = []
    for scheme, runs in coded.items():
        pen, points = pens[scheme], curve(runs, _megabytes, "gain")
        gains.points(scheme, points, pen, joined=True)
        even = crossing([(math.log(size), found.mean) for size, found in points], 1)
        if even is not None and scheme != STRONGEST_BASELINE:
            size = math.exp(even)
            gains.keep(f"break-even of {scheme}", "derived", size, 1)
            gains.axes.annotate(
                _size(size),
                (size, 1),
                (size, 0.45 - 0.3 * len(verdicts)),
                arrowprops={"arrowstyle": "->", "color": pen.color, "linewidth": 0.6},
                color=pen.color,
                fontsize=8,
                ha="center",
            )
            verdicts.append(f"Below about {_size(size)}, {scheme} takes longer than {name}.")
    sizes = list(map(_megabytes, cells))
    gains.line("ratio of loads", [(min(sizes), limit), (max(sizes), limit)], LIMIT_PEN)
    gains.axes.axhline(1, color=GUIDE, linewidth=0.6)
    gains.axes.set_ylim(bottom=0)
    gains.label(X_LABEL, gain_label(name), "Where coding pays")
    keys = [*scheme_keys(pens), ("ratio of loads", LIMIT_PEN)]
    drawing.legend([*((part, Patch(**_fill(part))) for part in PARTS), *keys], 5)
    drawing.caption = " ".join(["Shares are of the mean airtime at each size.", *verdicts])
    return drawing


def _stack(panel: Panel, scheme: str, cells: list[Cell]) -> None:
    sizes, ordered = zip(*along(cells, _megabytes), strict=True)
    times_s = np.array([[sum(cell.samples(f"{part}_s")) for cell in ordered] for part in PARTS])
    shares = 100 * times_s / times_s.sum(axis=0)  # [part, size]
    for part, share, top in zip(PARTS, shares, shares.cumsum(axis=0), strict=True):
        panel.axes.fill_between(sizes, top - share, top, **_fill(part))
        for size, percent in zip(sizes, share.tolist(), strict=True):
            panel.keep(f"{scheme} {part}", "measured", size, percent)
    panel.axes.set_ylim(0, 100)
    panel.axes.grid(False)
    panel.label(X_LABEL, "Share of airtime (%)", f"Airtime of {value_label('scheme', scheme)}")


def _fill(part: str) -> dict[str, Any]:
    color, hatch = FILLS[part]
    return {"facecolor": color, "hatch": hatch, "edgecolor": "0.15", "linewidth": 0.4}


def _megabytes(cell: Cell) -> float:
    return cell.samples("input_bytes")[0] / 1e6


def _size(megabytes: float) -> str:
    rounded = float(f"{megabytes:.2g}")
    return f"{rounded:g} MB" if rounded >= 1 else f"{1e3 * rounded:g} kB"
