"""Which cells of a burst hold training, pilots and data.

A burst opens with training symbols, and data symbols follow. Each known cell belongs to one sender,
and the others are silent there. Known cells are never precoded: a listener estimates each sender's
own channel, which is smooth and lasts from burst to burst, and applies the weights itself.
"""

import math
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from phy.arrays import Complex, Indices
from phy.coding.interleaving import carrier_order
from phy.kernels.jit import kernel_part
from phy.ofdm.waveform import Waveform

TRAINING, DATA, SENDERS, STREAMS = range(4)
"""The columns of bursts' sizes: their symbols of each kind, their senders and their streams."""


class Pattern(NamedTuple):
    """The tables of the data symbols repeat: symbol s takes row s mod their length."""

    training: Complex  # [sender, symbol, subcarrier]
    pilots: Complex  # [sender, symbol, pilot]
    pilot_columns: Indices  # [symbol, pilot]
    data_columns: Indices  # [symbol, cell], in the order that they are filled


def _pattern(*tables: ArrayLike) -> Pattern:
    kinds = np.complex64, np.complex64, np.uint16, np.uint16
    return Pattern(*(np.array(t, kind, order="C") for t, kind in zip(tables, kinds, strict=True)))


@cache
def frame_pattern(waveform: Waveform) -> Pattern:
    """One sender, with two training symbols and 802.11's fixed pilots."""
    columns = [waveform.pilot_columns], [waveform.data_columns]
    return _pattern(np.tile(waveform.training, (1, 2, 1)), waveform.pilot_cycle[None], *columns)


@lru_cache(maxsize=64)
def slot_pattern(waveform: Waveform, sender_count: int) -> Pattern:
    """Senders take turns along the subcarriers, and their pilots sweep the band as symbols pass.

    Each sends its known cells with `sender_count` times the power, and so keeps its mean power.
    """
    values = waveform.training * math.sqrt(sender_count)
    columns, senders = np.arange(len(values)), np.arange(sender_count)[:, None, None]
    rows = waveform.training_symbols(sender_count)
    owners = (columns + np.arange(rows)[:, None] * sender_count // rows) % sender_count

    spacing = waveform.pilot_spacing
    turns, shifts = np.divmod(carrier_order(spacing * sender_count)[:, None], spacing)
    pilots = np.arange(len(waveform.pilot_columns))
    pilot_columns = shifts + spacing * pilots
    others = np.nonzero(columns % spacing != shifts)[1].reshape(len(shifts), -1)
    return _pattern(
        values * (owners == senders),
        values[pilot_columns] * ((pilots - turns) % sender_count == senders),
        pilot_columns,
        others[:, carrier_order(others.shape[1])],
    )


@lru_cache(maxsize=32)
def slot_patterns(waveform: Waveform, sender_counts: frozenset[int]) -> tuple[np.ndarray, ...]:
    """Stack the rows of several patterns' tables, so that one call can take mixed bursts.

    Last come the bounds of each one's rows, as [sender count, table, start or stop].
    """
    counts, stacks = sorted(sender_counts), []
    bounds = np.zeros((counts[-1] + 1, len(Pattern._fields), 2), np.int64)
    for at, tables in enumerate(zip(*(slot_pattern(waveform, n) for n in counts), strict=True)):
        rows = [table.reshape(-1, table.shape[-1]) for table in tables]
        bounds[counts, at] = list(pairwise(accumulate(map(len, rows), initial=0)))
        stacks.append(np.concatenate(rows))
    return *stacks, bounds


@kernel_part
def pattern_of(patterns: tuple[np.ndarray, ...], sender_count: int) -> Pattern:
    """Pick one of the `slot_patterns`."""
    training, pilots, pilot_columns, data_columns, bounds = patterns
    own = bounds[sender_count]
    return Pattern(
        training[own[0, 0] : own[0, 1]].reshape(sender_count, -1, training.shape[1]),
        pilots[own[1, 0] : own[1, 1]].reshape(sender_count, -1, pilots.shape[1]),
        pilot_columns[own[2, 0] : own[2, 1]],
        data_columns[own[3, 0] : own[3, 1]],
    )
