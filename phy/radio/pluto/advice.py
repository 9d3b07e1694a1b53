"""What to tell the user about a unit, from its status."""

from collections.abc import Mapping
from typing import Any

MOST_CLIPPED = 1e-3  # of samples; Gaussian ones are then distorted by about -42 dB
LEFT_MUTED = (
    "Units are left muted. Before another program sends, plug the unit in again, or set its "
    "transmit gain and run: iio_attr -u URI -o -c ad9361-phy altvoltage1 powerdown 0"
)


def clipping(status: Mapping[str, Any]) -> str | None:
    """Give the cause and the cure, if other units' signals overdrive this one's receiver."""
    in_use = status["rx_clipped_samples"] / max(status["rx_samples"], 1)
    share = max(in_use, status.get("probe_clipped_share", 0))
    if share <= MOST_CLIPPED:
        return None
    cure = (
        "Lower pluto.rx_gain_db, or leave it out so that it is measured."
        if status["rx_gain_fixed"]
        else "Lower pluto.tx_gain_db, add attenuators, or move the units apart."
    )
    return f"The receiver at {status['uri']} clips {share:.1%} of its samples. {cure}"
