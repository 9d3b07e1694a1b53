"""Link adaptation: the choice of MCS, in two steps.

1. Predict each subcarrier's SINR from the CSI, its error and the impairments, and map those to an
   effective SINR by mean mutual information (`phy.coding.quality`).
2. Take off an offset, which an outer loop holds at a target block error rate (BLER).

A layer's **headroom** at an MCS is what then remains above that MCS's threshold.
"""

import math
from collections import deque
from collections.abc import Sequence
from itertools import accumulate, islice, pairwise, repeat
from typing import NamedTuple

import numpy as np

from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.protocol.cast import Cast, cast_of, most_layers
from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.messages import Burst
from mac.ofdm.protocol.segment import BLOCK_CELLS, fitting_bytes, split
from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy import coding
from phy.arrays import Complex, Floats, Indices
from phy.coding.mcs import MCS_TABLE, mcs_named
from phy.coding.quality import headroom_db
from phy.errors import BadInput
from phy.ofdm.waveform import Waveform
from phy.precoding import PRECODERS
from phy.precoding.precoders import WANTS
from phy.precoding.sinr import predict_sinr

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
FADE_DB = 2.0  # by which a link may have faded, times its CSI's relative error in amplitude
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
    headroom_db: Floats  # [layer, MCS]
    powers: list[float]  # [layer], over one node's full power
    hopeless: bool  # by the prediction alone
    offset_db: float | None


class LinkAdaptation:
    def __init__(self, settings: LinkSettings, csi: Csi) -> None:
        self.csi, self.estimates, self.margin_db = csi, csi.estimates, settings.rate_margin_db
        self.precoder = Precoder.of(settings)
        self.outer_loops = OuterLoop(), OuterLoop()  # without and with nulls
        self.fresh_csi_error = 0.0  # over the power: what a null suffers at the present pace
        self._barred_db = barred_db(settings)
        self._precoder_works = self.precoder.plugin.built_in
        self._failed_casts: deque[Cast] = deque(maxlen=16)  # until the precoder has once worked

    def can_try(self, cast: Cast) -> bool:
        is_allowed = self.estimates.coherent or not cast.joint
        return is_allowed and bool(self.csi.known[cast.links].all())

    def widest(self, shape: SlotShape) -> Cast:
        antennas = self.csi.air.antennas
        return cast_of(shape, antennas, most_layers(shape, antennas))

    def choose(self, shape: SlotShape, waveform: Waveform) -> Cast:
        """Give a slot the layers that carry most."""
        cast = self.widest(shape)
        return cast if max(cast.layer_counts) == 1 else self.best([shape], waveform)[0][0]

    def best(
        self, shapes: Sequence[SlotShape], waveform: Waveform
    ) -> list[tuple[Cast, list[float]]]:
        """Give each shape's best layers, and then each [stream]'s bytes in a cell. It is quick.

        Each limit on the layers is tried, and then each stream with the count that suited it.
        """
        antennas, casts = self.csi.air.antennas, list(map(self.widest, shapes))
        tried = [[pair] for pair in zip(casts, self._rates(casts, waveform), strict=True)]

        def also_try(counts: dict[int, tuple[int, ...]]) -> None:
            new = {
                at: cast_of(shapes[at], antennas, some)
                for at, some in counts.items()
                if all(cast.layer_counts != some for cast, _ in tried[at])
            }
            for at, rates in zip(new, self._rates(list(new.values()), waveform), strict=True):
                tried[at].append((new[at], rates))

        for most in range(max(antennas) - 1, 0, -1):
            fewer = {
                at: tuple(min(count, most) for count in cast.layer_counts)
                for at, cast in enumerate(casts)
                if min(tried[at][0][1]) < most * BYTES_PER_CELL[-1]
            }
            also_try(fewer)
        also_try({at: _best_of_each(pairs) for at, pairs in enumerate(tried) if pairs[1:]})
        return [max(pairs, key=lambda pair: math.prod(pair[1])) for pairs in tried]

    def forecast(
        self, cast: Cast, waveform: Waveform, time: float, duration: float
    ) -> Forecast | None:
        """Predict a burst whose middle is at `time`. None if its links are unknown or barred."""
        if not self.can_try(cast):
            return None
        csi, estimates = self.csi, self.estimates
        channel, powers = csi.path_sketches[cast.paths], csi.path_powers[cast.paths]
        errors = csi.errors_until(cast.links, time + EDGE * duration)
        errors = np.maximum(errors, csi.errors_until(cast.links, time - EDGE * duration))
        weights = self.precoder.weights(cast, channel)
        walked = estimates.phase_walk * duration / 2
        sinr_db = self._sinr_db(cast, channel, weights, (errors + walked) * powers, waveform)
        headroom = headroom_db(sinr_db) - self._barred_db  # [listener's layer, MCS]
        hopeless = bool(headroom.max(axis=1).min() < HOPELESS_HEADROOM_DB)
        self._note(cast, not hopeless)

        aimed = (cast.roles.hears == WANTS).any(axis=0)  # the antennas, one for each wanted layer
        fade_db = FADE_DB * np.sqrt((errors * powers).sum(axis=1) / (powers.sum(axis=1) + 1e-9))
        offset_db = self.outer_loops[cast.has_nulls].offset_db
        headroom -= (fade_db[aimed] + offset_db + self.margin_db)[:, None]
        by_layer = np.full((len(weights), len(MCS_TABLE)), np.inf)
        np.minimum.at(by_layer, cast.wanted, headroom)
        sent = np.square(np.abs(weights)).sum(axis=2) @ cast.power_shares / weights.shape[2]
        is_blind = estimates.medians.fading is None and BLIND
        return Forecast(by_layer, sent.tolist(), hopeless, None if is_blind else offset_db)

    def _rates(self, casts: Sequence[Cast], waveform: Waveform) -> list[list[float]]:
        """Predict each [stream]'s bytes in a cell from half of the sketch, once CSI is fresh."""
        if not casts:
            return []
        csi = self.csi
        errors = np.minimum(csi.errors, 2 * csi.first_error) + self.fresh_csi_error
        offsets_db: list[float] = []
        sinrs_db, layers, first = [], [], 0
        for cast in casts:
            layers += [first + layer for layer in cast.wanted]
            first += len(cast.hears)
            channel = csi.path_sketches[*cast.paths, ::2]
            if self.can_try(cast):
                weights = self.precoder.weights(cast, channel)
                missed = errors[cast.links] * csi.path_powers[cast.paths]
                sinrs_db.append(self._sinr_db(cast, channel, weights, missed, waveform))
            else:
                sinrs_db.append(np.full((len(cast.wanted), channel.shape[2]), -100.0))
            offsets_db += [self.outer_loops[cast.has_nulls].offset_db] * len(cast.wanted)
        headroom = headroom_db(np.concatenate(sinrs_db)) - self._barred_db
        works = headroom.max(axis=1) >= HOPELESS_HEADROOM_DB
        headroom -= (np.array(offsets_db) + self.margin_db)[:, None]
        mcs = fastest_mcs(headroom)
        # Between equal rates, the one with more in hand loses fewer blocks.
        in_hand, by_layer = headroom[np.arange(len(mcs)), mcs], np.full(first, np.inf)
        wanted = BYTES_PER_CELL[mcs] * (1 + 1e-4 * np.where(works, in_hand, 0)) * works
        np.minimum.at(by_layer, layers, wanted)
        found, rates = [], iter(by_layer.tolist())
        for cast in casts:
            streams = [list(islice(rates, count)) for count in cast.layer_counts]
            found.append([sum(stream) * all(stream) for stream in streams])
            self._note(cast, all(found[-1]))
        return found

    def check_precoder(self, waveform: Waveform) -> None:
        """Refuse a user's precoder that has served no slot, where zero-forcing would have."""
        for cast in () if self._precoder_works else self._failed_casts:
            channel, powers = self.csi.path_sketches[cast.paths], self.csi.path_powers[cast.paths]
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
        impairments = float(estimates.phase_error), estimates.distortion, estimates.isi(waveform)
        roles = cast.roles.hears, cast.hears, cast.links
        sinr = predict_sinr(np.ascontiguousarray(channel), weights, *roles, errors, impairments)
        return 10 / math.log(10) * np.log(sinr + 1e-3)


def _best_of_each(tried: list[tuple[Cast, list[float]]]) -> tuple[int, ...]:
    """Give each stream the count of layers with which it was fastest."""
    options = (zip(rates, cast.layer_counts, strict=True) for cast, rates in tried)
    return tuple(max(stream)[1] for stream in zip(*options, strict=True))


def fastest_mcs(headroom_db: Floats) -> Indices:
    """Pick, for each row of [layer, MCS] headroom, the fastest that has some; else the safest."""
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
    remaining: list[int],
    layer_counts: tuple[int, ...],
    headroom_db: Floats,
    room: int,
    play: int,
    width: int,
) -> Burst | None:
    """Fit each stream's `remaining` bytes into `room` ± `play` symbols of `width` data cells.

    The slowest layer sets the pace. The others spend their spare time on a safer MCS.
    """
    fastest = fastest_mcs(headroom_db).tolist()
    streams = [slice(*ends) for ends in pairwise(accumulate(layer_counts, initial=0))]
    parts = [
        n for size, at in zip(remaining, streams, strict=True) for n in split(size, fastest[at])
    ]
    needed, slowest = max(
        (coding.symbol_count(size, MCS_TABLE[mcs]), mcs)
        for size, mcs in zip(parts, fastest, strict=True)
    )
    cells = needed
    if cells > (room + play) * width:
        cells = room * width // BLOCK_CELLS[slowest] * BLOCK_CELLS[slowest]
        if cells <= 0 or room < play:
            return None
    data_symbols, progress = -(-cells // width), cells / needed
    cells = data_symbols * width

    chosen = []
    for size, best, margins_db in zip(parts, fastest, headroom_db, strict=True):
        keeps_up = (progress * size / cells <= BYTES_PER_CELL) & (margins_db > margins_db[best])
        safest_first = sorted(keeps_up.nonzero()[0].tolist(), key=margins_db.item, reverse=True)
        fitting = (at for at in safest_first if fitting_bytes(size, at, cells) >= progress * size)
        chosen.append(next(fitting, best))
    for size, at in zip(remaining, streams, strict=True):  # other rates split a stream otherwise
        if (
            sum(map(fitting_bytes, split(size, chosen[at]), chosen[at], repeat(cells)))
            < progress * size
        ):
            chosen[at] = fastest[at]
    return Burst(data_symbols, layer_counts, tuple(chosen))
