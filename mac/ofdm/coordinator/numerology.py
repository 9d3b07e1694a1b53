"""The choice of FFT size, prefix and pilots, and of how long rounds and superframes are."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mac.ofdm.coordinator.air import LONGEST_ROUND_SAMPLES
from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.protocol.layout import BEACON_SAMPLES, waveform_of
from mac.ofdm.protocol.messages import SPAN_SAMPLES
from mac.ofdm.protocol.segment import BLOCK_CELLS
from mac.slots import Slot
from phy.arrays import Floats
from phy.ofdm.waveform import PILOT_SPACINGS, Waveform, pilot_spacings
from phy.precoding.prediction import wiener

FFT_SIZES = (64, 128, 256, 512)  # a longer one gains under 2 %, and costs the receivers more
PREFIXES = (8, 12, 16, 24, 32, 48, 64, 96, 128)
SUPERFRAMES = np.geomspace(6000, 4 * LONGEST_ROUND_SAMPLES, 24)
STRETCH = 0.25  # of a round: it may be so much longer or shorter, to end with a slot
YOUTH = (1.5, 0.5)  # of the time since synchronisation: the longest superframe, by `has_nulls`
MOST_WALK_IN_A_ROUND = 0.1  # rad²; followers must not lose count of the turns
FEWER_PILOTS_BELOW, FEWEST_PILOTS_BELOW = 50.0, 4.0  # of the change in `waveform`
FADE_BITS = 3.0  # that a rate chosen from old CSI loses, for each radian of Doppler since
NEAR_BEST = (0.997, 0.99)  # by `has_nulls`: a shorter superframe that is so good adapts sooner
SLOTS_JUDGED = 32
# These are typical of four listeners.
SLOT_BYTES, SUPERFRAME_BYTES, PROBE_SAMPLES = 20, 80, 600
RENEWAL_BYTES = (100, 150)  # by `has_nulls`


def capacity(sinr: Floats | float) -> Floats:
    """Give the bits in a cell, for codes that are 3 dB short of Shannon's limit."""
    return np.clip(np.log2(1 + sinr / 2), 1e-9, 10)


class Pace(NamedTuple):
    superframe_samples: int
    busy_share: float  # of the time, that is left for bursts
    csi_error: float  # over the power, that a null then suffers


class Numerology:
    """Times are in samples."""

    def __init__(self, csi: Csi) -> None:
        self.csi, self.air, self.estimates = csi, csi.air, csi.estimates
        self.carried: Counter[Waveform] = Counter()  # bytes
        self._senders = self._ports = 2  # in a typical slot
        self._layers = 1.0  # in a typical stream
        self._sizes = self._best_sizes(LONGEST_ROUND_SAMPLES / 3)
        self._paces: dict[bool, tuple[object, Pace]] = {}

    @property
    def waveform(self) -> Waveform:
        """The FFT and prefix last for a pass. Pilots are as few as can follow channel and phase."""
        estimates, (dense, middle, sparse) = self.estimates, PILOT_SPACINGS
        change = (estimates.doppler * self._ports * SPAN_SAMPLES) ** 2 / estimates.floor
        is_steady = estimates.phase_walk * SPAN_SAMPLES < estimates.floor
        spacing = middle if change < FEWER_PILOTS_BELOW else dense
        if is_steady and estimates.medians.fading is not None and change < FEWEST_PILOTS_BELOW:
            spacing = sparse
        size, prefix = self._sizes.fft_size, self._sizes.prefix_samples
        spacing = min(self.air.settings.pilot_spacing or spacing, max(pilot_spacings(size)))
        return waveform_of(size, prefix, spacing)

    @property
    def samples_per_byte(self) -> float:
        """Guess a stream's pace before any has been sent."""
        bits, waveform = max(float(capacity(0.3 / self.estimates.floor)), 0.3), self.waveform
        return 8 / bits / self._layers * waveform.symbol_samples / len(waveform.data_columns)

    @property
    def burst_overhead(self) -> float:
        """Training, half a symbol of rounding, and a turnaround."""
        symbols = self._sizes.training_symbols(self._ports) + 0.5
        return symbols * self._sizes.symbol_samples + self.air.info.turnaround_samples

    @property
    def slot_overhead(self) -> float:
        return self.burst_overhead + self.air.control_samples(SLOT_BYTES)

    def choose_waveform(self, slots: Sequence[Slot]) -> Waveform:
        """Suit the waveform to the slots of a pass."""
        some = slots[:: len(slots) // SLOTS_JUDGED + 1]
        has_nulls = any(stream.nulled for slot in some for stream in slot.streams)
        senders = [self.air.antennas[node - 1] for slot in some for node in slot.senders]
        self._senders, self._ports = (
            round(len(senders) / len(some)),
            round(sum(senders) / len(some)),
        )
        self._layers = sum(senders) / len(senders)
        longest = min(self.pace(has_nulls).superframe_samples, self._longest_round)
        mean = sum(slot.size for slot in some) / len(some) * self.samples_per_byte
        self._sizes = self._best_sizes(mean / (1 + mean / longest) + 1)
        return self.waveform

    def _best_sizes(self, burst_samples: float) -> Waveform:
        """Give the waveform that carries most, in bursts that would take so long with no overhead.

        A longer FFT spreads the prefix and the ISI thinner. It loses more to each burst's
        training and last symbol, and to ICI from Doppler and phase noise.
        """
        estimates, settings = self.estimates, self.air.settings

        def rate(waveform: Waveform) -> float:
            size, period = waveform.fft_size, waveform.symbol_samples
            ici = (estimates.doppler * size) ** 2 / 12 + estimates.phase_walk * size / 6
            spoilt = estimates.distortion + estimates.isi(waveform) + ici
            sinr = 0.5 / (1 / estimates.snr + self._senders * spoilt)
            extra = (waveform.training_symbols(self._ports) + 0.5) * period
            return float(capacity(sinr)) / (burst_samples * period / size + extra)

        sizes = FFT_SIZES if settings.fft_size is None else [settings.fft_size]
        prefixes = PREFIXES if settings.prefix_samples is None else [settings.prefix_samples]
        able = [waveform_of(n, prefix) for n in sizes for prefix in prefixes if 2 * prefix <= n]
        return max(able, key=rate, default=None) or settings.frame_waveform()

    def rounds(self, has_nulls: bool, now: int = 0) -> list[int]:
        """Give the lengths of the next superframe's rounds.

        Where CSI ages, the last is only as long as feedback takes, so that its probes are fresh.
        Superframes start short, while the CFO estimates are young and little is known.
        """
        air, waveform = self.air, self.waveform
        most = (now or air.next_start) * YOUTH[has_nulls]
        total = min(self.pace(has_nulls).superframe_samples, most)
        last = [self._feedback_samples] if self._has_short_round(has_nulls, total) else []
        count = math.ceil((total - sum(last)) / self._longest_round) or 1
        # Any slot's training and one block at any rate must fit.
        block_symbols = math.ceil(max(BLOCK_CELLS) / len(waveform.data_columns))
        least = (
            waveform.training_symbols(sum(air.antennas)) + block_symbols + 1
        ) * waveform.symbol_samples
        return [round(max(n, least)) for n in [(total - sum(last)) / count] * count + last]

    def pace(self, has_nulls: bool) -> Pace:
        key = self.estimates.medians, self.estimates.snr, self._sizes, self._ports, self._layers
        if has_nulls not in self._paces or self._paces[has_nulls][0] != key:
            self._paces[has_nulls] = key, self._best_pace(has_nulls)
        return self._paces[has_nulls][1]

    @property
    def _longest_round(self) -> float:
        if given := self.air.settings.round_samples:
            return given / (1 + STRETCH)
        steady = MOST_WALK_IN_A_ROUND / (self.estimates.phase_walk + 1e-30)
        return min(max(steady, SPAN_SAMPLES), LONGEST_ROUND_SAMPLES)

    @property
    def _feedback_samples(self) -> float:
        return self.air.latency + self.air.feedback_delay

    def _has_short_round(self, has_nulls: bool, total: Floats | float) -> np.ndarray:
        last = self._feedback_samples
        ages = self.csi.lifetime(has_nulls) < 2 * total
        return np.logical_and(ages, total > 2 * last) & (last < self._longest_round)

    def _best_pace(self, has_nulls: bool) -> Pace:
        """Weigh each superframe's control and feedback against the ageing of its CSI."""
        air, estimates, lengths = self.air, self.estimates, SUPERFRAMES
        short, feedback = self._has_short_round(has_nulls, lengths), self._feedback_samples
        rounds = np.ceil((lengths - short * feedback) / self._longest_round) + short
        renewals = np.minimum(lengths / self.csi.lifetime(has_nulls), 1)
        feedback_bytes = RENEWAL_BYTES[has_nulls] * self._layers**2
        gaps = renewals * (PROBE_SAMPLES * self._layers + air.control_samples(feedback_bytes))
        gaps += air.control_samples(SUPERFRAME_BYTES, 2)
        per_round = self.burst_overhead + BEACON_SAMPLES + 2 * air.info.turnaround_samples
        periods = lengths + gaps + rounds * per_round
        # From the probes to the middle of the superframe that relies on them.
        ages = np.where(short, feedback + gaps, periods * np.ceil(feedback / periods)) + lengths / 2

        errors = estimates.phase_walk * np.minimum(lengths, self._longest_round) / 2
        if has_nulls and estimates.doppler:
            times = -np.outer(periods, np.arange(4.0))
            noise = np.full(times.shape, estimates.floor / 10 + estimates.phase_error)
            errors += wiener(times, ages, estimates.doppler, noise)[1]
            errors += (estimates.doppler * lengths) ** 2 / 12
        if has_nulls:
            bits = capacity(1 / (estimates.floor + estimates.phase_error + errors))
        else:
            bits = capacity(1 / estimates.floor).clip(3) - FADE_BITS * estimates.doppler * ages
        rates = bits * lengths / periods
        best = int(np.argmax(rates >= rates.max() - (1 - NEAR_BEST[has_nulls]) * abs(rates.max())))
        return Pace(round(lengths[best]), lengths[best] / periods[best], errors[best])
