import numpy as np
import pytest

from phy.ofdm.symbols import Alignment, synthesize
from phy.ofdm.training import repeated_training
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Capture, RadioInfo
from phy.sync.clock import FollowerClock
from phy.sync.phase_filter import PhaseFilter

WAVEFORM, INFO, STEP = Waveform(), RadioInfo(1e6, 1e12, 0), 20_000


def test_a_follower_recovers_from_a_whole_turn_between_beacons():
    rng = np.random.default_rng(0)
    reference = np.ones(len(WAVEFORM.carriers), np.complex64)
    clock = FollowerClock(WAVEFORM, INFO, 0, PhaseFilter(0, 0, 1e-4, 1), reference, 1e-4)
    offset_hz = phase_rad = 0.0
    for beacon in range(1, 50):
        offset_hz += rng.normal(0, 3) + 50 * (beacon == 25)  # 50 Hz is a turn a beacon
        rad_per_sample = 2 * np.pi * offset_hz / INFO.sample_rate_hz
        phase_rad += rad_per_sample * STEP
        at = Alignment(0, 1, phase_rad, rad_per_sample)
        _, samples = synthesize(WAVEFORM, repeated_training(WAVEFORM, 2), at)
        samples += rng.normal(0, 0.007, 2 * len(samples)).view(complex)
        clock.hear_beacon(Capture(beacon * STEP, samples), beacon * STEP)
    assert clock.offset_hz == pytest.approx(offset_hz, abs=10)
