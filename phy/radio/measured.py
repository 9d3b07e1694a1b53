"""The channel that a run measured, as report.json keeps it under measurements.channel."""

import math
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from phy.errors import BadInput

FORMAT = 1
MAX_ANTENNAS = 4

type Node = Annotated[int, Meta(ge=1)]
type Antenna = Annotated[int, Meta(ge=1, le=MAX_ANTENNAS)]
type Amplitudes = list[Annotated[float, Meta(ge=-1e15, le=1e15)]]


class MeasuredLink(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A frequency response, scaled so that its squared magnitude is the SNR at full power."""

    sender: Node
    listener: Node
    sender_antenna: Antenna = 1
    listener_antenna: Antenna = 1
    real: Amplitudes  # [carrier]
    imag: Amplitudes  # [carrier]

    @property
    def snr(self) -> float:
        return sum(value * value for value in self.real + self.imag) / len(self.real)


class MeasuredChannel(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    sample_rate_hz: Annotated[float, Meta(gt=0)]
    carrier_hz: Annotated[float, Meta(gt=0)]
    fft_size: Annotated[int, Meta(ge=8, le=4096)]
    carriers: Annotated[list[int], Meta(min_length=1, max_length=4096)]  # signed; 0 is the centre
    links: list[MeasuredLink]
    clock_ppm: list[Annotated[float, Meta(ge=-500, le=500)]]  # [node]; positive: ahead of the lead

    def __post_init__(self) -> None:
        for link in self.links:
            name = f"link {link.sender} to {link.listener}"
            if not len(link.real) == len(link.imag) == len(self.carriers):
                raise ValueError(f"{name} needs a value for each of {len(self.carriers)} carriers")
            if max(link.sender, link.listener) > len(self.clock_ppm):
                raise ValueError(f"{name} names a node that clock_ppm lacks")

    @property
    def node_count(self) -> int:
        return len(self.clock_ppm)

    @property
    def antennas(self) -> tuple[int, ...]:
        """[node]"""
        ends = [(link.sender, link.sender_antenna) for link in self.links]
        highest = dict(sorted(ends + [(one.listener, one.listener_antenna) for one in self.links]))
        return tuple(highest.get(node, 1) for node in range(1, self.node_count + 1))

    @property
    def snr_db(self) -> float:
        """The mean over the links."""
        return 10 * math.log10(sum(link.snr for link in self.links) / len(self.links))


class _Measurements(Struct):
    channel: dict | None = None


class _Report(Struct):
    measurements: _Measurements | None = None


def load_measured_channel(source: str | Path | dict | MeasuredChannel) -> MeasuredChannel:
    """Read the channel from a run's report.json or its folder, or from a table of its fields."""
    if isinstance(source, MeasuredChannel):
        return source
    cure = "set measured_channel to an .npz or .mat file, or to the folder of a run over a radio"
    name: str | Path = "the table measured_channel"
    try:
        stored = source if isinstance(source, dict) else None
        if not isinstance(source, dict):
            name = Path(source).expanduser()
            name = name / "report.json" if name.is_dir() else name
            report = msgspec.json.decode(name.read_text("utf-8-sig"), type=_Report)
            stored = report.measurements.channel if report.measurements else None
        if stored is None:
            raise ValueError("it holds no measured channel")
        if msgspec.convert(stored.get("format", FORMAT), int, strict=False) != FORMAT:
            cure = "upgrade hcmr"
            raise ValueError(f"its channel has format {stored['format']}, not {FORMAT}")
        channel = msgspec.convert(stored, MeasuredChannel, strict=False)
        if not any(link.snr for link in channel.links):
            raise ValueError("it holds no link that was heard")
    except OSError as error:
        raise BadInput(f"cannot read {name} ({error.strerror}): {cure}") from None
    except UnicodeError:
        raise BadInput(f"{name} is not a report in UTF-8: {cure}") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise BadInput(f"cannot use {name} ({error}): {cure}") from None
    return channel
