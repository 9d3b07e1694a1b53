"""Rate choice: predict each stream's SINR from feedback, and correct it from acknowledgements."""

import math
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mac.ofdm.channels import Cast, ChannelTable, cast_of
from mac.ofdm.layout import SOUNDING_SYMBOLS
from mac.ofdm.messages import NOT_MEASURED, STEPS_PER_DB, STEPS_PER_DEGREE, Acknowledgement
from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy import coding
from phy.arrays import Floats
from phy.coding.mcs import MCS_TABLE, mcs_named
from phy.coding.quality import headroom_db
from phy.precoding.feedback import quantisation_error
from phy.precoding.precoders import WANTS, predict_sinr

BLOCK_CELLS = np.array([coding.symbol_count(mcs.block_bytes, mcs) for mcs in MCS_TABLE])
BYTES_PER_CELL = np.array([mcs.block_bytes for mcs in MCS_TABLE]) / BLOCK_CELLS

HOPELESS_HEADROOM_DB = -1.0  # at the slowest MCS
MARGIN_PER_ATTEMPT_DB = 0.8
TARGET_BLOCK_LOSS = 0.005
LOSS_STEP_DB = 0.06  # for each lost block
LARGEST_STEP_DB = 0.5  # for one burst
MARGIN_RANGE_DB = (-0.5, 12.0)
BIAS_GAIN = 0.25
DRIFT_GAIN = 0.3

# Smoothing leaves about a quarter of the sounding's noise.
FEEDBACK_ERROR = 0.25 / SOUNDING_SYMBOLS
FIRST_PHASE_ERROR_DEG = 1.0  # between two senders, until it has been measured
PHASE_GAIN = 0.1
INCOHERENT_PHASE_ERROR_DEG = 15.0  # a null is then under 12 dB deep
READINGS_TO_GIVE_UP = 4


class Forecast(NamedTuple):
    sinr_db: Floats  # [listener], the mean over carriers
    headroom_db: Floats  # [listener, MCS]


class RateControl:
    """Slots with nulls are corrected apart from the others, as only they feel phase error."""

    def __init__(self, channels: ChannelTable, settings: LinkSettings) -> None:
        self.channels, self.margin_db = channels, settings.rate_margin_db
        self._barred_db = barred_db(settings)
        self.coherent = True
        self.assumed_phase_error_deg = FIRST_PHASE_ERROR_DEG
        self._phase_square_deg = FIRST_PHASE_ERROR_DEG**2
        self._phase_readings = 0
        self._drift = self._assumed_drift = 0.0  # of the channels since sounding, over the noise
        self._bias_db: dict[tuple[int, bool], float] = defaultdict(float)  # measured less forecast
        self._loss_margin_db = {False: 0.0, True: 0.0}
        self.forecast = lru_cache(maxsize=50_000)(self._forecast)

    def restart(self, channels: ChannelTable, beacon_error_deg: float) -> None:
        """Take a new sounding, and how far off the followers' phases were when it was made."""
        self.channels = channels
        self._drift = self._assumed_drift = 0.0
        for key in self._bias_db:
            self._bias_db[key] /= 2
        if not self._phase_readings:
            self.assumed_phase_error_deg = max(beacon_error_deg, FIRST_PHASE_ERROR_DEG)
            self._phase_square_deg = self.assumed_phase_error_deg**2
            self.coherent &= beacon_error_deg < 2 * INCOHERENT_PHASE_ERROR_DEG
        self.forecast.cache_clear()

    def headroom_db(self, shape: SlotShape, attempt: int) -> Floats | None:
        """Give [stream, MCS] margins with all corrections; None if the slot cannot work."""
        cast = cast_of(shape)
        if (cast.precoded and not self.coherent) or not self.channels.covers(cast):
            return None
        headroom = self.forecast(shape).headroom_db - self._barred_db
        corrected = headroom + [[self._bias_db[node, cast.has_nulls]] for node in cast.listeners]
        # A lone listener has no simpler slot to fall back on, so old bad luck never rules it out.
        judged = headroom if len(cast.listeners) == 1 else np.minimum(headroom, corrected)
        if judged.max(axis=1).min() < HOPELESS_HEADROOM_DB:
            return None
        margin_db = self.margin_db + self._loss_margin_db[cast.has_nulls]
        margin_db += attempt * MARGIN_PER_ATTEMPT_DB
        wants = (cast.roles.hears == WANTS)[:, :, None]
        return np.where(wants, corrected, np.inf).min(axis=1) - margin_db

    def learn(
        self,
        cast: Cast,
        node: int,
        forecast_db: float,
        blocks: int,
        lost: int,
        ack: Acknowledgement,
    ) -> None:
        """Run the outer loop on one listener's result for one burst."""
        key = node, cast.has_nulls
        surprise_db = ack.sinr / STEPS_PER_DB - forecast_db - self._bias_db[key]
        self._bias_db[key] += BIAS_GAIN * min(max(surprise_db, -6), 6)
        step_db = min(LOSS_STEP_DB * (lost - TARGET_BLOCK_LOSS * blocks), LARGEST_STEP_DB)
        low, high = MARGIN_RANGE_DB
        margin_db = self._loss_margin_db[cast.has_nulls] + step_db
        self._loss_margin_db[cast.has_nulls] = min(max(margin_db, low), high)
        if ack.phase_error != NOT_MEASURED:
            self._learn_phase(ack.phase_error / STEPS_PER_DEGREE)
        self._drift += DRIFT_GAIN * (10 ** (ack.drift_db / 10) - self._drift)
        if abs(self._drift - self._assumed_drift) > 0.3 * (1 + self._assumed_drift):
            self._assumed_drift = self._drift
            self.forecast.cache_clear()

    def _learn_phase(self, error_deg: float) -> None:
        self._phase_readings += 1
        # One wild reading, from a weak link or a missed burst, must not end zero-forcing.
        square = min(error_deg, 2 * INCOHERENT_PHASE_ERROR_DEG) ** 2
        gain = max(PHASE_GAIN, 1 / (self._phase_readings + 1))
        self._phase_square_deg += gain * (square - self._phase_square_deg)
        rms_deg = max(math.sqrt(self._phase_square_deg), 0.1)
        if self._phase_readings >= READINGS_TO_GIVE_UP and rms_deg > INCOHERENT_PHASE_ERROR_DEG:
            self.coherent = False
        if not 0.6 < rms_deg / self.assumed_phase_error_deg < 1.5:
            self.assumed_phase_error_deg = rms_deg
            self.forecast.cache_clear()

    def _forecast(self, shape: SlotShape) -> Forecast:
        cast = cast_of(shape)
        sinr = predict_sinr(
            self.channels.matrix(cast),
            self.channels.weights(shape),
            cast.roles.hears,
            math.radians(self.assumed_phase_error_deg) ** 2 / 2
            + quantisation_error(self.channels.feedback_bits),
            FEEDBACK_ERROR + self._assumed_drift,
        )
        sinr_db = 10 * np.log10(sinr + 1e-3)
        return Forecast(sinr_db.mean(axis=1), headroom_db(sinr_db))


def fastest_mcs(headroom_db: Floats) -> list[int]:
    """Pick, for each row of [stream, MCS] margins, the fastest that has one; else the safest."""
    usable = (headroom_db >= 0) * (BYTES_PER_CELL + 1e-6 * np.clip(headroom_db, 0, 30))
    return np.where(usable.any(axis=1), usable.argmax(axis=1), headroom_db.argmax(axis=1)).tolist()


def barred_db(settings: LinkSettings) -> Floats:
    """Give each MCS an infinite handicap if the settings rule it out, and otherwise none."""
    if settings.mcs:
        allowed = np.arange(len(MCS_TABLE)) == mcs_named(settings.mcs).index
    else:
        top = BYTES_PER_CELL[mcs_named(settings.top_mcs).index] if settings.top_mcs else np.inf
        allowed = top >= BYTES_PER_CELL
    return np.where(allowed, 0.0, np.inf)
