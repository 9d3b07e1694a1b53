import numpy as np
import pytest

from benchmarks.offset_channel import white_noise
from phy.ofdm import Alignment, Waveform, analyze, synthesize
from phy.receiver.evm import split_error


def spoil(name, samples, random):
    times = np.arange(len(samples))
    if name == "phase_noise":
        knots = times[::100]
        return samples * np.exp(1j * np.interp(times, knots, random.normal(0, 0.03, len(knots))))
    if name == "image":
        return samples + 0.03 * samples.conj() * np.exp(0.02j * times)
    if name == "echoes":
        return samples + 0.2 * np.roll(samples, 19)
    return samples * (1 + white_noise(random, len(samples), 30))


@pytest.mark.parametrize("size", [64, 512])
@pytest.mark.parametrize("name", ["echoes", "phase_noise", "image", "distortion"])
def test_each_impairment_is_found_and_no_other(name, size):
    waveform, random = Waveform(size, 16), np.random.default_rng(0)
    grid = np.exp(2j * np.pi * random.random((20_000 // size, len(waveform.carriers))))
    samples = spoil(name, synthesize(waveform, grid, Alignment(0))[1], random)
    received = analyze(waveform, samples, Alignment(0), len(grid))
    errors = received - grid * (received / grid).mean(axis=0)
    errors[:, waveform.pilot_columns] = 0
    power = np.mean(abs(errors[:, waveform.data_columns]) ** 2)
    for part, found in split_error(waveform, received, errors)._asdict().items():
        assert found / power == pytest.approx(float(part == name), abs=0.25), part
