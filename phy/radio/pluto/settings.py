"""The `[pluto]` table, and the checks that need no unit."""

import ipaddress
import math
import re
from typing import Annotated

from msgspec import Meta, Struct

from phy.errors import BadInput

IIOD_PORT = 30431
MIN_SAMPLE_RATE_HZ = 521e3
FREQUENCY_RANGE_HZ = (70e6, 6e9)  # of a unit set up as an AD9364; a stock one tunes less far
MUTED_GAIN_DB = -89.75
FILTER_MARGIN_SAMPLES = 512  # covers the delay of the unit's filters, both ways
MIN_TX_BLOCKS = 3


class PlutoSettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    uris: tuple[str, ...] = ()  # one a node, in the nodes' order
    frequency_hz: float | None = None
    sample_rate_hz: float = 1e6
    antennas: Annotated[int, Meta(ge=1, le=2)] = 1  # 2 on units in 2r2t mode
    lead_time_s: Annotated[float, Meta(gt=0, le=0.25)] = 0.025
    tx_gain_db: Annotated[float, Meta(ge=MUTED_GAIN_DB, le=0)] = -30.0
    rx_gain_db: Annotated[float, Meta(ge=-10, le=73)] | None = None  # None: from measured levels
    trim: bool = True  # bring the units' carriers together, through `xo_correction`
    tracking: bool = True  # the chip's own correction of DC and IQ imbalance
    block_s: Annotated[float, Meta(ge=0.002, le=0.05)] = 0.004096
    rx_blocks: Annotated[int, Meta(ge=4, le=64)] = 32
    timeout_s: Annotated[float, Meta(ge=0.2, le=600)] = 5.0
    link_limit_sps: Annotated[float, Meta(gt=0)] = 5e6  # both directions and all antennas

    @property
    def highest_rate_hz(self) -> float:
        return self.link_limit_sps / 2 / self.antennas

    @property
    def block_samples(self) -> int:
        """The unit's buffers hold multiples of 8 bytes, which is 2 samples."""
        return 2 * round(self.block_s * self.sample_rate_hz / 2)

    @property
    def lead_samples(self) -> int:
        return round(self.lead_time_s * self.sample_rate_hz)

    @property
    def tx_blocks(self) -> int:
        """The deepest queue that fits in the lead time, as a wait may run one block over."""
        return (self.lead_samples - FILTER_MARGIN_SAMPLES) // self.block_samples - 1


def canonical_uri(uri: str) -> str:
    """Spell a unit's URI in one way. Refuse any that could make libiio search for units."""
    text = uri.strip()
    if usb := re.fullmatch(r"usb:(\d{1,3})\.(\d{1,3})\.(\d{1,3})", text, re.ASCII):
        return "usb:" + ".".join(str(int(part)) for part in usb.groups())
    if network := re.fullmatch(r"ip:([\d.]+)(?::(\d{1,5}))?", text, re.ASCII):
        port = int(network[2] or IIOD_PORT)
        if _is_one_host(network[1]) and 0 < port < 65536:
            return f"ip:{network[1]}" + ("" if port == IIOD_PORT else f":{port}")
    raise BadInput(
        f"The URI {uri!r} does not name one unit. Write ip:192.168.2.1, ip:ADDRESS:PORT or "
        "usb:BUS.DEVICE.INTERFACE; host names and bare prefixes would start a search."
    )


def _is_one_host(text: str) -> bool:
    try:
        address = ipaddress.IPv4Address(text)
    except ValueError:
        return False
    return not (address.is_unspecified or address.is_multicast or address.is_reserved)


def check_settings(settings: PlutoSettings, nodes: int) -> None:
    """Raise BadInput unless the settings can serve this many nodes. Opens nothing."""
    uris = [canonical_uri(uri) for uri in settings.uris]
    if len(uris) != nodes:
        raise BadInput(
            f"{nodes} nodes need {nodes} units, but the URIs name {len(uris)}. "
            "Give --uri once a node, or size the cluster with --k1 and --k2 or --speeds."
        )
    _check_frequency(settings.frequency_hz)
    _check_rate(settings)


def _check_frequency(frequency_hz: float | None) -> None:
    if frequency_hz is None:
        raise BadInput(
            "Nothing is sent without a frequency. "
            "Give --frequency in hertz, in a band where you may transmit."
        )
    low, high = FREQUENCY_RANGE_HZ
    if not low <= frequency_hz <= high:
        raise BadInput(
            f"No Pluto tunes to {frequency_hz:g} Hz. Give --frequency in hertz, such as 915e6; "
            "stock units cover 325e6 to 3800e6."
        )


def _check_rate(settings: PlutoSettings) -> None:
    rate_hz, highest_hz = settings.sample_rate_hz, settings.highest_rate_hz
    if not MIN_SAMPLE_RATE_HZ <= rate_hz <= highest_hz:
        each = " on two antennas" if settings.antennas > 1 else ""
        raise BadInput(
            f"A Pluto cannot sustain {rate_hz / 1e6:g} MS/s in both directions{each}. Set "
            f"pluto.sample_rate_hz between {MIN_SAMPLE_RATE_HZ:.0f} and {highest_hz:.0f}."
        )
    if settings.tx_blocks < MIN_TX_BLOCKS:
        samples = (MIN_TX_BLOCKS + 1) * settings.block_samples + FILTER_MARGIN_SAMPLES
        raise BadInput(
            f"A lead time of {settings.lead_time_s:g} s holds too few transmit blocks. Raise "
            f"pluto.lead_time_s to {math.ceil(1e3 * samples / rate_hz) / 1e3:g}, "
            "or lower pluto.block_s."
        )
