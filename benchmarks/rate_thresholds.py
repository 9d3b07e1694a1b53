"""Find the mean information at which each MCS loses 1 % of its blocks in `indoor` fading.

The results are the source of NEEDED_INFORMATION in phy/coding/quality.py.
"""

import numpy as np

from phy import coding
from phy.coding.mcs import MCS_TABLE
from phy.coding.quality import SNR_GRID_DB, bit_information
from phy.ofdm.waveform import Waveform

CHANNELS = 120
BLOCKS = 8
TARGET_LOSS = 0.01


def fading_db(rng: np.random.Generator) -> np.ndarray:
    """Draw [data carrier] gains for Rayleigh taps with one sample of rms delay spread."""
    waveform = Waveform()
    delays = np.arange(10)
    taps = np.exp(-delays / 2) * (rng.normal(size=10) + 1j * rng.normal(size=10))
    carriers = waveform.carriers[waveform.data_columns]
    return 20 * np.log10(np.abs(np.exp(-2j * np.pi * np.outer(carriers, delays) / 64) @ taps))


def block_loss(mcs, information: float) -> float:
    rng = np.random.default_rng(0)
    curve = bit_information(mcs.bits_per_symbol)
    data = rng.integers(0, 256, BLOCKS * mcs.block_bytes, np.uint8)
    sent = coding.encode(data, mcs)
    shifts_db = np.arange(-25, 40, 0.25)
    lost = 0
    for _ in range(CHANNELS):
        gains_db = fading_db(rng)
        reached = np.interp(gains_db + shifts_db[:, None], SNR_GRID_DB, curve).mean(axis=1)
        snr_db = gains_db + np.interp(information, reached, shifts_db)
        snr = np.resize(10 ** (snr_db / 10), len(sent)).astype(np.float32)
        noise = rng.normal(size=2 * len(sent)).view(complex) / np.sqrt(2 * snr)
        _, passed = coding.decode((sent + noise).astype(np.complex64), snr, len(data), mcs)
        lost += np.count_nonzero(~passed)
    return lost / (CHANNELS * BLOCKS)


if __name__ == "__main__":
    for mcs in MCS_TABLE:
        low, high = float(mcs.code_rate), float(mcs.code_rate) + 0.16
        for _ in range(6):
            middle = (low + high) / 2
            low, high = (middle, high) if block_loss(mcs, middle) > TARGET_LOSS else (low, middle)
        print(f"{mcs.name:12} {high:.3f}")
