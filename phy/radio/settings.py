"""Settings of the simulated channel, and the presets. docs/channels.md explains each one."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import replace

from phy.errors import BadInput
from phy.radio.sim.measured import load_measured_channel

MAX_DELAY_SAMPLES = 1000

Degrees = Annotated[float, Meta(ge=0, le=180)]
Impairment = Annotated[float, Meta(ge=-200, le=0)] | None  # dB; None is off
Interval = Annotated[float, Meta(ge=1e-6, le=1e4)]
Loss = Annotated[float, Meta(ge=-60, le=300)]
Position = Annotated[
    tuple[Annotated[float, Meta(ge=-1e5, le=1e5)], ...], Meta(min_length=2, max_length=3)
]
Path = tuple[Annotated[float, Meta(ge=0, le=1)], Annotated[float, Meta(ge=-200, le=200)]]


class ChannelSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Everything that describes a simulated channel. The defaults are the `indoor` preset."""

    sample_rate_hz: Annotated[float, Meta(ge=1e5, le=1e9)] = 20e6
    carrier_hz: Annotated[float, Meta(ge=1e6, le=1e11)] = 2.4e9
    snr_db: Annotated[float, Meta(ge=-50, le=200)] = 30.0
    lead_time_s: Annotated[float, Meta(ge=0, le=10)] = 150e-6
    turnaround_s: Annotated[float, Meta(ge=0, le=0.1)] = 0.0

    # Multipath
    fading: Literal["rayleigh", "none"] = "rayleigh"
    delay_spread_s: Annotated[float, Meta(ge=0, le=1)] = 50e-9
    delay_profile: Annotated[tuple[Path, ...], Meta(max_length=1000)] = ()  # (delay_s, power_db)
    doppler_hz: Annotated[float, Meta(ge=0, le=2000)] = 0.0
    measured_channel: str | None = None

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
    clip_headroom_db: Annotated[float, Meta(ge=0, le=60)] | None = None
    converter_bits: Annotated[int, Meta(ge=2, le=24)] | None = None

    def __post_init__(self) -> None:
        if self.converter_bits is not None and self.clip_headroom_db is None:
            raise BadInput("converter_bits needs a full scale: set clip_headroom_db too, say to 12")
        if self.doppler_hz and (self.fading != "rayleigh" or self.measured_channel):
            raise BadInput('doppler_hz needs fading = "rayleigh" and no measured_channel')
        given = [
            name
            for name in ("path_loss_db", "positions_m", "near_far_db", "measured_channel")
            if getattr(self, name)
        ]
        if len(given) > 1:
            raise BadInput(f"{' and '.join(given)} each set the links' strengths: keep one")
        if any(len(row) != len(self.path_loss_db) for row in self.path_loss_db):
            raise BadInput("path_loss_db must be square: a row a sender, a column a listener")
        if len({len(position) for position in self.positions_m}) > 1:
            raise BadInput("positions_m mixes two and three coordinates: use one kind")
        longest_s = max((path[0] for path in self.delay_profile), default=10 * self.delay_spread_s)
        if longest_s * self.sample_rate_hz > MAX_DELAY_SAMPLES:
            raise BadInput(
                f"echoes would last {longest_s:g} s, over the limit of {MAX_DELAY_SAMPLES} samples:"
                " delay_spread_s and delay_profile are in seconds, so write 50 ns as 50e-9"
            )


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
    """A preset with some settings changed, all checked.

    A measured channel brings its own sample rate, carrier and SNR, which `overrides` may change.
    """
    if preset not in PRESETS:
        raise BadInput(f"there is no preset {preset!r}: choose from {', '.join(PRESETS)}")
    overrides = dict(overrides or {})
    for name in overrides.keys() - ChannelSettings.__struct_fields__:
        raise BadInput(f"there is no channel setting {name!r}{_suggestion(name)}")
    values = msgspec.structs.asdict(PRESETS[preset])
    if isinstance(overrides.get("measured_channel"), str):
        measured = load_measured_channel(overrides["measured_channel"])
        values["sample_rate_hz"] = measured.sample_rate_hz
        values["carrier_hz"] = measured.carrier_hz
        values["snr_db"] = measured.snr_db
    try:
        return msgspec.convert(values | overrides, ChannelSettings)
    except msgspec.ValidationError as error:
        raise BadInput(f"bad channel setting: {str(error).replace('`$.', '`')}") from None


def _suggestion(name: str) -> str:
    from difflib import get_close_matches

    close = get_close_matches(name, ChannelSettings.__struct_fields__, n=1, cutoff=0.5)
    return f": did you mean {close[0]!r}?" if close else ": docs/channels.md lists them"
