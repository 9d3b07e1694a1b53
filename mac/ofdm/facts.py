"""What the link has learnt of the room, from soundings and beacons."""

from typing import NamedTuple

from phy.ofdm.waveform import Waveform


class LinkFacts(NamedTuple):
    origins_s: list[float]  # the airtime at which each synchronisation began
    link_snr_db: list[list[float | None]]  # [listener][sender]
    waveform: Waveform  # that carried most of the bytes
    sample_rate_hz: float
    doppler_hz: float  # rms
    delay_spread_s: float  # rms
    sounding_share: float  # of the airtime, in probes and feedback after the first sounding
    coherent: bool
