import numpy as np
import pytest

from phy.ofdm.symbols import Alignment, synthesize
from phy.ofdm.training import repeated_training
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Capture, RadioInfo
from phy.sync.clock import FollowerClock
from phy.sync.phase_filter import PhaseFilter

WAVEFORM, INFO, STEP = Waveform(), RadioInfo(1e6, 1e12, 0), 20_000


def frequency_errors_hz(seed, snr_db, beacons, jump_at=None):
    """Follow a wandering lead, whose frequency may jump by a turn a beacon."""
    rng, noise_power = np.random.default_rng(seed), 10 ** (-snr_db / 10)
    reference = np.ones(len(WAVEFORM.carriers), np.complex64)
    clock = FollowerClock(WAVEFORM, INFO, 0, PhaseFilter(0, 0, 1e-4, 1), reference, noise_power)
    offset_hz = phase_rad = 0.0
    for beacon in range(1, beacons):
        offset_hz += rng.normal(0, 3) + 50 * (beacon == jump_at)
        rad_per_sample = 2 * np.pi * offset_hz / INFO.sample_rate_hz
        phase_rad += rad_per_sample * STEP
        at = Alignment(0, 1, phase_rad, rad_per_sample)
        _, samples = synthesize(WAVEFORM, repeated_training(WAVEFORM, 2), at)
        samples += rng.normal(0, (noise_power / 2) ** 0.5, 2 * len(samples)).view(complex)
        clock.hear_beacon(Capture(beacon * STEP, samples), beacon * STEP)
        yield abs(clock.offset_hz - offset_hz)


@pytest.mark.parametrize(("snr_db", "beacons", "most_hz"), [(40, 50, 10), (15, 100, 20)])
def test_a_follower_recovers_from_a_whole_turn_between_beacons(snr_db, beacons, most_hz):
    assert list(frequency_errors_hz(0, snr_db, beacons, jump_at=25))[-1] < most_hz


@pytest.mark.parametrize("seed", range(3))
def test_a_weak_followers_noise_is_not_taken_for_a_lost_turn(seed):
    assert max(frequency_errors_hz(seed, 6, 300)) < 25
