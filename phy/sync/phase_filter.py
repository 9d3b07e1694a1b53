"""Predict an oscillator's phase from noisy readings, without knowing how stable it is."""

import math
from itertools import product

import numpy as np

from phy.arrays import Floats
from phy.kernels.jit import kernel

# One Kalman filter runs for each combination; the readings' likelihood weighs them.
PHASE_WALKS_RAD2_PER_S = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2)
FREQUENCY_WALKS_RAD2_PER_S3 = (0.0, 1e1, 1e3, 1e5, 1e7)
JITTERS_RAD2 = (0.0, 3e-5, 1.5e-4, 7e-4, 3e-3)
LIKELIHOOD_MEMORY = 0.99

_MODELS = np.array(list(product(PHASE_WALKS_RAD2_PER_S, FREQUENCY_WALKS_RAD2_PER_S3, JITTERS_RAD2)))
# A filter's state: phase, rate, their covariance's three terms, its log-likelihood and its weight.
_PHASE, _RATE, _OF_PHASE, _CROSS, _OF_RATE, _LIKELIHOOD, _WEIGHT = range(7)


class PhaseFilter:
    """Unwrapped phase and its rate, both walking at random. Phase is 0 at the first time."""

    def __init__(
        self, time_s: float, rad_per_s: float, phase_variance: float, rate_variance: float
    ) -> None:
        state = 0, rad_per_s, phase_variance, 0, rate_variance, 0, 1 / len(_MODELS)
        self._states = np.tile(state, (len(_MODELS), 1))  # [filter, state]
        self._time_s = time_s
        self._phase_rad = 0.0
        self.rad_per_s = rad_per_s

    def phase_rad(self, time_s: float) -> float:
        return self._phase_rad + self.rad_per_s * (time_s - self._time_s)

    def walk_variance(self, span_s: float) -> float:
        """Give what the walks add to the phase over a span τ: q·τ + r·τ³/3, in rad²."""
        return self._likeliest(_MODELS @ (span_s, span_s**3 / 3, 0))

    def error_variance(self, ahead_s: float) -> float:
        """Give the error of a prediction so far past the last reading, with the jitter, in rad²."""
        known = self._states[:, _OF_PHASE : _OF_RATE + 1] @ (1, 2 * ahead_s, ahead_s**2)
        return self._likeliest(known + _MODELS @ (ahead_s, ahead_s**3 / 3, 1))

    def _likeliest(self, variances: Floats) -> float:
        return math.exp(self._states[:, _WEIGHT] @ np.log(variances))

    def hasten(self, rad_per_s: float) -> None:
        self._states[:, _RATE] += rad_per_s
        self.rad_per_s += rad_per_s

    def update(self, time_s: float, phase_rad: float, variance: float) -> None:
        """Take an unwrapped reading, later than the last."""
        step_s, self._time_s = time_s - self._time_s, time_s
        self._phase_rad, self.rad_per_s = _update(self._states, step_s, phase_rad, variance)


@kernel
def _update(
    states: Floats, step_s: float, phase_rad: float, variance: float
) -> tuple[float, float]:
    """Advance and correct every filter, and give their weighted phase and rate."""
    best = -math.inf
    for at, state in enumerate(states):
        phase_walk, rate_walk, jitter = _MODELS[at, 0], _MODELS[at, 1], _MODELS[at, 2]
        cross, of_rate = state[_CROSS], state[_OF_RATE]
        of_phase = state[_OF_PHASE] + step_s * (
            2 * cross + phase_walk + step_s * (of_rate + step_s * rate_walk / 3)
        )
        cross += step_s * (of_rate + step_s * rate_walk / 2)
        of_rate += step_s * rate_walk

        predicted, noise = state[_PHASE] + state[_RATE] * step_s, variance + jitter
        surprise, spread = phase_rad - predicted, of_phase + noise
        state[_PHASE] = predicted + of_phase / spread * surprise
        state[_RATE] += cross / spread * surprise
        state[_OF_PHASE], state[_CROSS] = of_phase * noise / spread, cross * noise / spread
        state[_OF_RATE] = of_rate - cross**2 / spread
        state[_LIKELIHOOD] *= LIKELIHOOD_MEMORY
        state[_LIKELIHOOD] -= (surprise**2 / spread + math.log(spread)) / 2
        best = max(best, state[_LIKELIHOOD])

    total = phase = rate = 0.0
    for state in states:
        state[_WEIGHT] = math.exp(state[_LIKELIHOOD] - best)
        total += state[_WEIGHT]
    for state in states:
        state[_WEIGHT] /= total
        phase, rate = phase + state[_WEIGHT] * state[_PHASE], rate + state[_WEIGHT] * state[_RATE]
    return phase, rate
