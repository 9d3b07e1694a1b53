"""The room's statistics, from CSI and reports. Times are in samples.

| Quantity      | Estimator                                                   |
|---------------|-------------------------------------------------------------|
| delay profile | `DelayProfile`                                              |
| Doppler       | `phy.precoding.prediction.History`, at each listener        |
| phase noise   | `phy.sync.phase_filter.PhaseFilter`, at each follower       |
| distortion    | `mac.ofdm.node.feedback.Feedback`, at each listener         |
"""

import math
from collections import deque
from functools import cache
from statistics import median

import numpy as np

from mac.ofdm.protocol.messages import SPAN_SAMPLES, Statistics
from phy.arrays import Complex, Floats
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import modes_at

DELAYS = np.arange(-64, 192)
REPORTS_KEPT = 11
LEAST_DISTORTION = 2e-5
INCOHERENT_RAD2 = math.radians(15) ** 2 / 2  # at each sender; a null is then under 15 dB deep


class DelayProfile:
    """P(τ) = Σ over links of |IFFT(window·H)(τ)|², as shares of the received power."""

    def __init__(self, channels: Complex) -> None:
        """Take [link, mode] channels."""
        size, subcarriers = len(DELAYS), np.arange(-112, 113)
        some = channels[:: len(channels) // 256 + 1]
        spectra = np.zeros((len(some), size), np.complex64)
        window = np.kaiser(len(subcarriers), 5.0)
        spectra[:, subcarriers] = some @ modes_at(subcarriers / size) * window
        powers = np.square(np.abs(np.fft.ifft(spectra)[:, DELAYS])) + 1e-30  # [link, delay]
        means = powers @ DELAYS / powers.sum(axis=1)
        variance = (powers * (DELAYS - means[:, None]) ** 2).sum() / powers.sum()
        blur = (np.diff(window) ** 2).sum() / (window**2).sum() * (size / math.tau) ** 2
        self.spread = math.sqrt(max(variance - blur, 0))  # rms, within a link
        self.shares = powers.sum(axis=0) / powers.sum()  # [delay]
        self.isi = cache(self._isi)

    def _isi(self, waveform: Waveform) -> float:
        """Give the share of the received power that falls on other symbols and subcarriers."""
        return float(self.shares @ _isi_shares(waveform))


@cache
def _isi_shares(waveform: Waveform) -> Floats:
    """[delay]: twice the part of the FFT window that an echo misses, with the taper."""
    taper, backoff = waveform.taper_samples, waveform.backoff_samples
    missing = np.sin(np.pi / 2 * np.minimum(np.arange(len(DELAYS) + taper) / taper, 1)) ** 4
    inside = np.maximum(DELAYS + taper + backoff - waveform.prefix_samples, -backoff - DELAYS)
    return np.minimum(2 * np.cumsum(missing)[inside.clip(0)] / waveform.fft_size, 1)


class Estimates:
    """Each statistic is the median of the latest reports, so that one bad link does no harm."""

    def __init__(self) -> None:
        self.snr = 1.0  # of the mean link
        self.profile: DelayProfile | None = None
        self.medians = Statistics()
        self.coherent = True  # nulls can work
        self._reports = [deque[float](maxlen=REPORTS_KEPT) for _ in Statistics._fields]

    @property
    def distortion(self) -> float:
        """Over the received power, without ISI."""
        return max(self.medians.distortion or 0, LEAST_DISTORTION)

    @property
    def floor(self) -> float:
        """Noise and distortion, over a typical link's power."""
        return 1 / self.snr + self.distortion

    @property
    def doppler(self) -> float:
        """The rms Doppler shift ω, in radians a sample. In a time τ, CSI ages by (ωτ)²."""
        return math.sqrt(self.medians.fading or 0) / SPAN_SAMPLES

    @property
    def phase_walk(self) -> float:
        """Of a follower, in rad² a sample."""
        return (self.medians.phase_walk or 0) / SPAN_SAMPLES

    @property
    def phase_error(self) -> float:
        return self.medians.phase_error or 0

    @property
    def delay_spread(self) -> float:
        return self.profile.spread if self.profile else 0.0

    def isi(self, waveform: Waveform) -> float:
        return self.profile.isi(waveform) if self.profile else 0.0

    def take_sounding(self, channels: Complex, powers: Floats) -> None:
        """Take the [path, mode] channels, and each [link]'s power."""
        self.profile = DelayProfile(channels)
        self.snr = max(float(powers.mean()), 0.1)

    def learn(self, found: Statistics, waveform: Waveform) -> None:
        if found.distortion is not None:
            found = found._replace(distortion=found.distortion - self.isi(waveform))
        for reports, value in zip(self._reports, found, strict=True):
            reports += [] if value is None else [value]
        self.medians = Statistics(*(median(each) if each else None for each in self._reports))

    def judge_coherence(self, latency: int) -> None:
        """Give up nulls if oscillators or movement would spoil even the freshest."""
        self.coherent &= self.phase_error < INCOHERENT_RAD2
        self.coherent &= (self.doppler * latency) ** 2 < 4 * INCOHERENT_RAD2
