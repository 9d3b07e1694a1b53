"""A channel estimator: the least-squares fit of taps that span the prefix, and at least 16.

hcmr link --snr 12 --set link.estimator=estimator.py
hcmr run wordcount book.txt --out counts --set link.estimator=estimator.py
"""

import numpy as np

from phy.error_rate import measure_error_rate


def estimate(raw, variance, waveform):
    """From raw[carrier] and its variance[carrier] to channel[carrier] and its error variance."""
    delays = np.arange(max(waveform.prefix_samples, 16)) - 4
    paths = np.exp(-2j * np.pi * np.outer(waveform.carriers, delays) / waveform.fft_size)
    weighted = paths.conj().T / variance  # a carrier that was not seen has infinite variance
    covariance = np.linalg.pinv(weighted @ paths)  # of the taps' errors
    channel = paths @ covariance @ weighted @ raw
    return channel, np.trace(paths @ covariance @ paths.conj().T).real / len(raw)


if __name__ == "__main__":
    for name, estimator in [("least-squares",) * 2, ("this file", estimate), ("wiener",) * 2]:
        point = measure_error_rate("16qam-1/2", 10, max_frames=100, estimator=estimator)
        print(f"{name:14} lost {point.errors} of {point.frames} frames")
