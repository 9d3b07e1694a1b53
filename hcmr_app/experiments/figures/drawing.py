"""A figure that keeps the numbers it shows, and the one style of all figures."""

import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import combinations, count
from pathlib import Path
from textwrap import fill
from typing import Any, Literal, NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from matplotlib.transforms import offset_copy

from hcmr_app.experiments.estimates import Estimate
from hcmr_app.experiments.figures.labels import Named
from hcmr_app.experiments.table import ESTIMATE_COLUMNS, write_csv
from hcmr_app.storage.files import write_whole
from hcmr_app.storage.ownership import PLOT_MARK

COLUMN_IN, PAGE_IN = 3.5, 7.16
CHARACTERS_AN_INCH = 17
KEY_CHARACTERS = 9  # the room that a key takes in a legend
LINE_IN = 0.17
DODGE_POINTS, MAX_SPREAD_POINTS = 2.2, 13
GUIDE = "0.35"
WHISKERS: dict[str, Any] = {"elinewidth": 0.6, "capsize": 1, "capthick": 0.6}
UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}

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

type Source = Literal["measured", "model", "theory"]
type Curve = tuple[str, list[tuple[float, Estimate]], Pen]  # its name, points and style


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
    Pen("#CC79A7", "P", (0, (3, 1))),
    Pen("#56B4E9", "p", (0, (7, 1.5, 2, 1.5))),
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
    pens = {curve: SCHEME_PENS.get(curve) for curve in curves}
    spare = (pen for pen in map(nth_pen, count()) if pen not in pens.values())
    return {curve: pen or next(spare) for curve, pen in pens.items()}


class Panel:
    """Its y is what was measured, even once it is turned to run across. Labels are plain text."""

    def __init__(self, drawing: Drawing, axes: Axes, name: str) -> None:
        self.drawing, self.axes, self._name = drawing, axes, name
        self._y: Literal["x", "y"] = "y"
        self.labels = {"x_axis": "", "y_axis": "", "title": ""}

    def turn(self) -> None:
        self._y = "x"
        self.axes.grid(False, axis="y")
        self.axes.margins(x=0.2)  # for the values

    def share_y(self, other: Panel) -> None:
        if other is not self and other._y == self._y:
            (self.axes.sharey if self._y == "y" else self.axes.sharex)(other.axes)

    def use_log_y(self) -> None:
        self.axes.set(**{f"{self._y}scale": "log"})

    def start_y_at_zero(self) -> None:
        if not self._is_log:
            self.axes.update_datalim([(0, 0)], self._y == "x", self._y == "y")
            self.axes.autoscale(axis=self._y)
            self.axes.set(**{f"{self._y}lim": (0, None)})

    def mark_level(self, y: float) -> None:
        (self.axes.axhline if self._y == "y" else self.axes.axvline)(y, color=GUIDE, linewidth=0.6)

    def label(self, x: str, y: str, title: str = "") -> None:
        self.labels = {"x_axis": x, "y_axis": y, "title": title}
        across, up = (x, y) if self._y == "y" else (y, x)
        width, height = (round(CHARACTERS_AN_INCH * inches) for inches in self.drawing.panel_in)
        self.axes.set_xlabel(fill(across, width - 6), parse_math=False)
        self.axes.set_ylabel(fill(up, height - 3), parse_math=False)
        if title and len(self.drawing.panels) > 1:
            title = f"({self._name}) {title}"
        self.axes.set_title(fill(title, width - 6), loc="left", parse_math=False)
        axis = self.axes.yaxis if self._y == "y" else self.axes.xaxis
        low, high = axis.get_view_interval()
        if self._is_log and high < 50 * low:  # too few powers of ten to read it by
            axis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
            axis.set_minor_formatter("")
        place = self.axes.get_subplotspec()
        if len(self.axes.get_shared_y_axes().get_siblings(self.axes)) > 1 and place:
            self.axes.yaxis.label.set_visible(place.is_first_col())

    def points(self, curves: Sequence[Curve]) -> None:
        """Draw means with their intervals, set a little apart if any two would overprint."""
        step = min(DODGE_POINTS, MAX_SPREAD_POINTS / max(len(curves), 1)) * _overprint(curves)
        if step:
            self.drawing.say("Curves are set a little apart, so that their intervals can be seen.")
        for index, (name, points, pen) in enumerate(curves):
            aside = step * (index - (len(curves) - 1) / 2)
            shifted = offset_copy(self.axes.transData, self.drawing.figure, aside, units="points")
            for x, found in points:
                self._keep(name, "measured", x, found)
                if self._is_log and not found.mean and found.high:
                    bound = BOUND_PEN._replace(color=pen.color)
                    self.axes.plot(x, found.high, transform=shifted, **bound.style)
                    self.axes.update_datalim([(x, found.high)])
                    self.drawing.keys["no error: the interval's top"] = BOUND_PEN
            if seen := [point for point in points if point[1].mean > 0 or not self._is_log]:
                xs, estimates = zip(*seen, strict=True)
                means, reaches = [found.mean for found in estimates], _reaches(estimates)
                self.axes.errorbar(xs, means, reaches, transform=shifted, **pen.style | WHISKERS)
                ends = [(x, y) for x, e in seen for y in (e.mean, e.low, e.high) if y is not None]
                self.axes.update_datalim(ends)
        self.axes.autoscale()

    def bar(
        self,
        name: str,
        x: str,
        span: tuple[float, float],
        found: Estimate,
        pen: Pen,
        source: Source,
    ) -> None:
        """Draw a mean as a level bar with its interval and value. `span` is its place and width."""
        self._keep(name, source, x, found)
        fill_style: dict[str, Any] = {"hatch": "////"} if source == "model" else {}
        self.axes.barh(span[0], found.mean, span[1], color=pen.color, alpha=0.3, **fill_style)
        self.axes.errorbar(found.mean, span[0], xerr=_reaches([found]), **pen.style | WHISKERS)
        end = found.mean if found.high is None else found.high
        beside: dict[str, Any] = {"textcoords": "offset points", "va": "center_baseline", "size": 8}
        beside["bbox"] = {"color": "white", "pad": 0}
        self.axes.annotate(f"{found.mean:#.3g}".rstrip("."), (end, span[0]), (5, 0), **beside)

    def track(self, name: str, steps: Sequence[Sequence[Estimate]], pen: Pen) -> None:
        """Draw a curve whose x is measured too, with a band for the interval of x."""
        for x, y in steps:
            self._keep(name, "measured", x.mean, y)
        xs, ys = [x for x, _ in steps], [y.mean for _, y in steps]
        self.axes.plot([x.mean for x in xs], ys, markevery=max(len(ys) // 6, 1), **pen.style)
        lows, highs = [x.low or x.mean for x in xs], [x.high or x.mean for x in xs]
        self.axes.fill_betweenx(ys, lows, highs, color=pen.color, alpha=0.15, linewidth=0)

    def line(
        self, name: str, pairs: Iterable[tuple[float, float]], pen: Pen, source: Source = "theory"
    ) -> None:
        pairs = list(pairs)
        for x, y in pairs:
            self._keep(name, source, x, y)
        if pairs:
            self.axes.plot(*zip(*pairs, strict=True), zorder=1.8, **pen._replace(marker="").style)

    def dots(self, xs: Any, ys: Any) -> None:
        self.axes.plot(xs, ys, ".", markersize=2.4, markeredgewidth=0, color=PENS[1].color)

    def constellation(self, symbols: Any) -> None:
        reach = max(1.5, 1.1 * np.nanpercentile(np.abs([0, *symbols.real, *symbols.imag]), 98))
        self.dots(symbols.real, symbols.imag)
        self.axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
        self.axes.grid(False)

    @property
    def _is_log(self) -> bool:
        return (self.axes.get_yscale() if self._y == "y" else self.axes.get_xscale()) == "log"

    def _keep(self, name: str, source: Source, x: Any, y: Estimate | float) -> None:
        """Enter a point in the figure's CSV."""
        values = dict(zip(ESTIMATE_COLUMNS, y, strict=True)) if isinstance(y, Estimate) else {}
        row = {"panel": self._name, "series": name, "source": source, "x": x}
        self.drawing.rows.append((self, row | {"y": values.get("mean", y)} | values))


class Drawing:
    """One panel is as wide as a column, and several as a page."""

    def __init__(
        self,
        name: str,
        panels: int = 1,
        columns: int = 3,
        height_in: float = 2.2,
        wide: bool = False,
    ) -> None:
        columns = min(columns, panels)
        rows, width_in = -(-panels // columns), PAGE_IN if wide or panels > 1 else COLUMN_IN
        self.name, self.caption, self.panel_in = name, "", (width_in / columns, height_in)
        self.figure = Figure((width_in, rows * height_in), layout="constrained")
        self.keys: dict[str, Any] = {}  # the legend: pens, or Matplotlib's artists
        self.rows: list[tuple[Panel, dict[str, Any]]] = []
        self.panels = [
            Panel(self, self.figure.add_subplot(rows, columns, index + 1), chr(ord("a") + index))
            for index in range(panels)
        ]

    @property
    def texts(self) -> list[str]:
        """What the legend, the titles and the ticks beside the panels say."""
        ticks = (tick.get_text() for one in self.panels for tick in one.axes.get_yticklabels())
        titles = (panel.labels["title"] for panel in self.panels)
        return [*self.keys, *titles, *(tick.replace("\n", " ") for tick in ticks)]

    def say(self, sentence: str) -> None:
        """Add to the caption, once."""
        if sentence not in self.caption:
            self.caption = f"{self.caption} {sentence}".strip()

    def render(self, ending: str, as_text: bool = True) -> bytes:
        """Give a PDF, SVG or PNG. Without `as_text`, an SVG has outlines and needs no font."""
        if self.keys and not self.figure.legends:
            self._add_legend()
        file, metadata = io.BytesIO(), {"Title": PLOT_MARK, **UNDATED[ending]}
        with matplotlib.rc_context({"svg.fonttype": "none" if as_text else "path"}):
            self.figure.savefig(file, format=ending, metadata=metadata)
        return file.getvalue()

    def save(self, folder: Path) -> None:
        """Write NAME.png, NAME.pdf, and NAME.csv with all that they show."""
        for ending in ("png", "pdf"):
            write_whole(folder / f"{self.name}.{ending}", self.render(ending))
        columns = ["panel", "series", "source", "x", "y", "ci_low", "ci_high", "median", "seeds"]
        rows = (row | panel.labels for panel, row in self.rows)
        write_csv(folder / f"{self.name}.csv", [*columns, *self.panels[0].labels], rows)

    def _add_legend(self) -> None:
        """Put it under the panels, in as many columns as fit, and grow to hold it."""
        room = round(CHARACTERS_AN_INCH * 1.15 * self.figure.get_figwidth())
        labels = [fill(label, room - KEY_CHARACTERS) for label in self.keys]
        for rows in count(1):
            columns = [labels[first : first + rows] for first in range(0, len(labels), rows)]
            widths = (KEY_CHARACTERS + max(map(len, column)) for column in columns)
            if len(columns) == 1 or sum(widths) <= room:
                break
        keys = [Line2D([], [], **k.style) if isinstance(k, Pen) else k for k in self.keys.values()]
        legend = self.figure.legend(keys, labels, loc="outside lower center", ncols=len(columns))
        for text in legend.texts:
            text.set_parse_math(False)
        lines = rows + sum(label.count("\n") for label in labels)
        self.figure.set_figheight(self.figure.get_figheight() + 0.1 + LINE_IN * lines)


def _reaches(estimates: Sequence[Estimate]) -> list[list[float]] | None:
    below = [0 if e.low is None else max(e.mean - e.low, 0) for e in estimates]
    above = [0 if e.high is None else max(e.high - e.mean, 0) for e in estimates]
    return [below, above] if any(below + above) else None


def _overprint(curves: Sequence[Curve]) -> bool:
    """Whether two intervals at one x overlap."""
    spans: dict[float, list[tuple[float, float]]] = {}
    for x, found in (point for _, points, _ in curves for point in points):
        if found.mean and found.low is not None and found.high is not None:
            spans.setdefault(x, []).append((found.low, found.high))
    pairs = (pair for at_x in spans.values() for pair in combinations(at_x, 2))
    return any(a[0] < b[1] and b[0] < a[1] for a, b in pairs)
