"""Every setting of a run, from TOML files, options or keyword arguments."""

import copy
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, field

from mac.schemes import SCHEMES
from mac.settings import LinkSettings
from phy.errors import BadInput, unknown_name
from phy.plugins import Plugin, Seam
from phy.precoding import PRECODERS
from phy.radio.pluto.settings import PlutoSettings
from phy.radio.settings import PRESETS, ChannelSettings, channel_settings
from phy.radio.soapy.settings import SoapySettings
from phy.receiver.estimators import ESTIMATORS

RADIOS = Seam(
    "radio",
    {name: f"hcmr_app.radios.{name}" for name in ("sim", "gnuradio", "pluto", "soapy", "wired")},
    needs=("open_radio", "open_medium"),
)
AUTO = "auto"  # in place of a scheme
SEAMS = {  # by setting
    "scheme": copy.replace(SCHEMES, words=(AUTO,)),
    "radio": RADIOS,
    "link.precoder": PRECODERS,
    "link.estimator": ESTIMATORS,
}
CODE_FILES = ("gnuradio_transmit", "gnuradio_receive")  # settings that name code for GNU Radio
PHASES = ("map", "shuffle", "reduce")
MAX_FUNCTIONS = 10_000
MAX_WAVES = 1000
PARAMETER_TABLES = ("params", "scheme_params")  # whose names are the user's own
# A scheme's functions, each with the count of arguments that hcmr gives it first.
_SCHEME_HOOKS = {"place": 1, "outline": 1, "schedule": 2, "opening": 2, "plan_ahead": 2}
TABLES: dict[str, type[msgspec.Struct]] = {
    "link": LinkSettings,
    "channel": ChannelSettings,
    "pluto": PlutoSettings,
    "soapy": SoapySettings,
}
ALIASES = {"uri": "pluto.uris", "frequency": "pluto.frequency_hz", "antennas": "channel.antennas"}
_REPEATABLE = ("fail", "slow", "pluto.uris", "soapy.devices")
MAX_NUMBER = 1e15

type ByteRate = Annotated[float, Meta(ge=1, le=MAX_NUMBER)]


class ClusterSettings(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The paper's two groups, or else speeds and a redundancy. None is the default."""

    k1: int | None = None
    gamma1: str | float | None = None
    k2: int | None = None
    gamma2: str | float | None = None
    speeds: str | tuple[float, ...] | None = None
    redundancy: str | float | None = None
    reduce_shares: str | tuple[str | float, ...] | None = None  # "even", "best" or weights
    map_bytes_per_s: ByteRate | None = None  # of the fastest node; None is measured
    reduce_bytes_per_s: ByteRate | None = None

    @property
    def fixes_t(self) -> bool:
        return (self.gamma1, self.gamma2, self.redundancy) != (None, None, None)


class Settings(ClusterSettings, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """docs/settings.md explains each setting."""

    functions: Annotated[int, Meta(ge=1, le=MAX_FUNCTIONS)] | None = None
    scheme: Any = "hcmr"  # like `radio`, a built-in name or a Plugin
    scheme_params: dict[str, Any] = field(default_factory=dict)
    max_listeners: Annotated[int, Meta(ge=1)] | None = None
    waves: Annotated[int, Meta(ge=1, le=MAX_WAVES)] | None = None  # one, or `auto`'s choice

    radio: Any = "sim"
    preset: str = "indoor"
    snr: float | None = None
    seed: Annotated[int, Meta(ge=0)] = 0
    record: bool = False
    replay: str | None = None
    gnuradio_python: str | None = None
    gnuradio_transmit: str | None = None
    gnuradio_receive: str | None = None

    params: dict[str, Any] = field(default_factory=dict)
    encoding: str | None = None
    heading: bool | None = None
    max_bad_records: Annotated[int, Meta(ge=0)] = 0
    max_input_bytes: Annotated[int, Meta(ge=1)] = 2_000_000_000

    dask: str | None = None
    dask_workers: tuple[str, ...] = ()  # a name or an address for each node
    processes: Annotated[int, Meta(ge=1, le=1024)] | None = None
    liveness_s: Annotated[float, Meta(ge=0.1, le=86_400)] = 30.0
    straggler_grace_s: Annotated[float, Meta(ge=0, le=1e9)] = 2.0
    checkpoint_interval_s: Annotated[float, Meta(ge=0, le=1e9)] = 2.0
    fail: tuple[str, ...] = ()
    slow: tuple[str, ...] = ()

    link: LinkSettings = field(default_factory=LinkSettings)
    channel: dict[str, Any] = field(default_factory=dict)  # changes to the preset
    pluto: PlutoSettings = field(default_factory=PlutoSettings)
    soapy: SoapySettings = field(default_factory=SoapySettings)

    @property
    def needs_speeds(self) -> bool:
        """Whether the airtime depends on the nodes' speeds, which must then be known."""
        return self.scheme == AUTO or (self.waves or 1) > 1

    def channel_settings(self) -> ChannelSettings:
        snr = {} if self.snr is None else {"snr_db": self.snr}
        return channel_settings(self.preset, self.channel | snr)

    def failures(self) -> dict[int, str]:
        """Give the phase in which each node named by `fail` goes silent."""
        return _by_node("fail", self.fail, "|".join(PHASES), "3@map, 3@shuffle or 3@reduce")

    def delays_s(self) -> dict[int, float]:
        """Give the extra time that each node named by `slow` takes over every chunk."""
        delays = _by_node("slow", self.slow, r"\d{1,6}(?:\.\d*)?", "3@2.5, in seconds")
        return {node: float(delay) for node, delay in delays.items()}


def setting_names() -> list[str]:
    """List every dotted name but the user's own, such as `params.NAME`."""
    tables = (*TABLES, *PARAMETER_TABLES)
    names = [name for name in Settings.__struct_fields__ if name not in tables]
    for table, kind in TABLES.items():
        names += [f"{table}.{name}" for name in kind.__struct_fields__]
    return names


def settings_from(
    values: Mapping[str, Any] | None = None, config: str | os.PathLike[str] | None = None
) -> Settings:
    """Build checked settings from dotted names or nested tables, which override a TOML file."""
    given = flatten(values or {})
    flat = overridden(flatten(read_toml(config)), given) if config else given
    if flat.get("radio") == "soapy" and "frequency" in (values or {}):
        flat["soapy.frequency_hz"] = flat.pop("pluto.frequency_hz")
    if flat.get("radio") in ("pluto", "soapy") and "antennas" in (values or {}):
        flat[f"{flat['radio']}.antennas"] = flat.pop("channel.antennas")
    nested: dict[str, Any] = {}
    known = set(setting_names())
    for name, value in flat.items():
        table, _, rest = name.partition(".")
        if table not in PARAMETER_TABLES:
            if name not in known:
                raise unknown_name("setting", name, sorted(known))
            value = as_setting(name, value)
            value = [value] if name in _REPEATABLE and isinstance(value, str) else value
        if (seam := SEAMS.get(name)) and not (isinstance(value, str) and value in seam.names):
            value = seam.load(value)
        if rest:
            nested.setdefault(table, {})[rest] = value
        else:
            nested[name] = value
    try:
        settings = msgspec.convert(nested, Settings, strict=False)
    except msgspec.ValidationError as error:
        cause, _, place = str(error).partition(" - at `$.")
        name = re.split(r"[\[`]", place)[0]
        shown = f"The setting {name} cannot be {flat[name]!r}" if name in flat else "Bad setting"
        raise BadInput(f"{shown}: {cause.replace('`', '')}.") from None
    _check(settings)
    return _with_bound_scheme(settings)


def scheme_parameters(scheme: Plugin) -> set[str]:
    """Name the parameters that a user's scheme takes."""
    return set(_bind(scheme, {})[1].known) - {"setup"}


def _with_bound_scheme(settings: Settings) -> Settings:
    scheme, params = settings.scheme, settings.scheme_params
    if isinstance(scheme, Plugin) and not scheme.built_in:
        bound, binder = _bind(scheme, params)
        binder.check()
        return msgspec.structs.replace(settings, scheme=copy.replace(scheme, bound=bound))
    if params:
        raise BadInput(
            f"The scheme {scheme} takes no parameters. Leave out scheme_params.{min(params)}, "
            "or name a scheme of your own."
        )
    return settings


def _bind(scheme: Plugin, params: Mapping[str, Any]) -> tuple[dict[str, Any], Any]:
    from hcmr_app.values.parameters import Binder

    if "setup" in params:
        raise BadInput("A scheme's `setup` is filled in by hcmr. Rename scheme_params.setup.")
    binder = Binder(scheme.name, params, "scheme", "--set scheme_params.")
    hooks = {name: hook for name in _SCHEME_HOOKS if (hook := getattr(scheme.source, name, None))}
    return {n: binder.bind(hook, _SCHEME_HOOKS[n], ["setup"]) for n, hook in hooks.items()}, binder


def read_toml(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise BadInput(f"Cannot read {path}: {error.strerror}. Check its name.") from None
    except UnicodeDecodeError:
        raise BadInput(f"{path} is not UTF-8, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(
            f'{path} is not valid TOML: {error}. Put text and fractions in quotes, as in "2/3".'
        ) from None


def flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn tables into dotted names, and spell each name in one way."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if name in (*TABLES, *PARAMETER_TABLES) and isinstance(value, Mapping):
            entries = [(f"{name}.{key}", entry) for key, entry in value.items()]
        else:
            entries = [(ALIASES.get(name, name), value)]
        flat |= {key.replace("-", "_"): entry for key, entry in entries}
    return flat


def as_setting(name: str, value: Any) -> Any:
    """Give a value as it is stored. TOML has no word for None, so "none" stands for it."""
    if name in CODE_FILES:  # only a file can cross into GNU Radio's interpreter
        value = getattr(value, "__file__", value)
    off = isinstance(value, str) and value.lower() in ("none", "null")
    return None if off and name != "channel.fading" else as_builtin(value)


def overridden(saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Let `given` win, also where the file says the same thing under other names."""
    groups, speeds = {"k1", "gamma1", "k2", "gamma2"}, {"speeds", "redundancy"}
    for winners, losers in ((groups, speeds), ({"speeds"}, groups), ({"channel.snr_db"}, {"snr"})):
        if any(given.get(name) is not None for name in winners):
            saved = {name: value for name, value in saved.items() if name not in losers}
    return saved | given


def as_builtin(value: Any) -> Any:
    if isinstance(value, Fraction | os.PathLike):
        return str(value)
    if isinstance(value, list | tuple | range):
        return [as_builtin(part) for part in value]
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's numbers and arrays


def _check(settings: Settings) -> None:
    if settings.preset not in PRESETS:
        raise unknown_name("preset", settings.preset, PRESETS)
    settings.channel_settings()
    settings.failures()
    settings.delays_s()


def _by_node(option: str, entries: Iterable[str], pattern: str, example: str) -> dict[int, str]:
    found: dict[int, str] = {}
    for entry in entries:
        if not (match := re.fullmatch(rf"(\d{{1,9}})@({pattern})", entry.strip().lower())):
            raise BadInput(f"--{option} {entry} is not understood. Write it like {example}.")
        if found.setdefault(int(match[1]), match[2]) != match[2]:
            raise BadInput(f"--{option} names node {match[1]} twice. Keep one.")
    return found
