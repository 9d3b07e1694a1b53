"""Between complex samples and the integers of a unit's 12-bit converters."""

import numpy as np
from numpy.typing import NDArray

from phy.arrays import Complex
from phy.radio.devices.levels import TX_SCALE, count_beyond

type RawIq = NDArray[np.int16]  # [sample, antenna, I or Q], flattened

FULL_SCALE = 2047  # of both 12-bit converters
DAC_STEP = 16  # the DAC takes the top 12 of 16 bits
RX_SCALE = np.float32(1 / (FULL_SCALE + 1))


def to_dac(samples: Complex) -> tuple[RawIq, int]:
    """Scale, round and clip, since pyadi-iio would truncate and wrap. Count clipped samples."""
    levels = samples.T.ravel().view(np.float32) * (TX_SCALE * (FULL_SCALE + 1))
    if clipped := count_beyond(levels, FULL_SCALE + 0.5):
        levels.clip(-FULL_SCALE, FULL_SCALE, out=levels)
    iq = np.rint(levels, out=levels).astype("<i2")
    iq *= DAC_STEP
    return iq, clipped


def from_adc(iq: RawIq, offsets: Complex) -> Complex:
    """Scale to a full scale of 1, and take out each antenna's steady offset."""
    levels = iq.astype(np.float32)
    levels *= RX_SCALE
    samples = np.ascontiguousarray(levels.view(np.complex64).reshape(-1, len(offsets)).T)
    samples -= offsets.astype(np.complex64)[:, None]
    return samples if len(offsets) > 1 else samples[0]
