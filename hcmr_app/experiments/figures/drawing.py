"""A figure that keeps the numbers it shows, and the one style of all figures."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Literal, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hcmr_app.experiments.estimates import Estimate
from hcmr_app.experiments.figures.labels import value_label
from hcmr_app.experiments.table import ESTIMATE_COLUMNS, write_csv
from hcmr_app.storage.files import writing_whole

COLUMN_IN, PAGE_IN = 3.5, 7.16
SHADE = "0.91"
GUIDE = "0.35"

RC: dict[Any, Any] = {
    "font.family": "STIXGeneral",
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

type Source = Literal["measured", "derived", "model", "theory"]
type Curve = list[tuple[float, Estimate]]


class Pen(NamedTuple):
    """Marker and dashes tell series apart without colour."""

    color: str
    marker: str = ""
    dashes: Any = "-"
    size: float = 4.5
    width: float = 0.9


PENS = (
    Pen("#000000", "o"),
    Pen("#0072B2", "s", (0, (5, 1.5)), 4.2),
    Pen("#D55E00", "^", (0, (1.2, 1.2))),
    Pen("#009E73", "D", (0, (5, 1.2, 1, 1.2)), 3.8),
    Pen("#7B3294", "x", (0, (2.5, 2))),
    Pen("#8C6D1F", "v", (0, (5, 1, 1, 1, 1, 1))),
    Pen("#CC79A7", "P", (0, (3, 1))),
    Pen("#56B4E9", "p", (0, (7, 1.5, 2, 1.5))),
)
_BUILT_IN = ("hcmr", "packed", "adaptive", "uncoded", "cmr", "mr", "zf", "nullfree")
SCHEME_PENS = dict(zip(_BUILT_IN, PENS, strict=True))
LIMIT_PEN = Pen(GUIDE, dashes=(0, (8, 3)))


class Unfit(Exception):
    """The table lacks what a figure needs."""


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


def scheme_pens(schemes: Iterable[str]) -> dict[str, Pen]:
    """A built-in scheme has the same pen in every figure, and users' take those left over."""
    pens = {scheme: SCHEME_PENS.get(scheme) for scheme in schemes}
    spare = (pen for pen in map(nth_pen, count()) if pen not in pens.values())
    return {scheme: pen or next(spare) for scheme, pen in pens.items()}


def scheme_keys(pens: dict[str, Pen]) -> list[tuple[str, Pen]]:
    return [(value_label("scheme", scheme), pen) for scheme, pen in pens.items()]


class Panel:
    def __init__(self, axes: Axes, rows: list[dict[str, Any]], name: str) -> None:
        self.axes, self._rows, self._name = axes, rows, name

    def label(self, x: str, y: str, title: str = "") -> None:
        self.axes.set(xlabel=x, ylabel=y)
        self.axes.set_title(title and f"({self._name}) {title}", loc="left")
        if len(self.axes.get_shared_y_axes().get_siblings(self.axes)) > 1:
            place = self.axes.get_subplotspec()
            self.axes.yaxis.label.set_visible(place is None or place.is_first_col())

    def points(
        self, series: str, curve: Curve, pen: Pen, joined: bool = False, source: Source = "measured"
    ) -> None:
        """Draw means with their confidence intervals."""
        for x, found in curve:
            self.keep(series, source, x, found)
        self.axes.errorbar(
            [x for x, _ in curve],
            [found.mean for _, found in curve],
            _reaches([found for _, found in curve]),
            color=pen.color,
            marker=pen.marker,
            markersize=pen.size,
            markerfacecolor="none",
            linestyle=pen.dashes if joined else "none",
            elinewidth=0.6,
            capsize=1.5,
            zorder=3,
        )

    def bar(self, series: str, place: int, found: Estimate, color: str) -> None:
        """Draw a mean as a level bar, with its interval and its value."""
        self.keep(series, "measured", series, found)
        whisker = {"elinewidth": 0.6, "capsize": 1.5, "capthick": 0.6}
        self.axes.barh(
            place,
            found.mean,
            0.7,
            xerr=_reaches([found]),
            color=color,
            alpha=0.4,
            error_kw=whisker,
        )
        self.axes.annotate(
            f"{found.mean:.1f}",
            (0, place),
            (2, 0),
            textcoords="offset points",
            va="center_baseline",
            size=8,
        )

    def line(
        self, series: str, pairs: Iterable[tuple[float, float]], pen: Pen, source: Source = "theory"
    ) -> None:
        pairs = list(pairs)
        for x, y in pairs:
            self.keep(series, source, x, y)
        xs, ys = [x for x, _ in pairs], [y for _, y in pairs]
        self.axes.plot(xs, ys, color=pen.color, linestyle=pen.dashes, linewidth=pen.width)

    def keep(self, series: str, source: Source, x: Any, y: Estimate | float | None) -> None:
        """Enter a point in the figure's CSV."""
        values = dict(zip(ESTIMATE_COLUMNS, y, strict=True)) if isinstance(y, Estimate) else {}
        names = {"panel": self._name, "series": series, "source": source}
        self._rows.append(names | {"x": x, "y": values.get("mean", y), "axes": self.axes} | values)


class Drawing:
    def __init__(
        self, panels: int = 1, columns: int = 3, height_in: float = 2.5, **shared: Any
    ) -> None:
        columns = min(columns, panels)
        rows = -(-panels // columns)
        size = (COLUMN_IN if panels == 1 else PAGE_IN, rows * height_in)
        self.figure = Figure(size, layout="constrained")
        self.caption = ""
        self.verdict = ""  # what the figure shows, to print and to end the caption with
        self.summary: list[list[str]] = []  # a small table to print, with a heading
        self.rows: list[dict[str, Any]] = []
        grid = self.figure.subplots(rows, columns, squeeze=False, **shared).ravel()
        for spare in grid[panels:]:
            spare.set_axis_off()
        self.panels = [
            Panel(axes, self.rows, chr(ord("a") + index))
            for index, axes in enumerate(grid[:panels])
        ]

    def legend(self, entries: Sequence[tuple[str, Any]], columns: int | None = None) -> None:
        """Name pens, or Matplotlib's artists, under the panels."""
        handles = [key(shown) if isinstance(shown, Pen) else shown for _, shown in entries]
        labels = [name for name, _ in entries]
        self.figure.legend(
            handles, labels, loc="outside lower center", ncols=columns or len(labels)
        )

    def save(self, stem: Path) -> None:
        for ending in ("png", "pdf"):
            with writing_whole(stem.with_suffix(f".{ending}")) as file:
                self.figure.savefig(file, format=ending, metadata={"CreationDate": None})
        columns = ["panel", "series", "source", "x", "y", "ci_low", "ci_high", "median", "seeds"]
        rows = (
            row | {"x_axis": row["axes"].get_xlabel(), "y_axis": row["axes"].get_ylabel()}
            for row in self.rows
        )
        write_csv(stem.with_suffix(".csv"), [*columns, "x_axis", "y_axis"], rows)

    def data_uri(self) -> str:
        """Give an SVG for an <img>, in which nothing can run or be fetched."""
        svg = io.BytesIO()
        self.figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Type")))
        return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _reaches(estimates: list[Estimate]) -> list[list[float]] | None:
    below = [0 if e.low is None else max(e.mean - e.low, 0) for e in estimates]
    above = [0 if e.high is None else max(e.high - e.mean, 0) for e in estimates]
    return [below, above] if any(below + above) else None


def key(pen: Pen) -> Line2D:
    return Line2D(
        [],
        [],
        color=pen.color,
        marker=pen.marker,
        markersize=pen.size,
        markerfacecolor="none",
        linestyle=pen.dashes,
        linewidth=pen.width,
    )
