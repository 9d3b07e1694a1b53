"""The `[soapy]` table, and the checks that need no device."""

from typing import Annotated

from msgspec import Meta, Struct

from phy.errors import BadInput

# The arguments that tell one device from another. With any other driver, any argument may.
NAMING_KEYS = {
    "uhd": ("serial", "addr", "addr0", "name", "resource"),
    "lime": ("serial", "addr"),
    "bladerf": ("serial", "device", "instance"),
    "remote": ("remote",),
}

type Gain = Annotated[float, Meta(ge=-200, le=200)]


class SoapySettings(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    devices: tuple[str, ...] = ()  # an argument string a node, in the nodes' order
    frequency_hz: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    sample_rate_hz: Annotated[float, Meta(ge=1e5, le=1e8)] = 2e6
    lead_time_s: Annotated[float, Meta(gt=0, le=0.25)] = 0.025
    tx_gain_db: Gain | None = None  # None: the middle of the device's range
    rx_gain_db: Gain | None = None
    antennas: Annotated[int, Meta(ge=1, le=2)] = 1  # which SoapySDR calls channels
    tx_port: str | None = None  # which SoapySDR calls an antenna
    rx_port: str | None = None
    clock_source: str | None = None
    reference_hz: Annotated[float, Meta(gt=0, le=1e10)] = 10e6  # of that source
    time_source: str | None = None
    timeout_s: Annotated[float, Meta(ge=0.2, le=600)] = 5.0

    @property
    def lead_samples(self) -> int:
        return round(self.lead_time_s * self.sample_rate_hz)


def canonical_device(device: str) -> str:
    """Spell an argument string in one way. Refuse any that would take whichever device is found."""
    pairs = (pair.partition("=") for pair in device.split(","))
    arguments = {key.strip(): value.strip() for key, _, value in pairs if value.strip()}
    driver = arguments.pop("driver", None)
    if not driver or not arguments.keys() & NAMING_KEYS.get(driver, arguments):
        raise BadInput(
            f"{device!r} in soapy.devices does not name one device. Give its driver and its serial "
            'number or address, as in "driver=uhd,serial=31A5C7B".'
        )
    return ",".join(
        f"{key}={value}" for key, value in [("driver", driver), *sorted(arguments.items())]
    )


def check_settings(settings: SoapySettings, nodes: int) -> None:
    """Raise BadInput unless the settings can serve this many nodes. Opens nothing."""
    if len(settings.devices) != nodes:
        raise BadInput(
            f"{nodes} nodes need {nodes} devices, but soapy.devices names {len(settings.devices)}. "
            "List one a node, or size the cluster with --k1 and --k2 or --speeds."
        )
    if settings.frequency_hz is None:
        raise BadInput(
            "Nothing is sent without a frequency. "
            "Set soapy.frequency_hz, in a band where you may transmit."
        )
