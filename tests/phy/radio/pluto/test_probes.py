import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phy.radio.devices.probes import find_marker, make_marker
from phy.radio.pluto.converters import to_dac
from phy.radio.pluto.tones import TONES, find_tones


def noise(count, seed):
    return np.random.default_rng(seed).normal(size=2 * count).view(complex) / np.sqrt(2)


@given(st.integers(0, 12_000), st.integers(0, 12_000))
def test_a_marker_is_found_under_a_neighbour_10_db_louder(ours, theirs):
    marker = make_marker("ours")
    captured = 0.1 * noise(16_384, ours) + 5
    captured[ours:][: len(marker)] += 1j * marker
    captured[theirs:][: len(marker)] += 3.2 * make_marker("theirs")
    assert find_marker(marker, captured)[0] == ours


def test_nothing_else_passes_for_a_marker():
    marker = make_marker("ours")
    others = np.concatenate([np.pad(100 * make_marker(str(n)), 3000) for n in range(20)])
    for captured in (others, noise(200_000, 1), np.zeros(10_000, complex)):
        assert find_marker(marker, captured) is None


@given(st.floats(-0.4, 0.4), st.floats(-0.5, 0.5))
def test_the_tones_offset_is_found_beside_a_louder_leakage(cycles, leakage_cycles):
    turns = 2j * np.pi * np.arange(16_384)
    others = noise(16_384, 0) + 5 + 3 * np.exp(leakage_cycles * turns)
    captured = np.resize(TONES, 16_384) * np.exp(cycles * turns) + others
    if min(abs(abs(cycles - leakage_cycles) % (1 / 16) - half) for half in (0, 1 / 16)) > 1e-3:
        assert find_tones(captured) == pytest.approx(cycles, abs=2e-5)
    assert find_tones(others) is None


def test_unit_power_is_12_db_below_full_scale_on_each_rail():
    iq, _ = to_dac(noise(100_000, 2).astype(np.complex64))
    assert abs(20 * np.log10(iq.std() / 32768) + 12) < 0.05
    assert not (iq % 16).any()


def test_loud_samples_are_clipped_and_counted_but_never_wrapped():
    iq, clipped = to_dac(np.array([9 - 9j, 9j, 0.9], np.complex64))
    assert iq.tolist() == [32752, -32752, 0, 32752, 10464, 0]
    assert clipped == 2
