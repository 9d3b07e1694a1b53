"""The one style of all figures."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any, NamedTuple

import matplotlib

from hcmr_app.experiments.figures.labels import Named

GUIDE = "0.35"
RC: dict[Any, Any] = {
    "font.family": "serif",
    "font.serif": ["STIXGeneral", "Times New Roman"],
    "mathtext.fontset": "stix",
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "legend.columnspacing": 1.2,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "0.86",
    "grid.linewidth": 0.4,
    "hatch.linewidth": 0.4,
    "lines.linewidth": 1.0,
    "lines.markersize": 4.5,
    "lines.markeredgewidth": 0.8,
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "svg.hashsalt": "hcmr",
    "savefig.dpi": 300,
}


class Pen(NamedTuple):
    """Marker and dashes tell series apart without colour."""

    color: str
    marker: str | int = ""
    dashes: Any = "-"
    size: float = 4.5
    width: float = 0.9
    alpha: float = 1

    @property
    def pale(self) -> Pen:
        """The style of a curve's theory."""
        return Pen(self.color, width=2.6, alpha=0.3)

    @property
    def style(self) -> dict[str, Any]:
        line = {"color": self.color, "ls": self.dashes, "lw": self.width, "alpha": self.alpha}
        return line | {"marker": self.marker, "markersize": self.size, "markerfacecolor": "none"}


PENS = (
    Pen("#000000", "o"),
    Pen("#0072B2", "s", (0, (5, 1.5)), 4.2),
    Pen("#D55E00", "^", (0, (1.2, 1.2))),
    Pen("#009E73", "D", (0, (5, 1.2, 1, 1.2)), 3.8),
    Pen("#7B3294", "x", (0, (2.5, 2))),
    Pen("#8C6D1F", "v", (0, (5, 1, 1, 1, 1, 1))),
    Pen("#B5538C", "P", (0, (3, 1))),
    Pen("#2E8FC7", "p", (0, (7, 1.5, 2, 1.5))),
    Pen("#B2182B", "*", (0, (9, 1.2)), 6),
)
_BUILT_IN = ("hcmr", "packed", "adaptive", "uncoded", "cmr", "mr", "zf", "nullfree", "auto")
SCHEME_PENS: dict[Named, Pen] = {
    (("scheme", name),): pen for name, pen in zip(_BUILT_IN, PENS, strict=True)
}
BOUND_PEN = Pen(GUIDE, 11, "none", 3.5)  # a caret that points down


@contextmanager
def paper_style() -> Iterator[None]:
    """Figures must be both drawn and saved inside this."""
    with matplotlib.rc_context(RC), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # in users' own labels
        yield


def nth_pen(index: int) -> Pen:
    """Once the colours have run out, they return with other markers."""
    turn, place = divmod(index, len(PENS))
    return PENS[place]._replace(marker=PENS[(place + turn) % len(PENS)].marker)


def pens_for(curves: Iterable[Named]) -> dict[Named, Pen]:
    """A built-in scheme has the same pen in every figure, and other curves take those left over."""
    pens = {curve: SCHEME_PENS.get(curve) if curve else PENS[1] for curve in curves}
    spare = (pen for pen in map(nth_pen, count()) if pen not in pens.values())
    return {curve: pen or next(spare) for curve, pen in pens.items()}
