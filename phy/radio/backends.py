"""Opens a simulated medium by the name that `--radio` gives it."""

from phy.errors import BadInput
from phy.radio.medium import Medium
from phy.radio.scenario import Scenario
from phy.radio.sim.medium import SimMedium


def open_medium(
    radio_name: str, scenario: Scenario, *, gnuradio_python: str | None = None
) -> Medium:
    """The caller closes the medium."""
    if radio_name == "sim":
        return SimMedium(scenario)
    if radio_name == "gnuradio":
        from phy.radio.gnuradio.medium import GnuRadioMedium

        return GnuRadioMedium(scenario, python=gnuradio_python)
    raise BadInput(f"{radio_name!r} is not a simulated radio: choose sim or gnuradio")
