"""A figure that keeps the numbers it shows."""

import io
from collections.abc import Iterable, Sequence
from itertools import combinations
from math import ceil
from pathlib import Path
from textwrap import fill
from typing import Any, Literal

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator
from matplotlib.transforms import offset_copy

from hcmr_app.experiments.estimates import Estimate
from hcmr_app.experiments.figures.style import BOUND_PEN, GUIDE, PENS, Pen
from hcmr_app.experiments.table import ESTIMATE_COLUMNS, write_csv
from hcmr_app.storage.files import write_whole
from hcmr_app.storage.ownership import PLOT_MARK

COLUMN_IN, PAGE_IN = 3.5, 7.16
CHARACTERS_AN_INCH = 17
DODGE_POINTS, MAX_SPREAD_POINTS = 2.2, 13
WHISKERS: dict[str, Any] = {"elinewidth": 0.6, "capsize": 1, "capthick": 0.6}
UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}

type Source = Literal["measured", "model", "theory"]
type Curve = tuple[str, list[tuple[float, Estimate]], Pen]  # its name, points and style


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
            self.axes.margins(x=0.09)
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
        if not self._is_log:  # on which a bar has no foot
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

    def has(self, name: str) -> bool:
        return any(panel is self and row["series"] == name for panel, row in self.drawing.rows)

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
        width_in, height_in = self.figure.get_size_inches()
        labels = [fill(label, round(CHARACTERS_AN_INCH * (width_in - 1.1))) for label in self.keys]
        keys = [Line2D([], [], **k.style) if isinstance(k, Pen) else k for k in self.keys.values()]
        for columns in dict.fromkeys(ceil(len(keys) / rows) for rows in range(1, len(keys) + 1)):
            self.figure.legends.clear()
            legend = self.figure.legend(keys, labels, loc="outside lower center", ncols=columns)
            for text in legend.texts:
                text.set_parse_math(False)
            box = legend.get_window_extent()
            if box.width / self.figure.dpi < width_in - 0.1:
                break
        self.figure.set_figheight(height_in + box.height / self.figure.dpi + 0.1)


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
