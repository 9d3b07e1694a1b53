"""Find the mean information at which each MCS loses 1 % of its blocks in fading.

The results are the source of NEEDED_INFORMATION in phy/coding/quality.py.
"""

import numpy as np
from scipy.optimize import brentq

from phy import coding
from phy.coding.interleaving import carrier_order
from phy.coding.mcs import MCS_TABLE
from phy.coding.quality import SNR_GRID_DB, bit_information
from phy.ofdm.waveform import Waveform

CHANNELS = 400
BLOCKS = 8
TARGET_LOSS = 0.01


def fading_db(random, channels, fft_size=64, spread_samples=1.0):
    """Draw [channel, data carrier] gains for Rayleigh taps whose power falls exponentially."""
    waveform = Waveform(fft_size)
    delays = np.arange(round(10 * spread_samples) + 1)
    taps = random.normal(size=(channels, 2 * len(delays))).view(complex)
    taps *= np.exp(-delays / (2 * spread_samples + 1e-9))
    carriers = waveform.carriers[waveform.data_columns[carrier_order(len(waveform.data_columns))]]
    return 20 * np.log10(np.abs(taps @ np.exp(-2j * np.pi * np.outer(delays, carriers) / fft_size)))


class Trial:
    """The same blocks and noise at every level, so that loss falls smoothly."""

    def __init__(self, mcs, gains_db, blocks=BLOCKS):
        random = np.random.default_rng(mcs.index)
        self.mcs, self.gains_db = mcs, gains_db
        self.size = len(gains_db) * blocks * mcs.block_bytes
        sent = coding.encode(random.integers(0, 256, self.size, np.uint8), mcs)
        self.sent = sent.reshape(len(gains_db), -1)
        noise = random.standard_normal((*self.sent.shape, 2), np.float32) * 0.5**0.5
        self.noise = noise.view(np.complex64)[..., 0]
        self.shifts_db = np.arange(-25, 55, 0.5)
        levels_db = gains_db[:, None] + self.shifts_db[:, None]  # [channel, shift, carrier]
        curve = bit_information(mcs.bits_per_symbol)
        self.information = np.interp(levels_db, SNR_GRID_DB, curve).mean(axis=2)

    def loss(self, snr_db):
        """The share of blocks lost at [channel, carrier] SNRs."""
        carrier = np.arange(self.sent.shape[1]) % snr_db.shape[1]
        snr = (10 ** (snr_db / 10)).astype(np.float32)[:, carrier]
        received = self.sent + self.noise / np.sqrt(snr)
        return 1 - coding.decode(received, snr, self.size, self.mcs)[1].mean()

    def snr_db(self, information):
        """Each channel at the level that gives it this mean information."""
        shifts_db = [np.interp(information, row, self.shifts_db) for row in self.information]
        return self.gains_db + np.array(shifts_db)[:, None]

    def needed_information(self):
        def excess(information):
            return np.log((self.loss(self.snr_db(information)) + 1e-4) / TARGET_LOSS)

        rate = float(self.mcs.code_rate)
        return brentq(excess, rate + 0.04, rate + 0.12, xtol=1e-3)


if __name__ == "__main__":
    gains_db = fading_db(np.random.default_rng(0), CHANNELS)
    for mcs in MCS_TABLE:
        print(f"{mcs.name:12} {Trial(mcs, gains_db).needed_information():.3f}", flush=True)
