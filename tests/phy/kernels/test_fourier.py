import numpy as np
import pytest

from phy.kernels import fourier, simd
from phy.kernels.jit import kernel


@kernel
def transform(work, size, table):
    fourier.fft(work, size, table, 2 * size)


@pytest.mark.parametrize("size", [64, 128, 256, 512, 1024])
def test_fft_agrees_with_numpys(size):
    work = np.random.default_rng(size).standard_normal(6 * size, np.float32).view(np.complex64)
    expected = np.fft.fft(work[:size].astype(complex))
    transform(work, size, fourier.twiddles(size))
    assert abs(work[2 * size :] - expected).max() < 2e-6 * size**0.5


def test_phasors_and_ramps_agree_with_numpys():
    @kernel
    def run(turns, result):
        for at in range(0, len(turns), simd.LANES):
            simd.store(result, at, fourier.phasor(simd.load(turns, at)))
        first, step = fourier.ramp(1000.3, -0.11)
        simd.store(result, len(turns), first)
        simd.store(result, len(turns) + simd.LANES, first * step)

    turns = np.linspace(-3, 3, 4000, dtype=np.float32)
    expected = np.exp(2j * np.pi * np.r_[turns, 0.3 - 0.11 * np.arange(2 * simd.LANES)])
    run(turns, result := np.empty(len(expected), np.complex64))
    assert abs(result - expected).max() < 1.5e-6
