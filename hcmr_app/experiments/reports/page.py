"""Filling in a page. Every value is escaped, and the page may neither run nor fetch anything."""

import base64
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hcmr_app.experiments.figures.drawing import Drawing
from hcmr_app.experiments.figures.style import paper_style
from hcmr_app.experiments.store import refuse_to_replace
from hcmr_app.experiments.table import shown
from hcmr_app.storage.files import write_whole
from hcmr_app.storage.ownership import PAGE

PIXELS_AN_INCH = 140
NOTABLE_SHARE = 0.05
FLATTERY = (
    "Two things flatter a gain: a slot radiates several nodes' power, unless link.power is total, "
    "and at a very high SNR the baseline is stuck at the top MCS. Much of a gain over uncoded is "
    "multi-user MIMO, which zf gets with no coding."
)


class Picture(NamedTuple):
    """An SVG for an <img>, in which nothing can run or be fetched."""

    uri: str
    width_px: int
    caption: str

    @classmethod
    def of(cls, drawing: Drawing) -> Picture:
        with paper_style():
            svg = base64.b64encode(drawing.render("svg", as_text=False)).decode()
        width_px = round(PIXELS_AN_INCH * drawing.figure.get_figwidth())
        return cls(f"data:image/svg+xml;base64,{svg}", width_px, drawing.caption)


def write_plots(folder: Path, drawings: Iterable[Drawing], ending: str | None) -> list[Path]:
    """Write each drawing as a file of its own, if a format is asked for."""
    stems = {re.sub(r"[^\w.-]", "_", drawing.name): drawing for drawing in drawings if ending}
    files = {f"plot-{stem}.{ending}": drawing for stem, drawing in stems.items()}
    refuse_to_replace(folder, list(files))
    with paper_style():
        for name, drawing in files.items():
            write_whole(folder / name, drawing.render(str(ending)))
    return [folder / name for name in files]


def write_page(folder: Path, template: str, **values: Any) -> Path:
    refuse_to_replace(folder, [PAGE])
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "shown": shown,
        "duration": duration,
        "percent": "{:.1%}".format,
        "picture": Picture.of,
    }
    page = environment.get_template(template).render(values)
    write_whole(folder / PAGE, page.encode(errors="replace"))
    return folder / PAGE


def duration(time_s: float | None) -> str:
    if time_s is None:
        return "unbounded"
    return f"{time_s:.4g} s" if time_s >= 1 else f"{1e3 * time_s:.4g} ms"
