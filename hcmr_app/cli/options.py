"""Options that several commands share. None stands for an option that was not given."""

import json
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hcmr_app.settings import PARAMETER_TABLES, RADIOS, SEAMS, Settings, settings_from
from phy.errors import BadInput
from phy.plugins import Seam
from phy.radio.settings import PRESETS


def _option(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


def _part(seam: Seam, default: str) -> Any:
    return _option("NAME", f"{', '.join(seam.names)}, or a .py file. [default: {default}]")


K1 = Annotated[int | None, _option("N", "Strong nodes. [default: 3]")]
Gamma1 = Annotated[str | None, _option("FRACTION", "What each of them maps. [default: 2/3]")]
K2 = Annotated[int | None, _option("N", "Weak nodes. [default: 4]")]
Gamma2 = Annotated[str | None, _option("FRACTION", "What each of them maps. [default: 1/2]")]
Speeds = Annotated[str | None, _option("LIST", "Instead of two groups, each node's speed: 4,4,3.")]
Redundancy = Annotated[str | None, _option("T", "With --speeds, how many nodes map each chunk.")]
Functions = Annotated[int | None, _option("Q", "Reduce functions. [default: one a node]")]
ReduceShares = Annotated[str | None, _option("LIST", "even, best, or weights such as 6,6,1.")]
Scheme = Annotated[str | None, _part(SEAMS["scheme"], "hcmr")]
Waves = Annotated[int | None, _option("N", "Map in N parts, and shuffle each during the next.")]
MaxListeners = Annotated[int | None, _option("N", "The most listeners in a slot of adaptive.")]
Radio = Annotated[str | None, _part(RADIOS, "sim")]
Preset = Annotated[str | None, _option("NAME", f"{', '.join(PRESETS)}. [default: indoor]")]
Snr = Annotated[float | None, _option("DB", "SNR of the simulation. [default: the preset's]")]
Antennas = Annotated[str | None, _option("N", "Of every node, 1 to 4, or of each: 2,2,1.")]
Seed = Annotated[int | None, _option("N", "Seed of the simulation. [default: 0]")]
Uri = Annotated[list[str] | None, _option("ip:ADDRESS", "A Pluto's URI, once for each node.")]
Frequency = Annotated[float | None, _option("HZ", "The radios' carrier frequency.")]
Dask = Annotated[str | None, _option("ADDRESS", "Use the Dask cluster of this scheduler.")]
Encoding = Annotated[str | None, _option("NAME", "The input's text encoding. [default: utf-8]")]
Param = Annotated[list[str] | None, _option("NAME=VALUE", "A parameter of the job; repeatable.")]
Config = Annotated[Path | None, _option("FILE.toml", "Settings, which options override.")]
Set = Annotated[
    list[str] | None,
    _option("NAME=VALUE", "Any setting, such as link.feedback_bits=6; repeatable.", "--set"),
]
Out = Annotated[Path, _option("DIR", "The folder for the results.", "--out")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results in DIR.")]


def settings_from_options(
    config: Path | None,
    assignments: list[str] | None = None,
    param: list[str] | None = None,
    **options: Any,
) -> Settings:
    """Lay `--set` over the file, and named options over both."""
    values = {name: _parse(name, text) for name, text in _split("--set", assignments or ())}
    values |= {f"params.{name}": text for name, text in _split("--param", param or ())}
    values |= {name: value for name, value in options.items() if value not in (None, [])}
    return settings_from(values, config)


def _split(option: str, assignments: Iterable[str]) -> Iterable[tuple[str, str]]:
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise BadInput(f"{option} {assignment} has no value. Write {option} NAME=VALUE.")
        yield name.strip(), text


class _SpelledAsTyped(float):
    """A number whose `str` is what was typed, so a job may also take it as text."""


def _parse(name: str, text: str) -> Any:
    """Read a TOML value; text needs no quotes. A user's parameter never loses its spelling."""
    is_parameter = name.partition(".")[0] in PARAMETER_TABLES
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        return None if text == "none" and is_parameter else text
    if not is_parameter or isinstance(value, str | list | dict):
        return value
    if json.dumps(value, default=str) != text:
        return text
    return _SpelledAsTyped(value) if isinstance(value, float) else value
