"""Rate choice: predict each stream's SINR from feedback, and correct it from acknowledgements."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mac.ofdm.messages import SINR_RANGE_DB
from mac.ofdm.protocol.channels import Cast, Precoder, cast_of, responses
from mac.ofdm.room import Room
from mac.ofdm.segment import BLOCK_CELLS
from mac.ofdm.sounding import Sounding
from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy.arrays import Complex, Floats, Indices
from phy.coding.mcs import MCS_TABLE, mcs_named
from phy.coding.quality import headroom_db
from phy.ofdm.waveform import Waveform
from phy.precoding.feedback import coefficients_of
from phy.precoding.precoders import predict_sinr

BYTES_PER_CELL = np.array([mcs.block_bytes for mcs in MCS_TABLE]) / BLOCK_CELLS

HOPELESS_HEADROOM_DB = -1.0  # at the slowest MCS
FIRST_BIAS_DB = -0.3  # what a listener's own channel estimate costs it
BIAS_GAIN = 0.2
SPREAD_GAIN = 0.06
SPREAD_MARGIN = 2.5
FIRST_MARGIN_DB = -0.4
TARGET_BLOCK_LOSS = 0.01
LOSS_STEP_DB = 0.02  # for each lost block
LARGEST_STEP_DB = 0.3  # and three times that if a whole burst is lost
EXPLAINED_BLOCKS = 8  # the most that count of a burst whose SINR fell short, as that is corrected
MARGIN_RANGE_DB = (-2.0, 12.0)  # for lost blocks
LEAST_MARGIN_DB = -0.7  # with the spread's; below it, more is lost than a faster MCS gains
DOUBT_DB = 2.0  # of margin, times the channel's relative error in amplitude
FORECAST_FFT_SIZE = 64  # whose carriers are enough to judge any waveform's


class Forecast(NamedTuple):
    sinr_db: list[float]  # [listener], the mean over carriers, with no correction
    headroom_db: Floats  # [stream, MCS], with all corrections
    errors: Floats  # these two [listener, sender], of the feedback
    ages: Floats
    powers: list[float]  # [stream], summed over its senders
    hopeless: bool
    loss_margin_db: float  # as it then stood


class RateControl:
    """Two outer loops correct the forecast: by the SINR that is measured, and by lost blocks.

    Slots with nulls are corrected apart from the others, as only they feel the feedback's errors.
    """

    def __init__(self, settings: LinkSettings, room: Room, node_count: int) -> None:
        self.room, self.margin_db = room, settings.rate_margin_db
        self.precoder = Precoder.of(settings)
        self._barred_db = barred_db(settings)
        self._bias_db = np.full((2, node_count + 1), FIRST_BIAS_DB)  # [has nulls, listener]
        self._loss_margin_db = [FIRST_MARGIN_DB] * 2
        self._spread_db = [0.1, 0.3]  # the mean shortfall of the SINR

    def can_try(self, cast: Cast, sounding: Sounding) -> bool:
        return (self.room.coherent or not cast.precoded) and bool(sounding.known[cast.links].all())

    def forecast(
        self, cast: Cast, sounding: Sounding, waveform: Waveform, time: float, duration: float
    ) -> Forecast | None:
        """Predict a burst whose middle is at `time`. None if its links are unknown or barred."""
        if not self.can_try(cast, sounding):
            return None
        channel = responses(coefficients_of(sounding.rails[cast.links]), FORECAST_FFT_SIZE)
        powers = sounding.powers[cast.links] + 1e-9
        errors, ages = sounding.errors[cast.links], time - sounding.times[cast.links]
        missed = self.room.miss(errors, ages) * powers
        miss = missed.sum(axis=1) / powers.sum(axis=1)
        within = self.room.ageing * duration**2 / 12
        distortion = self.room.distortion + self.room.echo(waveform)
        weights = self.precoder.weights(cast, channel)
        missed += (within + self.room.wander * duration / 2) * powers
        sinr_db = self._sinr_db(cast, channel, weights, missed, distortion)
        bias_db = self._bias_db[int(cast.has_nulls), cast.listeners]
        headroom = headroom_db(sinr_db + bias_db[:, None]) - self._barred_db
        # A lone listener has no simpler slot to fall back on, so old bad luck never rules it out.
        judged = headroom.max(axis=1) - (np.minimum if len(miss) == 1 else np.maximum)(bias_db, 0)
        hopeless = bool(judged.min() < HOPELESS_HEADROOM_DB)
        headroom -= (DOUBT_DB * np.sqrt(np.minimum(miss + within, 4)) + self._margin_db(cast))[
            :, None
        ]
        by_stream = np.array([headroom[wanting].min(axis=0) for wanting in cast.wanted])
        mean_db = np.minimum(sinr_db.mean(axis=1), SINR_RANGE_DB[1])
        sent = np.square(np.abs(weights)).sum(axis=(1, 2)) / weights.shape[2]
        margin_db = self._loss_margin_db[cast.has_nulls]
        return Forecast(
            mean_db.tolist(), by_stream, errors, ages, sent.tolist(), hopeless, margin_db
        )

    def bytes_per_cell(
        self, shapes: Sequence[SlotShape], sounding: Sounding, waveform: Waveform, ageing: float
    ) -> list[Floats]:
        """Predict each shape's [stream] rates quickly, if nulls will be out by `ageing`."""
        casts = [cast_of(shape) for shape in shapes]
        distortion = self.room.distortion + self.room.echo(waveform)
        missed = (np.minimum(sounding.errors, sounding.fine_error) + ageing) * sounding.powers
        margins_db: list[float] = []
        sinrs_db, biases_db, firsts, wanting = [], [], [0], []
        for cast in casts:
            channel = sounding.sketches[cast.links]
            if self.can_try(cast, sounding):
                weights = self.precoder.weights(cast, channel)
                sinrs_db.append(
                    self._sinr_db(cast, channel, weights, missed[cast.links], distortion)
                )
            else:
                sinrs_db.append(np.full(channel.shape[::2], -100.0))
            biases_db.append(self._bias_db[int(cast.has_nulls), cast.listeners])
            wanting += [[len(margins_db) + at for at in some] for some in cast.wanted]
            margins_db += [self._margin_db(cast)] * len(cast.listeners)
            firsts.append(len(wanting))
        if not casts:
            return []
        headroom = headroom_db(np.concatenate(sinrs_db)) - self._barred_db  # [listener, MCS]
        works = headroom.max(axis=1) >= HOPELESS_HEADROOM_DB
        headroom += (np.concatenate(biases_db) - margins_db)[:, None]
        mcs = fastest_mcs(headroom)
        # Between equal rates, the one with more in hand loses fewer blocks.
        in_hand = headroom[np.arange(len(mcs)), mcs]
        listeners = (BYTES_PER_CELL[mcs] * (1 + 1e-4 * in_hand) * works).tolist()
        rates = np.array([min(listeners[at] for at in some) for some in wanting])
        rates *= np.repeat(np.minimum.reduceat(rates, firsts[:-1]) > 0, np.diff(firsts))
        return [rates[first:last] for first, last in pairwise(firsts)]

    def learn(
        self, cast: Cast, node: int, forecast: Forecast, sinr_db: float, blocks: int, lost: int
    ) -> None:
        """Run the outer loops on one listener's result for one burst."""
        kind = int(cast.has_nulls)
        surprise_db = sinr_db - forecast.sinr_db[cast.listeners.index(node)]
        surprise_db = min(max(surprise_db - float(self._bias_db[kind, node]), -3), 3)
        self._bias_db[kind, node] += BIAS_GAIN * surprise_db
        if surprise_db < -max(self._margin_db(cast), 0) - 0.5:
            lost = min(lost, EXPLAINED_BLOCKS)
        self._spread_db[kind] += SPREAD_GAIN * (max(-surprise_db, 0) - self._spread_db[kind])
        step_db = LOSS_STEP_DB * (lost - TARGET_BLOCK_LOSS * blocks)
        # Bursts that were in flight together show the same shortfall, so they share one step.
        risen_db = max(self._loss_margin_db[kind] - forecast.loss_margin_db, 0)
        step_db = min(step_db, max(LARGEST_STEP_DB * (1 + 2 * lost / blocks) - risen_db, 0))
        low, high = MARGIN_RANGE_DB
        low = max(low, LEAST_MARGIN_DB - SPREAD_MARGIN * self._spread_db[kind])
        self._loss_margin_db[kind] = min(max(self._loss_margin_db[kind] + step_db, low), high)

    def _margin_db(self, cast: Cast) -> float:
        kind = cast.has_nulls
        return self.margin_db + self._loss_margin_db[kind] + SPREAD_MARGIN * self._spread_db[kind]

    def _sinr_db(
        self, cast: Cast, channel: Complex, weights: Complex, missed: Floats, distortion: float
    ) -> Floats:
        phase = self.room.phase_variance
        sinr = predict_sinr(channel, weights, cast.roles.hears, missed, phase, distortion)
        return 10 / math.log(10) * np.log(sinr + 1e-3)


def fastest_mcs(headroom_db: Floats) -> Indices:
    """Pick, for each row of [stream, MCS] margins, the fastest that has one; else the safest."""
    within = headroom_db.clip(-1e3, 1e3)
    return ((within >= 0) * BYTES_PER_CELL + 1e-9 * within).argmax(axis=1)


def barred_db(settings: LinkSettings) -> Floats:
    """Give each MCS an infinite handicap if the settings rule it out, and otherwise none."""
    if settings.mcs:
        allowed = np.arange(len(MCS_TABLE)) == mcs_named(settings.mcs).index
    else:
        top = BYTES_PER_CELL[mcs_named(settings.top_mcs).index] if settings.top_mcs else np.inf
        allowed = top >= BYTES_PER_CELL
    return np.where(allowed, 0.0, np.inf)
