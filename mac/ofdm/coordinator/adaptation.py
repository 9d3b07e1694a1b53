"""Link adaptation: the choice of MCS, in two steps.

1. Predict each subcarrier's SINR from the CSI, its error and the impairments, and map those to an
   effective SINR by mean mutual information (`phy.coding.quality`).
2. Take off an offset, which an outer loop holds at a target block error rate (BLER).

A stream's **headroom** at an MCS is what then remains above that MCS's threshold.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.protocol.channels import Cast, Precoder, cast_of, responses
from mac.ofdm.protocol.messages import Burst
from mac.ofdm.protocol.segment import BLOCK_CELLS, fitting_bytes
from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy import coding
from phy.arrays import Complex, Floats, Indices
from phy.coding.mcs import MCS_TABLE, mcs_named
from phy.coding.quality import headroom_db
from phy.errors import BadInput
from phy.ofdm.waveform import Waveform
from phy.precoding import PRECODERS
from phy.precoding.feedback import coefficients_of
from phy.precoding.precoders import predict_sinr

BYTES_PER_CELL = np.array([mcs.block_bytes for mcs in MCS_TABLE]) / BLOCK_CELLS

TARGET_BLER = 0.04
MOST_SURPLUS = 0.25
LOOP_GAIN_DB = 3.0  # for each unit of BLER off the target
LOOP_BLOCKS = 100  # fewer than these in a step count for less
FIRST_OFFSET_DB = 0.0
OFFSET_RANGE_DB = (-0.5, 12.0)
HOPELESS_HEADROOM_DB = -1.0  # at the slowest MCS
EDGE = 0.15
BLIND = True
LEAK_QUANTILE = 1.0  # a burst fails with its worst CSI errors, so so many times the mean count
FADE_DB = 2.0  # by which a link may have faded, times its CSI's relative error in amplitude
FORECAST_FFT_SIZE = 64  # whose subcarriers are enough to judge any waveform's
CLEAR_HEADROOM_DB = 3.0


class OuterLoop:
    """offset ← offset + gain·(BLER - target), once for each batch of reports."""

    def __init__(self) -> None:
        self.offset_db = self._used_db = FIRST_OFFSET_DB
        self._blocks = self._lost = 0

    def count(self, blocks: int, lost: int, used_db: float) -> None:
        self._blocks, self._lost, self._used_db = self._blocks + blocks, self._lost + lost, used_db

    def step(self) -> None:
        surplus = (self._lost - TARGET_BLER * self._blocks) / max(self._blocks, LOOP_BLOCKS)
        surplus = min(surplus, MOST_SURPLUS)
        # Bursts that were in flight together show the same shortfall, so their steps do not add.
        since_db = max(self.offset_db - self._used_db, 0)
        step_db = min(LOOP_GAIN_DB * surplus, max(LOOP_GAIN_DB * surplus - since_db, 0))
        self.offset_db = min(max(self.offset_db + step_db, OFFSET_RANGE_DB[0]), OFFSET_RANGE_DB[1])
        self._blocks = self._lost = 0


class Forecast(NamedTuple):
    headroom_db: Floats  # [stream, MCS]
    powers: list[float]  # [stream], summed over its senders
    hopeless: bool  # by the prediction alone
    offset_db: float | None


class LinkAdaptation:
    def __init__(self, settings: LinkSettings, csi: Csi) -> None:
        self.csi, self.estimates, self.margin_db = csi, csi.estimates, settings.rate_margin_db
        self.precoder = Precoder.of(settings)
        self.outer_loops = OuterLoop(), OuterLoop()  # without and with nulls
        self._barred_db = barred_db(settings)
        self._precoder_works = self.precoder.plugin.built_in
        self._failed_casts: deque[Cast] = deque(maxlen=16)  # until the precoder has once worked

    def can_try(self, cast: Cast) -> bool:
        is_allowed = self.estimates.coherent or not cast.precoded
        return is_allowed and bool(self.csi.known[cast.links].all())

    def forecast(
        self, cast: Cast, waveform: Waveform, time: float, duration: float
    ) -> Forecast | None:
        """Predict a burst whose middle is at `time`. None if its links are unknown or barred."""
        if not self.can_try(cast):
            return None
        csi, estimates = self.csi, self.estimates
        channel = responses(coefficients_of(csi.table[cast.links]), FORECAST_FFT_SIZE)
        errors, powers = (
            csi.errors_until(cast.links, time + EDGE * duration),
            csi.powers[cast.links],
        )
        errors = np.maximum(errors, csi.errors_until(cast.links, time - EDGE * duration))
        weights = self.precoder.weights(cast, channel)
        walked = estimates.phase_walk * duration / 2
        sinr_db = self._sinr_db(cast, channel, weights, (errors + walked) * powers, waveform)
        headroom = headroom_db(sinr_db) - self._barred_db  # [listener, MCS]
        hopeless = bool(headroom.max(axis=1).min() < HOPELESS_HEADROOM_DB)
        self._note(cast, not hopeless)

        fade_db = FADE_DB * np.sqrt((errors * powers).sum(axis=1) / (powers.sum(axis=1) + 1e-9))
        offset_db = self.outer_loops[cast.has_nulls].offset_db
        headroom -= (fade_db + offset_db + self.margin_db)[:, None]
        by_stream = np.array([headroom[wanting].min(axis=0) for wanting in cast.wanted])
        sent = np.square(np.abs(weights)).sum(axis=(1, 2)) / weights.shape[2]
        return Forecast(
            by_stream,
            sent.tolist(),
            hopeless,
            None if estimates.medians.fading is None and BLIND else offset_db,
        )

    def bytes_per_cell(
        self, shapes: Sequence[SlotShape], waveform: Waveform, csi_error: float
    ) -> list[Floats]:
        """Predict each shape's [stream] rates quickly, if fresh CSI will be out by `csi_error`."""
        if not (casts := [cast_of(shape) for shape in shapes]):
            return []
        csi = self.csi
        errors = (np.minimum(csi.errors, 2 * csi.first_error) + csi_error) * csi.powers
        offsets_db: list[float] = []
        sinrs_db, firsts, wanting = [], [0], []
        for cast in casts:
            channel = csi.sketches[cast.links]
            if self.can_try(cast):
                weights = self.precoder.weights(cast, channel)
                sinrs_db.append(self._sinr_db(cast, channel, weights, errors[cast.links], waveform))
            else:
                sinrs_db.append(np.full(channel.shape[::2], -100.0))
            wanting += [[len(offsets_db) + at for at in some] for some in cast.wanted]
            offsets_db += [self.outer_loops[cast.has_nulls].offset_db] * len(cast.listeners)
            firsts.append(len(wanting))
        headroom = headroom_db(np.concatenate(sinrs_db)) - self._barred_db  # [listener, MCS]
        works = headroom.max(axis=1) >= HOPELESS_HEADROOM_DB
        headroom -= (np.array(offsets_db) + self.margin_db)[:, None]
        mcs = fastest_mcs(headroom)
        # Between equal rates, the one with more in hand loses fewer blocks.
        in_hand = headroom[np.arange(len(mcs)), mcs]
        listeners = (BYTES_PER_CELL[mcs] * (1 + 1e-4 * in_hand) * works).tolist()
        rates = np.array([min(listeners[at] for at in some) for some in wanting])
        usable = np.minimum.reduceat(rates, firsts[:-1]) > 0
        for cast, is_usable in () if self._precoder_works else zip(casts, usable, strict=True):
            self._note(cast, is_usable)
        rates *= np.repeat(usable, np.diff(firsts))
        return [rates[first:last] for first, last in pairwise(firsts)]

    def check_precoder(self, waveform: Waveform) -> None:
        """Refuse a user's precoder that has served no slot, where zero-forcing would have."""
        for cast in () if self._precoder_works else self._failed_casts:
            channel, powers = self.csi.sketches[cast.links], self.csi.powers[cast.links]
            weights = self.precoder._replace(plugin=PRECODERS.load("zf")).weights(cast, channel)
            sinr_db = self._sinr_db(cast, channel, weights, 0 * powers, waveform)
            if (headroom_db(sinr_db) - self._barred_db).max(axis=1).min() > CLEAR_HEADROOM_DB:
                raise BadInput(
                    f"The precoder {self.precoder.plugin} never works: with its weights no MCS "
                    "gets through, where zf's would. Check that they are not zero or tiny, and "
                    "that they null the listeners that roles.hears marks with 2."
                )

    def _note(self, cast: Cast, works: bool) -> None:
        if cast.precoded and not self._precoder_works and self.can_try(cast):
            self._precoder_works = bool(works)
            self._failed_casts.append(cast)

    def _sinr_db(
        self, cast: Cast, channel: Complex, weights: Complex, errors: Floats, waveform: Waveform
    ) -> Floats:
        estimates = self.estimates
        impairments = estimates.phase_error, estimates.distortion + estimates.isi(waveform)
        sinr = predict_sinr(
            channel, weights, cast.roles.hears, LEAK_QUANTILE * errors, *impairments
        )
        return 10 / math.log(10) * np.log(sinr + 1e-3)


def fastest_mcs(headroom_db: Floats) -> Indices:
    """Pick, for each row of [stream, MCS] headroom, the fastest that has some; else the safest."""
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


def plan_burst(
    remaining: list[int], headroom_db: Floats, room: int, play: int, width: int
) -> Burst | None:
    """Fit each stream's `remaining` bytes into `room` ± `play` symbols of `width` data cells.

    The slowest stream sets the pace. The others spend their spare time on a safer MCS.
    """
    fastest = fastest_mcs(headroom_db).tolist()
    needed, slowest = max(
        (coding.symbol_count(size, MCS_TABLE[mcs]), mcs)
        for size, mcs in zip(remaining, fastest, strict=True)
    )
    cells = needed
    if cells > (room + play) * width:
        cells = room * width // BLOCK_CELLS[slowest] * BLOCK_CELLS[slowest]
        if cells <= 0 or room < play:
            return None
    data_symbols, progress = -(-cells // width), cells / needed
    cells = data_symbols * width

    chosen = []
    for size, best, margins_db in zip(remaining, fastest, headroom_db, strict=True):
        keeps_up = (progress * size / cells <= BYTES_PER_CELL) & (margins_db > margins_db[best])
        safest_first = sorted(keeps_up.nonzero()[0].tolist(), key=margins_db.item, reverse=True)
        fitting = (at for at in safest_first if fitting_bytes(size, at, cells) >= progress * size)
        chosen.append(next(fitting, best))
    return Burst(data_symbols, tuple(chosen))
