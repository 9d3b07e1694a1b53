"""What the link has learnt of the room, from soundings and beacons."""

from typing import NamedTuple

from phy.ofdm.waveform import Waveform


class LinkFacts(NamedTuple):
    origins_s: list[float]  # the airtime at which each synchronisation began
    link_snr_db: list[list[float | None]]  # [listener][sender]
    waveform: Waveform  # that carried most of the bytes
    sample_rate_hz: float = 20e6
    sounding_share: float = 0.0  # of the airtime, spent on soundings after the first
    coherent: bool = True
    doppler_hz: float = 0.0  # rms
    delay_spread_s: float = 0.0  # rms
    echo_db: float = -100.0  # of the received power, what the echoes should spoil in `waveform`
    distortion_db: float = -100.0  # of the received power, what soundings could not explain
    phase_error_deg: float = 0.0  # rms, of one sender
