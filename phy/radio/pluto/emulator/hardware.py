"""The flaws of an emulated unit that a channel preset does not describe."""

from typing import NamedTuple


class Hardware(NamedTuple):
    """The defaults are the hard end of what sources suggest. None was measured on a radio."""

    filters: bool = True  # the loaded FIR and the analogue filters shape the band's edges
    coupling_db: float = 30.0  # a unit's own signal, over the mean of its links
    leakage_dbc: float = -23.0  # its oscillator, under a unit-power signal at the reference gain
    synthesiser_walk_deg: float = 1.0  # rms after a second, of each of the two on its own
    cable_sps: float = 4.7e6  # what the cable carries, both ways and all antennas together
    usb: bool = False  # as over `usb:`, only one context at a time can be open
    antennas: int = 1  # 2 as in 2r2t mode


USUAL = Hardware()
