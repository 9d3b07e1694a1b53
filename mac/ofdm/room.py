"""What the coordinator has learnt of the room, and the waveform and round length that follow."""

import math
from collections import deque
from functools import cache
from statistics import median

import numpy as np

from mac.ofdm.air import LONGEST_ROUND_SAMPLES
from mac.ofdm.layout import waveform_of
from mac.ofdm.messages import SPAN_SAMPLES, Findings
from mac.settings import LinkSettings
from phy.arrays import Complex, Floats
from phy.ofdm.waveform import PILOT_SPACINGS, Waveform, pilot_spacings
from phy.precoding.feedback import modes_at

FFT_SIZES = (64, 128, 256, 512)  # a longer one gains under 2 %, and costs the receivers more
PREFIXES = (8, 12, 16, 24, 32, 48, 64, 96, 128)
DELAYS = np.arange(-64, 192)  # in samples
ROUND_SAMPLES = np.geomspace(6000, LONGEST_ROUND_SAMPLES, 16)
READINGS_KEPT = 11
GAP = 2.0  # between a code and capacity
LEAST_DISTORTION = 2e-5
FIRST_PHASE_VARIANCE = math.radians(0.6) ** 2  # of one sender, until it has been measured
FIRST_EXCESS = 1.5  # followers turn with their own moving channel from the lead
MEAN_OVER_MEDIAN = 1.4  # of the errors' powers
NOISE_GAIN = 6  # of prediction; these two are fitted to simulated rooms from 3 to 30 Hz
CURVATURE = 60
INCOHERENT_VARIANCE = math.radians(15) ** 2 / 2  # a null is then under 15 dB deep
READINGS_TO_GIVE_UP = 4
NULL_TOLERANCE = 0.15  # of the noise and distortion: the ageing for which a null is renewed
RATE_TOLERANCE = 0.006  # of a link's power: the ageing for which its strength is renewed
MOST_WANDER_IN_A_ROUND = 0.1  # rad²; followers must not lose count of the turns
FEWER_PILOTS_BELOW = 50.0  # of `space_pilots`'s change; both are fitted to rooms of 0 to 100 Hz
FEWEST_PILOTS_BELOW = 4.0


@cache
def _spoilt_shares(waveform: Waveform) -> Floats:
    """Give the share of an echo's power that falls on other symbols and carriers, by [delay]."""
    taper, backoff = waveform.taper_samples, waveform.backoff_samples
    missing = np.sin(np.pi / 2 * np.minimum(np.arange(len(DELAYS) + taper) / taper, 1)) ** 4
    inside = np.maximum(DELAYS + taper + backoff - waveform.prefix_samples, -backoff - DELAYS)
    return np.minimum(2 * np.cumsum(missing)[inside.clip(0)] / waveform.fft_size, 1)


def _bits(snr: Floats | float) -> Floats:
    return np.log2(1 + snr / GAP)


class Room:
    """Everything here comes from feedback and acknowledgements. Times are in samples."""

    def __init__(self, settings: LinkSettings) -> None:
        self.settings = settings
        self.snr = 1.0  # of the mean link
        self.profile = (DELAYS == 0).astype(float)  # [delay], shares of the received power
        self.delay_spread = 0.0  # rms, within a link
        self.distortion = LEAST_DISTORTION  # over the received power, echoes apart
        self.ageing = 0.0  # the mean square Doppler shift, in radians a sample
        self.wander = 0.0  # of a follower's phase, in rad² a sample
        self.phase_variance = FIRST_PHASE_VARIANCE  # what feedback misses by, beyond its ageing
        self.excess = FIRST_EXCESS  # how many times more it misses by than its ageing explains
        self.coherent = True
        self.lessons = 0  # how often any of these has changed
        self.ageings: deque[float] = deque(maxlen=READINGS_KEPT)
        self._distortions: deque[float] = deque(maxlen=READINGS_KEPT)
        self._wanders: deque[float] = deque(maxlen=READINGS_KEPT)
        self._misses: deque[float] = deque(maxlen=READINGS_KEPT)
        self._excesses: deque[float] = deque(maxlen=READINGS_KEPT)
        self._heard_data = False
        self._first_misses: list[float] = []  # of the followers' phases, in the first sounding

    def take_sounding(self, channels: Complex) -> None:
        """Find the delay profile of [link, mode] channels."""
        self.lessons += 1
        size, carriers = len(DELAYS), np.arange(-112, 113)
        some = channels[:: len(channels) // 256 + 1]
        spectra = np.zeros((len(some), size), np.complex64)
        window = np.kaiser(len(carriers), 5.0)
        spectra[:, carriers] = some @ modes_at(carriers / size) * window
        powers = np.square(np.abs(np.fft.ifft(spectra)[:, DELAYS])) + 1e-30  # [link, delay]
        self.profile = powers.sum(axis=0) / powers.sum()
        self.snr = max(float(np.square(np.abs(channels)).sum()) / len(channels), 0.1)
        means = powers @ DELAYS / powers.sum(axis=1)
        variance = (powers * (DELAYS - means[:, None]) ** 2).sum() / powers.sum()
        blur = (np.diff(window) ** 2).sum() / (window**2).sum() * (size / math.tau) ** 2
        self.delay_spread = math.sqrt(max(variance - blur, 0))

    def learn(
        self, findings: Findings, waveform: Waveform, basis: tuple[float, float] | None
    ) -> None:
        """Take one listener's findings. Medians keep a weak link or a missed burst harmless.

        `basis` is the error and the age of the feedback on which its burst relied, if it had one.
        """
        distortion, miss, ageing, wander = findings
        self.lessons += 1
        if basis and not self._heard_data:  # probes have lower peaks, so amplifiers spare them
            self._heard_data = True
            self._distortions.clear()
        if distortion is not None and (basis or not self._heard_data):
            self._distortions.append(distortion - self.echo(waveform))
            self.distortion = max(median(self._distortions), LEAST_DISTORTION)
        if ageing is not None:
            self.ageings.append(ageing / SPAN_SAMPLES**2)
            self.ageing = median(self.ageings)
        if wander is not None:
            self._wanders.append(wander / SPAN_SAMPLES)
            self.wander = median(self._wanders)
        if miss is not None and basis is None:
            self._first_misses.append(miss)
        if miss is None or basis is None:
            return
        error, age = basis
        moving = max(self.ageing, (ageing or 0) / SPAN_SAMPLES**2)
        expected = error + moving * age**2
        if self.ageing and expected > max(FIRST_PHASE_VARIANCE, self.floor / 4, miss / 30):
            self._excesses.append((miss - self.phase_variance) / expected)
            typical = median([*self._excesses, *[FIRST_EXCESS] * (5 - len(self._excesses))])
            self.excess = min(max(MEAN_OVER_MEDIAN * typical, 0.5), 10)
            if self._misses:  # they may have been movement too
                self._misses.popleft()
        elif expected < max(self.floor, miss / 30):
            self._misses.append(miss - 2 * expected)
        typical = median([*self._misses, *[FIRST_PHASE_VARIANCE] * (3 - len(self._misses))])
        self.phase_variance = max(MEAN_OVER_MEDIAN * typical, FIRST_PHASE_VARIANCE / 10)
        if len(self._misses) >= READINGS_TO_GIVE_UP:
            self.coherent &= self.phase_variance < INCOHERENT_VARIANCE

    def judge_coherence(self, latency: int) -> None:
        """Give up nulls if oscillators or movement would spoil even the freshest."""
        if self._first_misses and not (self._misses or self._excesses):
            self.phase_variance = max(2 * median(self._first_misses), FIRST_PHASE_VARIANCE)
            self.coherent &= self.phase_variance < 4 * INCOHERENT_VARIANCE
        if len(self.ageings) == READINGS_KEPT:
            self.coherent &= self.ageing * latency**2 < 4 * INCOHERENT_VARIANCE

    def echo(self, waveform: Waveform) -> float:
        """Give the share of the received power that echoes spoil."""
        return float(self.profile @ _spoilt_shares(waveform))

    @property
    def floor(self) -> float:
        """Noise and distortion, over a typical link's power."""
        return 1 / self.snr + self.distortion

    def choose_waveform(self, burst_samples: float, senders: float) -> Waveform:
        """Give the waveform that carries most, in bursts that would take so long with no overhead.

        A longer FFT spreads the prefix and the echoes thinner. It loses more to each burst's
        training and last symbol, and to Doppler and phase noise between carriers.
        """

        def rate(waveform: Waveform) -> float:
            size, period = waveform.fft_size, waveform.symbol_samples
            blur = self.ageing * size**2 / 12 + self.wander * size / 6
            spoilt = self.distortion + self.echo(waveform) + blur
            sinr = 0.5 / (1 / self.snr + senders * spoilt)
            extra = (waveform.training_symbols(round(senders)) + 0.5) * period
            return min(float(_bits(sinr)), 10.5) / (burst_samples * period / size + extra)

        given_size, given_prefix = self.settings.fft_size, self.settings.prefix_samples
        sizes = FFT_SIZES if given_size is None else [given_size]
        prefixes = PREFIXES if given_prefix is None else [given_prefix]
        if given_size is not None and given_prefix is not None:
            return waveform_of(given_size, given_prefix)
        able = [waveform_of(n, prefix) for n in sizes for prefix in prefixes if 2 * prefix <= n]
        return max(able, key=rate, default=None) or self.settings.frame_waveform()

    def space_pilots(self, waveform: Waveform, senders: int) -> Waveform:
        """Give a waveform as few pilots as can follow the senders' channels and phases."""
        dense, middle, sparse = PILOT_SPACINGS
        change = self.ageing * (senders * SPAN_SAMPLES) ** 2 / self.floor
        is_steady = self.ageings and self.wander * SPAN_SAMPLES < self.floor
        spacing = middle if change < FEWER_PILOTS_BELOW else dense
        spacing = sparse if is_steady and change < FEWEST_PILOTS_BELOW else spacing
        size = waveform.fft_size
        spacing = min(self.settings.pilot_spacing or spacing, max(pilot_spacings(size)))
        return waveform_of(size, waveform.prefix_samples, spacing)

    def miss(self, errors: Floats, ages: Floats) -> Floats:
        """Give the error of feedback that had some `errors` when it was fresh, over its power."""
        aged = self.ageing * ages**2
        return (errors + aged / (1 + aged / 2)) * self.excess if self.ageing else errors

    def null_error(self, samples: Floats | float) -> Floats | float:
        """Give the mean error of a channel that is predicted anew for each round so long."""
        change = self.ageing * samples**2
        noise = np.minimum(NOISE_GAIN * (self.wander * samples / 4 + self.floor / 10), 2 * change)
        curve = CURVATURE * change**2 / (1 + 20 * change)
        return self.excess * (change / 12 + noise + curve) + self.wander * samples / 2

    def lifetime(self, has_nulls: bool) -> float:
        """Give the time after which feedback is worth renewing."""
        tolerance = NULL_TOLERANCE * self.floor if has_nulls else RATE_TOLERANCE
        return math.sqrt(tolerance / (self.ageing + 1e-40))

    @property
    def holdover(self) -> int:
        """Give the longest time between beacons, if the frequency is what wanders."""
        if not (self._wanders and self.ageings):
            return LONGEST_ROUND_SAMPLES
        steady = SPAN_SAMPLES * math.cbrt(
            MOST_WANDER_IN_A_ROUND / (self.wander * SPAN_SAMPLES + 1e-9)
        )
        still = math.sqrt(MOST_WANDER_IN_A_ROUND / (self.ageing + 1e-40))
        return round(max(min(steady, still), LONGEST_ROUND_SAMPLES))

    def renewals(self, has_nulls: bool, samples: Floats | float) -> Floats:
        """Give the share of rounds of this length that renew their feedback."""
        return np.minimum(samples / self.lifetime(has_nulls), 1)

    def round_samples(self, has_nulls: bool, overhead: float, refresh: float) -> int:
        """Weigh each round's `overhead`, and a `refresh` of its channels, against their ageing."""
        change, most = self.ageing * ROUND_SAMPLES**2, _bits(1 / self.floor)
        if has_nulls:
            error = self.null_error(ROUND_SAMPLES)
            kept = _bits(1 / (self.floor + self.phase_variance + error)) / most
        else:
            kept = 1 - np.sqrt(change) / max(most, 3)
        cost = overhead + refresh * self.renewals(has_nulls, ROUND_SAMPLES)
        kept = kept / (1 + cost / ROUND_SAMPLES)
        longest = MOST_WANDER_IN_A_ROUND / (self.wander + 1e-30)
        return round(min(ROUND_SAMPLES[kept.argmax()], max(longest, SPAN_SAMPLES)))
