"""Filling in a page. Every value is escaped, and the page may neither run nor fetch anything."""

from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from hcmr_app.experiments.figures.drawing import Drawing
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
    uri: str
    width_px: int
    caption: str

    @classmethod
    def of(cls, drawing: Drawing) -> Picture:
        width_px = round(PIXELS_AN_INCH * drawing.figure.get_figwidth())
        return cls(drawing.data_uri(), width_px, f"{drawing.caption} {drawing.verdict}".strip())


def write_page(folder: Path, template: str, **values: Any) -> Path:
    refuse_to_replace(folder, [PAGE])
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"shown": shown, "duration": duration, "percent": "{:.1%}".format}
    page = environment.get_template(template).render(values)
    write_whole(folder / PAGE, page.encode(errors="replace"))
    return folder / PAGE


def duration(time_s: float | None) -> str:
    if time_s is None:
        return "unbounded"
    return f"{time_s:.4g} s" if time_s >= 1 else f"{1e3 * time_s:.4g} ms"
