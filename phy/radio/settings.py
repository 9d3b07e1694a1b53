"""Settings of the simulated channel, and the presets. docs/channels.md explains each one."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeGuard, get_args

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict, replace

from phy.errors import BadInput, unknown_name
from phy.radio.measured import MAX_ANTENNAS, MeasuredChannel, load_measured_channel
from phy.radio.profiles import PROFILES

MAX_DELAY_SAMPLES = 1000
_STRENGTHS = ("path_loss_db", "positions_m", "near_far_db", "measured_channel")
_PATHS = ("fading", "profile", "delay_spread_s", "delay_profile", "rice_factor_db", "doppler_hz")

type Antennas = Annotated[int, Meta(ge=1, le=MAX_ANTENNAS)]
type Degrees = Annotated[float, Meta(ge=0, le=180)]
type Impairment = Annotated[float, Meta(ge=-200, le=0)] | None  # dB; None is off
type Interval = Annotated[float, Meta(ge=1e-6, le=1e4)]
type Loss = Annotated[float, Meta(ge=-60, le=300)]
type Position = Annotated[
    tuple[Annotated[float, Meta(ge=-1e5, le=1e5)], ...], Meta(min_length=2, max_length=3)
]
type Path = tuple[Annotated[float, Meta(ge=0, le=1)], Annotated[float, Meta(ge=-200, le=200)]]


class ChannelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything that describes a simulated channel. The defaults are the `indoor` preset."""

    sample_rate_hz: Annotated[float, Meta(ge=1e5, le=1e9)] = 20e6
    carrier_hz: Annotated[float, Meta(ge=1e6, le=1e11)] = 2.4e9
    snr_db: Annotated[float, Meta(ge=-50, le=200)] = 30.0
    lead_time_s: Annotated[float, Meta(ge=0, le=10)] = 150e-6
    turnaround_s: Annotated[float, Meta(ge=0, le=0.1)] = 2e-6

    # Antennas
    antennas: Antennas | Annotated[tuple[Antennas, ...], Meta(min_length=1)] = 1  # or [node]
    antenna_correlation: Annotated[float, Meta(ge=0, le=1)] = 0.0

    # Multipath
    fading: Literal["rayleigh", "none"] = "rayleigh"
    profile: str = "exponential"
    delay_spread_s: Annotated[float, Meta(ge=0, le=1)] = 50e-9
    delay_profile: Annotated[tuple[Path, ...], Meta(max_length=1000)] = ()  # (delay_s, power_db)
    rice_factor_db: Annotated[float, Meta(ge=-100, le=100)] | None = None
    doppler_hz: Annotated[float, Meta(ge=0, le=2000)] = 0.0
    doppler_spectrum: Literal["clarke", "bell"] = "clarke"
    moving_share: Annotated[float, Meta(ge=0, le=1)] = 1.0
    measured_channel: str | MeasuredChannel | None = None

    # Path loss
    path_loss_db: tuple[tuple[Loss, ...], ...] = ()  # [sender, listener]
    positions_m: tuple[Position, ...] = ()  # [node, axis]
    path_loss_exponent: Annotated[float, Meta(ge=0, le=8)] = 3.0
    reference_distance_m: Annotated[float, Meta(ge=0.01, le=1e5)] = 5.0
    near_far_db: Annotated[float, Meta(ge=0, le=100)] = 0.0

    # Oscillators
    clock_error_ppm: Annotated[float, Meta(ge=0, le=200)] = 20.0
    shared_reference: bool = False
    start_spread_s: Annotated[float, Meta(ge=0, le=100)] = 0.01
    random_phases: bool = True
    phase_walk_deg: Degrees = 0.5
    phase_walk_interval_s: Interval = 1e-3
    frequency_walk_hz: Annotated[float, Meta(ge=0, le=1000)] = 0.0
    frequency_walk_interval_s: Interval = 25e-3
    jitter_deg: Degrees = 0.0

    # Front ends
    iq_gain_percent: Annotated[float, Meta(ge=0, le=50)] = 0.0
    iq_phase_deg: Annotated[float, Meta(ge=0, le=45)] = 0.0
    dc_offset_dbc: Impairment = None
    lo_leakage_dbc: Impairment = None
    transmit_evm_db: Impairment = None
    amplifier_backoff_db: Annotated[float, Meta(ge=-20, le=60)] | None = None
    amplifier_smoothness: Annotated[float, Meta(ge=0.5, le=20)] = 3.0
    clip_headroom_db: Annotated[float, Meta(ge=0, le=60)] | None = None
    converter_bits: Annotated[int, Meta(ge=2, le=24)] | None = None

    def __post_init__(self) -> None:
        if self.converter_bits is not None and self.clip_headroom_db is None:
            raise BadInput("converter_bits needs a full scale: set clip_headroom_db too, say to 12")
        if self.doppler_hz and (self.fading != "rayleigh" or self.measured_channel):
            raise BadInput('doppler_hz needs fading = "rayleigh" and no measured_channel')
        if self.profile != "exponential" and self.profile not in PROFILES:
            known = ", ".join(["exponential", *PROFILES])
            raise BadInput(f"there is no channel profile {self.profile!r}: choose from {known}")
        given = [name for name in _STRENGTHS if getattr(self, name)]
        if len(given) > 1:
            raise BadInput(f"{' and '.join(given)} each set the links' strengths: keep one")
        if any(len(row) != len(self.path_loss_db) for row in self.path_loss_db):
            raise BadInput("path_loss_db must be square: a row a sender, a column a listener")
        if len({len(position) for position in self.positions_m}) > 1:
            raise BadInput("positions_m mixes two and three coordinates: use one kind")
        longest_s = self._longest_delay_s()
        if longest_s * self.sample_rate_hz > MAX_DELAY_SAMPLES:
            raise BadInput(
                f"echoes would last {longest_s:g} s, over the limit of {MAX_DELAY_SAMPLES} samples:"
                " delay_spread_s and delay_profile are in seconds, so write 50 ns as 50e-9"
            )

    def _longest_delay_s(self) -> float:
        if self.delay_profile:
            return max(delay_s for delay_s, _ in self.delay_profile)
        if table := PROFILES.get(self.profile):
            return max(table.delays) * (table.unit_s or self.delay_spread_s)
        return 10 * self.delay_spread_s

    def without_multipath(self) -> ChannelSettings:
        """The same radios and clocks, with one still path between each two nodes."""
        still = {name: getattr(PRESETS["indoor"], name) for name in _PATHS}
        flat = {"fading": "none", "delay_spread_s": 0.0, "near_far_db": 0.0}
        return replace(self, **still | flat, measured_channel=None)


_PLUTO_SHARED = ChannelSettings(
    sample_rate_hz=2e6,
    lead_time_s=25e-3,
    turnaround_s=0.0,
    clock_error_ppm=25.0,
    shared_reference=True,
    phase_walk_deg=1.0,
    phase_walk_interval_s=1.0,
    jitter_deg=0.3,
    converter_bits=12,
    clip_headroom_db=12.0,
    iq_gain_percent=0.2,
    iq_phase_deg=0.2,
    dc_offset_dbc=-50.0,
    lo_leakage_dbc=-50.0,
    transmit_evm_db=-40.0,
)

PRESETS: dict[str, ChannelSettings] = {
    "indoor": ChannelSettings(),
    "office": ChannelSettings(
        profile="tgn-d",
        doppler_hz=2.67,
        doppler_spectrum="bell",
        near_far_db=10.0,
        transmit_evm_db=-32.0,
        jitter_deg=0.5,
    ),
    "ideal": ChannelSettings(
        turnaround_s=0.0,
        delay_spread_s=0.0,
        clock_error_ppm=0.0,
        start_spread_s=0.0,
        random_phases=False,
        phase_walk_deg=0.0,
    ),
    "pluto-shared": _PLUTO_SHARED,
    "pluto-free": replace(_PLUTO_SHARED, shared_reference=False, frequency_walk_hz=5.0),
}


def channel_settings(
    preset: str = "indoor", overrides: Mapping[str, Any] | None = None
) -> ChannelSettings:
    """A preset with some settings changed, all checked. docs/channels.md explains each one.

    A change displaces what it contradicts in the preset: positions, say, end `office`'s random
    spread of links. A run's measured channel brings its own sample rate, carrier and SNR, which
    `overrides` may change.

    >>> room = channel_settings("office", {"snr_db": 25, "rice_factor_db": 3})
    >>> room.profile, room.doppler_hz, room.snr_db
    ('tgn-d', 2.67, 25.0)
    """
    if preset not in PRESETS:
        raise BadInput(f"there is no preset {preset!r}: choose from {', '.join(PRESETS)}")
    overrides = msgspec.to_builtins(dict(overrides or {}), enc_hook=_plain)
    for name in overrides.keys() - ChannelSettings.__struct_fields__:
        raise unknown_name("channel setting", name, ChannelSettings.__struct_fields__)
    for name in ("profile", "fading", "doppler_spectrum"):
        if isinstance(overrides.get(name), str):
            overrides[name] = overrides[name].lower()
    if isinstance(listed := overrides.get("antennas"), str) and "," in listed:
        overrides["antennas"] = [count.strip() for count in listed.strip("[]").split(",")]
    if overrides.get("measured_channel") and overrides.get("antennas") in (1, "1"):
        overrides["antennas"] = [1]  # for every node; the default takes all that were measured
    values = asdict(PRESETS[preset]) | _implied_by(overrides) | overrides
    try:
        settings = msgspec.convert(values, ChannelSettings, strict=False)
    except msgspec.ValidationError as error:
        raise _refusal(str(error), values) from None
    _refuse_rivals(settings, changes_from_preset(preset, settings))
    return settings


def changes_from_preset(preset: str, settings: ChannelSettings) -> dict[str, Any]:
    """Each setting that differs from the preset's, with its value.

    >>> changes_from_preset("indoor", channel_settings("indoor", {"doppler_hz": 3, "snr_db": 30}))
    {'doppler_hz': 3.0}
    """
    usual = asdict(PRESETS[preset])
    changes = {name: value for name, value in asdict(settings).items() if value != usual[name]}
    if isinstance(settings.measured_channel, MeasuredChannel):
        changes["measured_channel"] = f"a table of {settings.measured_channel.node_count} nodes"
    return changes


def idle_settings(settings: ChannelSettings) -> dict[str, str]:
    """Each setting whose value makes no difference beside the others, with the cause.

    >>> idle_settings(channel_settings("indoor"))["moving_share"]
    'doppler_hz is 0'
    """
    source, table = settings.measured_channel, PROFILES.get(settings.profile)
    causes = (
        (not settings.doppler_hz, "doppler_hz is 0", "doppler_spectrum moving_share"),
        (not settings.moving_share, "moving_share is 0", "doppler_hz doppler_spectrum"),
        (settings.fading == "none", "fading is none", "rice_factor_db"),
        (table and table.unit_s, f"{settings.profile}'s delays are fixed", "delay_spread_s"),
        (settings.delay_profile, "delay_profile gives the paths", "profile delay_spread_s"),
        (settings.antennas == 1, "antennas is 1", "antenna_correlation"),
        (source, "measured_channel gives the paths", " ".join([*_PATHS, "antenna_correlation"])),
        (source and not is_channel_file(source), "the run measured the clocks", "clock_error_ppm"),
        (settings.shared_reference, "shared_reference is on", "clock_error_ppm frequency_walk_hz"),
        (not settings.positions_m, "positions_m is not set", "path_loss_exponent"),
        (not settings.positions_m, "positions_m is not set", "reference_distance_m"),
        (not settings.phase_walk_deg, "phase_walk_deg is 0", "phase_walk_interval_s"),
        (not settings.frequency_walk_hz, "frequency_walk_hz is 0", "frequency_walk_interval_s"),
        (settings.amplifier_backoff_db is None, "there is no amplifier", "amplifier_smoothness"),
    )
    return {name: cause for holds, cause, names in causes if holds for name in names.split()}


def is_channel_file(source: object) -> TypeGuard[str]:
    """Whether a `measured_channel` is a file of paths, and not what a run measured."""
    return isinstance(source, str) and source.lower().endswith((".npz", ".mat"))


def _plain(value: Any) -> Any:
    """NumPy's numbers and arrays become Python's, and a path becomes text."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _refusal(error: str, values: dict[str, Any]) -> BadInput:
    cause, _, place = error.partition(" - at `$.")
    if (name := re.split(r"[.\[`]", place)[0]) not in values:
        return BadInput(f"Bad channel setting: {cause}.")
    choices = get_args(ChannelSettings.__annotations__[name])
    if choices and isinstance(choices[0], str):
        cause = f"choose from {', '.join(choices)}"
    cause = cause.replace("`", "")
    return BadInput(f"The setting channel.{name} cannot be {values[name]!r:.80}: {cause}.")


def _implied_by(overrides: dict[str, Any]) -> dict[str, Any]:
    implied: dict[str, Any] = {}
    source = overrides.get("measured_channel")
    if any(overrides.get(name) for name in _STRENGTHS):
        implied["near_far_db"] = 0.0
    if source or overrides.get("fading") == "none":
        implied["doppler_hz"] = 0.0
    if source and isinstance(source, str | dict) and not is_channel_file(source):
        measured = load_measured_channel(source)
        implied |= {
            name: getattr(measured, name) for name in ("sample_rate_hz", "carrier_hz", "snr_db")
        }
    return implied


def _refuse_rivals(settings: ChannelSettings, changes: dict[str, Any]) -> None:
    """Two descriptions of the paths, of which one would be ignored."""
    if settings.measured_channel:
        rivals = {"profile", "rice_factor_db", "moving_share", "antenna_correlation"}
        for name in changes.keys() & rivals:
            raise BadInput(f"measured_channel gives every path, so {name} does nothing: keep one")
    elif settings.delay_profile:
        if "profile" in changes and settings.profile in PROFILES:
            raise BadInput("profile and delay_profile each give the paths: keep one")
    elif "delay_spread_s" in changes and (table := PROFILES.get(settings.profile)) and table.unit_s:
        raise BadInput(
            f"delay_spread_s cannot change {settings.profile}, whose delays are fixed: set profile"
            " to exponential, or to one of tdl-a to tdl-e"
        )
