"""The plainest channel estimator: on each subcarrier, what was received over what was sent."""

import numpy as np

from phy.arrays import Complex, Floats
from phy.ofdm.waveform import Waveform


def estimate(raw: Complex, variance: Floats, waveform: Waveform) -> tuple[Complex, float]:
    return raw, float(np.mean(variance, where=np.isfinite(variance)))
