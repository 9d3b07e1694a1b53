"""Predict an oscillator's phase from noisy readings, without knowing how stable it is."""

import numpy as np

# One Kalman filter runs for each combination; the readings' likelihood weighs them.
PHASE_WALKS_RAD2_PER_S = (1e-4, 1e-3, 1e-2, 1e-1, 1.0, 1e1, 1e2)
FREQUENCY_WALKS_RAD2_PER_S3 = (0.0, 1e1, 1e3, 1e5, 1e7)
JITTERS_RAD2 = (0.0, 3e-5, 3e-4, 3e-3)
LIKELIHOOD_MEMORY = 0.99


class PhaseFilter:
    """Unwrapped phase and its rate, both walking at random. Phase is 0 at the first time."""

    def __init__(
        self, time_s: float, rad_per_s: float, phase_variance: float, rate_variance: float
    ) -> None:
        grids = np.meshgrid(PHASE_WALKS_RAD2_PER_S, FREQUENCY_WALKS_RAD2_PER_S3, JITTERS_RAD2)
        self._phase_walk, self._rate_walk, self._jitter = (grid.ravel() for grid in grids)
        ones = np.ones(self._jitter.size)  # [filter]
        self._weights = ones / len(ones)
        self._phases, self._rates = 0 * ones, rad_per_s * ones
        self._covariance = (phase_variance * ones, 0 * ones, rate_variance * ones)
        self._log_likelihood = 0 * ones
        self._time_s = time_s
        self._phase_rad = 0.0
        self.rad_per_s = rad_per_s

    def phase_rad(self, time_s: float) -> float:
        return self._phase_rad + self.rad_per_s * (time_s - self._time_s)

    def wander(self, span_s: float) -> float:
        """Give the variance that the walks add to the phase over a span, as is likeliest."""
        added = span_s * (self._phase_walk + span_s**2 * self._rate_walk / 3)
        return float(np.exp(self._weights @ np.log(added)))

    def hasten(self, rad_per_s: float) -> None:
        self._rates = self._rates + rad_per_s
        self.rad_per_s += rad_per_s

    def update(self, time_s: float, phase_rad: float, variance: float) -> None:
        """Take an unwrapped reading, later than the last."""
        step_s = time_s - self._time_s
        of_phase, cross, of_rate = self._covariance
        of_phase = of_phase + step_s * (
            2 * cross + self._phase_walk + step_s * (of_rate + step_s * self._rate_walk / 3)
        )
        cross = cross + step_s * (of_rate + step_s * self._rate_walk / 2)
        of_rate = of_rate + step_s * self._rate_walk

        predicted = self._phases + self._rates * step_s
        surprise = phase_rad - predicted
        noise = variance + self._jitter
        spread = of_phase + noise
        self._phases = predicted + of_phase / spread * surprise
        self._rates = self._rates + cross / spread * surprise
        kept = noise / spread
        self._covariance = (of_phase * kept, cross * kept, of_rate - cross**2 / spread)

        self._log_likelihood *= LIKELIHOOD_MEMORY
        self._log_likelihood -= (surprise**2 / spread + np.log(spread)) / 2
        weights = np.exp(self._log_likelihood - self._log_likelihood.max())
        self._weights = weights = weights / weights.sum()
        self._time_s = time_s
        self._phase_rad = float(weights @ self._phases)
        self.rad_per_s = float(weights @ self._rates)
