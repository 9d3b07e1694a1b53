"""Link adaptation: the choice of MCS, in two steps.

1. Predict each subcarrier's SINR from the CSI, its error and the impairments, and map those to an
   effective SINR by mean mutual information (`phy.coding.quality`).
2. Take off an offset, which an outer loop holds at a target block error rate (BLER).

A layer's **headroom** at an MCS is what then remains above that MCS's threshold.
"""

import math
from collections import deque
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np

from mac.ofdm.coordinator.csi import Csi
from mac.ofdm.coordinator.layers import Rates, best_layers
from mac.ofdm.protocol.cast import Cast, cast_of, most_layers
from mac.ofdm.protocol.channels import Precoder
from mac.ofdm.protocol.segment import BLOCK_CELLS
from mac.settings import LinkSettings
from mac.slots import SlotShape
from phy.arrays import Bytes, Complex, Floats, Indices
from phy.coding.mcs import MCS_TABLE, mcs_named
from phy.coding.quality import information_curves, write_headroom
from phy.errors import BadInput
from phy.kernels.jit import kernel
from phy.ofdm.waveform import Waveform
from phy.precoding import PRECODERS
from phy.precoding.precoders import WANTS
from phy.precoding.sinr import predict_sinr

BYTES_PER_CELL = np.array([mcs.block_bytes for mcs in MCS_TABLE]) / BLOCK_CELLS

TARGET_BLER = 0.04
LOOP_GAIN_DB = 3.0  # for each unit of BLER off the target
LOOP_BLOCKS = 100  # fewer than these in a step count for less
OFFSET_RANGE_DB = (-0.5, 12.0)
FADE_DB = 2.0  # a link is taken to have faded by this, times the square root of its CSI's error
HOPELESS_HEADROOM_DB = -1.0  # at the slowest MCS
CLEAR_HEADROOM_DB = 3.0


class OuterLoop:
    """offset ← offset + gain·(BLER - target), once for each batch of reports."""

    def __init__(self) -> None:
        self.offset_db = self._used_db = 0.0
        self._blocks = self._lost = 0

    def count(self, blocks: int, lost: int, used_db: float) -> None:
        self._blocks, self._lost, self._used_db = self._blocks + blocks, self._lost + lost, used_db

    def step(self) -> None:
        surplus = (self._lost - TARGET_BLER * self._blocks) / max(self._blocks, LOOP_BLOCKS)
        # Bursts that were in flight together show the same shortfall, so their steps do not add.
        since_db = max(self.offset_db - self._used_db, 0)
        step_db = min(LOOP_GAIN_DB * surplus, max(LOOP_GAIN_DB * surplus - since_db, 0))
        self.offset_db = min(max(self.offset_db + step_db, OFFSET_RANGE_DB[0]), OFFSET_RANGE_DB[1])
        self._blocks = self._lost = 0


class Forecast(NamedTuple):
    cast: Cast
    headroom_db: Floats  # [layer, MCS], at the layer's worst listener
    fastest: list[int]  # [layer], the MCS that has any headroom; else the safest
    reach_db: list[float]  # [layer], the most headroom before the offset and margins
    powers: list[float]  # [layer], over one node's full power
    offset_db: float

    @property
    def hopeless(self) -> bool:
        return min(self.reach_db) < HOPELESS_HEADROOM_DB


class LinkAdaptation:
    """`forecast` chooses a burst's layers and MCSs. `bytes_per_cell` does so for planners."""

    def __init__(self, settings: LinkSettings, csi: Csi) -> None:
        self.csi, self.estimates, self.margin_db = csi, csi.estimates, settings.rate_margin_db
        self.precoder = Precoder.of(settings)
        self.outer_loops = OuterLoop(), OuterLoop()  # without and with nulls
        self._barred_db = barred_db(settings)
        self._precoder_works = self.precoder.plugin.built_in
        self._failed_casts: deque[Cast] = deque(maxlen=16)  # until the precoder has once worked

    def forecast(
        self, shape: SlotShape, waveform: Waveform, time: float, duration: float, margin_db: float
    ) -> Forecast | None:
        """Predict a burst whose middle is at `time`. None if its links are unknown or barred."""
        csi, antennas = self.csi, self.csi.air.antennas
        cast = cast_of(shape, antennas, most_layers(shape, antennas))
        if not self._can_try(cast):
            return None
        errors = csi.errors_at(cast.links, time) + self.estimates.phase_walk * duration / 2
        if max(cast.layer_counts) > 1:
            rates_of = partial(self._rates, waveform, errors)
            cast, _ = best_layers(shape, antennas, rates_of, BYTES_PER_CELL[-1])
        return self._predict(cast, waveform, errors, margin_db)

    def bytes_per_cell(
        self, shape: SlotShape, waveform: Waveform, errors: Floats
    ) -> tuple[Cast, Rates]:
        """Predict a slot's layers and rates, if each [listener, sender]'s CSI has such errors."""
        antennas = self.csi.air.antennas
        cast = cast_of(shape, antennas, most_layers(shape, antennas))
        if not self._can_try(cast):
            return cast, [0.0] * len(shape)
        rates_of = partial(self._rates, waveform, errors[cast.links])
        cast, rates = best_layers(shape, antennas, rates_of, BYTES_PER_CELL[-1])
        return cast, rates if all(rates) else [0.0] * len(shape)

    def check_precoder(self, waveform: Waveform) -> None:
        """Refuse a user's precoder that has served no slot, where zero-forcing would have."""
        for cast in () if self._precoder_works else self._failed_casts:
            zero_forcing = self.precoder._replace(plugin=PRECODERS.load("zf"))
            errors = 0 * self.csi.errors[cast.links]
            found = self._predict(cast, waveform, errors, precoder=zero_forcing)
            if min(found.reach_db) > CLEAR_HEADROOM_DB:
                raise BadInput(
                    f"The precoder {self.precoder.plugin} never works: with its weights no MCS "
                    "gets through, where zf's would. Check that they are not zero or tiny, and "
                    "that they null the listeners that roles.hears marks with 2."
                )

    def _can_try(self, cast: Cast) -> bool:
        is_allowed = self.estimates.coherent or not cast.joint
        return is_allowed and (self.csi.is_whole or bool(self.csi.known[cast.links].all()))

    def _rates(self, waveform: Waveform, errors: Floats, cast: Cast) -> Rates:
        """Half of the subcarriers are enough to choose by. A stream needs all its layers."""
        found = self._predict(cast, waveform, errors, stride=2)
        # Between equal rates, the one with more in hand loses fewer blocks.
        layers = (
            BYTES_PER_CELL.item(mcs) * (1 + 1e-4 * reach_db) * (reach_db >= HOPELESS_HEADROOM_DB)
            for mcs, reach_db in zip(found.fastest, found.reach_db, strict=True)
        )
        return [sum(some := list(islice(layers, n))) * all(some) for n in cast.layer_counts]

    def _predict(
        self,
        cast: Cast,
        waveform: Waveform,
        errors: Floats,
        margin_db: float = 0.0,
        stride: int = 1,
        precoder: Precoder | None = None,
    ) -> Forecast:
        """`errors` are of each [antenna, port]'s CSI, over its power."""
        estimates, offset_db = self.estimates, self.outer_loops[cast.has_nulls].offset_db
        channel = np.ascontiguousarray(self.csi.path_sketches[*cast.paths, ::stride])
        weights = (precoder or self.precoder).weights(cast, channel)
        impairments = float(estimates.phase_error), estimates.distortion, estimates.isi(waveform)
        roles, margin_db = (cast.roles.hears, cast.hears, cast.links), margin_db + self.margin_db
        tables = information_curves(), self._barred_db
        headroom_db, fastest, found = _headroom(
            channel, weights, roles, errors, impairments, tables, offset_db + margin_db
        )
        reach_db, powers = found.tolist()
        forecast = Forecast(cast, headroom_db, fastest.tolist(), reach_db, powers, offset_db)
        if cast.precoded and not (self._precoder_works or precoder):
            self._precoder_works = not forecast.hopeless
            self._failed_casts.append(cast)
        return forecast


@kernel
def _headroom(
    channel: Complex,
    weights: Complex,
    roles: tuple[Bytes, Bytes, tuple[Indices, Indices]],
    errors: Floats,
    impairments: tuple[float, float, float],
    tables: tuple[Floats, Floats],
    margin_db: float,
) -> tuple[Floats, Indices, Floats]:
    """Give a `Forecast`'s headroom, its fastest MCSs, and its reach over its powers."""
    (aims, hears, nodes), (curves, barred_db), (layers, ports, width) = roles, tables, weights.shape
    missed, powers = np.zeros(errors.shape), np.zeros(len(channel))
    for antenna, port, subcarrier in np.ndindex(channel.shape):
        path = channel[antenna, port, subcarrier]
        powers[antenna] += (path.real**2 + path.imag**2) / width
        missed[antenna, port] += (path.real**2 + path.imag**2) / width * errors[antenna, port]
    sinr, row = predict_sinr(channel, weights, aims, hears, nodes, missed, impairments), 0

    headroom_db, one_db = np.full((layers, len(curves)), np.inf), np.empty(len(curves))
    for antenna, layer in np.ndindex(len(channel), layers):
        if aims[layer, antenna] == WANTS:
            for subcarrier in range(width):
                sinr[row, subcarrier] = 10 * math.log10(sinr[row, subcarrier] + 1e-3)
            write_headroom(sinr[row], curves, one_db)
            fade_db, row = (
                FADE_DB * math.sqrt(missed[antenna].sum() / (powers[antenna] + 1e-9)),
                row + 1,
            )
            for mcs in range(len(curves)):
                headroom_db[layer, mcs] = min(headroom_db[layer, mcs], one_db[mcs] - fade_db)

    fastest, found = np.zeros(layers, np.int64), np.zeros((2, layers))
    for layer in range(layers):
        best, found[0, layer] = -np.inf, -np.inf
        for mcs in range(len(curves)):
            found[0, layer] = max(found[0, layer], headroom_db[layer, mcs] - barred_db[mcs])
            headroom_db[layer, mcs] -= barred_db[mcs] + margin_db
            left_db = headroom_db[layer, mcs]
            score = (BYTES_PER_CELL[mcs] if left_db >= 0 else 0.0) + 1e-9 * left_db
            if score > best:
                best, fastest[layer] = score, mcs
        for port in range(ports):
            antennas = 0
            for other in nodes[1]:
                antennas += other == nodes[1][port]
            for weight in weights[layer, port]:
                found[1, layer] += (weight.real**2 + weight.imag**2) / (width * antennas)
    return headroom_db, fastest, found


def barred_db(settings: LinkSettings) -> Floats:
    """Give each MCS an infinite handicap if the settings rule it out, and otherwise none."""
    if settings.mcs:
        allowed = np.arange(len(MCS_TABLE)) == mcs_named(settings.mcs).index
    else:
        top = BYTES_PER_CELL[mcs_named(settings.top_mcs).index] if settings.top_mcs else np.inf
        allowed = top >= BYTES_PER_CELL
    return np.where(allowed, 0.0, np.inf)
