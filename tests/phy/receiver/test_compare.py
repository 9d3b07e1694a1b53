import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phy.ofdm.waveform import Waveform
from phy.receiver.compare import align


@given(st.integers(0, 1000), st.floats(-0.1, 0.1), st.floats(-3, 3))
def test_a_known_delay_and_phase_are_found_and_removed(seed, delay_samples, phase_rad):
    waveform = Waveform()
    reference = np.random.default_rng(seed).normal(size=112).view(complex).astype(np.complex64)
    ramp = np.exp(1j * phase_rad - 2j * np.pi * waveform.carriers * delay_samples / 64)
    aligned = (reference * ramp).astype(np.complex64)
    found = -align(reference, aligned) * 64 / (2 * np.pi)
    assert found == pytest.approx(delay_samples, abs=0.002)
    assert np.allclose(aligned, reference, atol=0.02)
