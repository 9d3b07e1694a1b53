import numpy as np
import pytest

from phy.sync.phase_filter import PhaseFilter


def prediction_error(phases, step_s, noise_rad, rng):
    tracker = PhaseFilter(0.0, 2000.0, noise_rad**2, 100.0**2)
    errors = []
    for index, phase in enumerate(phases, 1):
        errors.append(phase - tracker.phase_rad(index * step_s))
        tracker.update(index * step_s, phase + noise_rad * rng.normal(), noise_rad**2)
    return np.sqrt(np.mean(np.square(errors[200:])))


@pytest.mark.parametrize("walk_rad", [0.001, 0.012, 0.1])
def test_a_random_walk_of_unknown_size_is_predicted_as_well_as_theory_allows(walk_rad):
    rng, noise_rad = np.random.default_rng(0), 0.01
    phases = np.cumsum(2.05 + walk_rad * rng.normal(size=1500))
    # The steady state of the scalar Riccati equation.
    best = np.sqrt((walk_rad**2 + walk_rad * np.hypot(walk_rad, 2 * noise_rad)) / 2)
    assert prediction_error(phases, 1e-3, noise_rad, rng) < 1.2 * best


def test_a_walking_frequency_is_followed():
    rng = np.random.default_rng(1)
    phases = np.cumsum(2.05 + np.cumsum(0.02 * rng.normal(size=1000)))
    assert prediction_error(phases, 1e-3, 0.001, rng) < 0.025
