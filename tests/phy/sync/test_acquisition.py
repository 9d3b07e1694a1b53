import numpy as np
import pytest

from benchmarks.offset_channel import white_noise
from phy import Waveform, modulate
from phy.errors import BadInput
from phy.ofdm.preamble import preamble
from phy.sync.acquisition import find_bursts

WAVEFORM = Waveform()
START = 333


def received(random, snr_db, cycles, taps=6):
    channel = white_noise(random, taps, 0) * np.exp(-np.arange(taps) / 2)
    sent = np.pad(modulate(random.bytes(10)), START)
    samples = np.convolve(sent, channel / np.linalg.norm(channel))
    samples = samples * np.exp(2j * np.pi * cycles * np.arange(len(samples)))
    return samples + white_noise(random, len(samples), snr_db)


def is_right(bursts, cycles):
    return len(bursts) == 1 and (
        abs(bursts[0].start - START) <= 5
        and abs(bursts[0].rad_per_sample / 2 / np.pi - cycles) < 2e-3
    )


def test_the_preamble_has_the_standards_samples():
    """IEEE 802.11a's worked example lists these, for an inverse FFT that divides by 64."""
    samples = preamble(WAVEFORM)
    assert len(samples) == 320 and np.mean(abs(samples) ** 2) == pytest.approx(1, abs=1e-3)
    listed = {
        1: -0.132 + 0.002j,
        2: -0.013 - 0.079j,
        3: 0.143 - 0.013j,
        192: 0.156,
        193: -0.005 - 0.12j,
    }
    assert samples[list(listed)] * 52**0.5 / 64 == pytest.approx(list(listed.values()), abs=1e-3)


@pytest.mark.parametrize(("snr_db", "least"), [(-3, 0.9), (0, 0.99), (30, 1)])
def test_bursts_are_found_in_multipath_at_any_offset_and_scale_beside_dc(snr_db, least):
    random, found = np.random.default_rng(0), []
    for cycles in np.linspace(-0.1, 0.1, 200):
        samples = (received(random, snr_db, cycles) + 5j) * 10 ** random.uniform(-10, 10)
        found.append(is_right(find_bursts(WAVEFORM, samples), cycles))
    assert np.mean(found) >= least


def test_a_weak_carrier_does_not_hide_a_burst():
    random = np.random.default_rng(0)
    for tone in np.linspace(-3, 3, 50):
        samples = received(random, 15, 0.02)
        samples += 0.3 * np.exp(1j * tone * np.arange(len(samples)))
        assert is_right(find_bursts(WAVEFORM, samples), 0.02)


def test_larger_offsets_are_found_when_asked_for():
    samples = received(np.random.default_rng(0), 10, -0.37)
    assert is_right(find_bursts(WAVEFORM, samples, 0.5), -0.37)
    with pytest.raises(BadInput, match="cycles a sample"):
        find_bursts(WAVEFORM, samples, 100e3)


@pytest.mark.parametrize("lost", [16, 50, 100, 160])
@pytest.mark.parametrize("before", [0, 3])
def test_a_burst_survives_losing_its_short_part(lost, before):
    random = np.random.default_rng(lost)
    samples = received(random, 25, 0.03)
    samples[: START + lost] = before * white_noise(random, START + lost, 0)
    assert is_right(find_bursts(WAVEFORM, samples), 0.03)


@pytest.mark.parametrize("snr_db", [0, 15, 40])
def test_the_snr_is_unbiased(snr_db):
    random = np.random.default_rng(0)
    captures = (received(random, snr_db, 0.011, taps=1) for _ in range(50))
    measured = [find_bursts(WAVEFORM, samples)[0].snr_db for samples in captures]
    assert np.mean(measured) == pytest.approx(snr_db, abs=0.5)


def test_preambles_at_the_very_edges_are_found():
    assert [burst.start for burst in find_bursts(WAVEFORM, np.tile(preamble(WAVEFORM), 3))] == [
        0,
        320,
        640,
    ]


def test_nothing_else_is_a_burst():
    noise = white_noise(np.random.default_rng(0), 1_000_000, 0)
    tone = np.exp(0.7j * np.arange(len(noise)))
    data = modulate(bytes(100_000))[320:]
    narrow = np.convolve(noise, np.ones(4))
    for samples in (noise, noise + tone / 2, tone, narrow, data, 0 * tone, 1 + 0 * tone, []):
        assert find_bursts(WAVEFORM, samples) == []
