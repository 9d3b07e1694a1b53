"""What the settings of any bench of real radios must meet."""

from hcmr_app.settings import Settings
from phy.errors import BadInput


def check_bench(addresses: list[str], settings: Settings) -> None:
    """Units on different hosts may share an address. There, serial numbers tell them apart."""
    if "antennas" in settings.channel:
        raise BadInput(f"channel.antennas is for simulated radios. Set {settings.radio}.antennas.")
    if settings.preset != "indoor" or settings.snr is not None or settings.channel:
        raise BadInput(
            "--preset, --snr and [channel] describe simulated channels. Leave them out with "
            f"--radio {settings.radio}; `hcmr emulate` takes a preset of its own."
        )
    for address in () if settings.dask else addresses:
        if addresses.count(address) > 1:
            raise BadInput(f"{address} is given twice. Each node needs a unit of its own.")
