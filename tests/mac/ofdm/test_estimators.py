"""Each of the room's statistics, against what the simulator was told."""

import math

import numpy as np
import pytest

from mac.ofdm.protocol.messages import SPAN_SAMPLES


def estimates(bench, size=100_000, **room):
    airs = [bench(7, seed=seed, **room) for seed in range(3)]
    for air in airs:
        air.link.observe()
        air.send([air.two_transmitters(size)])
    return [air.link._estimates for air in airs]


@pytest.mark.parametrize("spread_s", [50e-9, 150e-9])
def test_the_delay_spread(bench, spread_s):
    found = np.mean([one.delay_spread for one in estimates(bench, 100, delay_spread_s=spread_s)])
    assert found / 20e6 == pytest.approx(spread_s, rel=0.2)


@pytest.mark.parametrize("doppler_hz", [3, 30])
def test_the_doppler_is_the_rms_of_clarkes_spectrum_or_somewhat_more(bench, doppler_hz):
    found = np.mean([one.doppler for one in estimates(bench, doppler_hz=doppler_hz)])
    assert 0.8 < found * 20e6 / math.tau / (doppler_hz / math.sqrt(2)) < 1.6


@pytest.mark.parametrize("walk_deg", [3, 10])
def test_the_phase_noise_is_that_of_two_oscillators(bench, walk_deg):
    found = np.median(
        [one.phase_walk for one in estimates(bench, 600_000, phase_walk_deg=walk_deg)]
    )
    assert math.degrees(math.sqrt(found * SPAN_SAMPLES / 2)) == pytest.approx(walk_deg, rel=0.4)


@pytest.mark.parametrize("evm_db", [-30, -20])
def test_the_distortion(bench, evm_db):
    found = np.mean([one.distortion for one in estimates(bench, transmit_evm_db=evm_db)])
    assert 10 * math.log10(found) == pytest.approx(evm_db, abs=1)
