"""The length of a slot's next burst, and each layer's MCS in it."""

import math
from itertools import accumulate, pairwise

import numpy as np

from mac.ofdm.coordinator.adaptation import Forecast
from mac.ofdm.protocol.messages import Burst
from mac.ofdm.protocol.segment import fitting_bytes, split
from phy.arrays import Floats, Indices
from phy.coding.blocks import BLOCK_BYTES, BLOCK_SYMBOLS
from phy.kernels.jit import kernel, subkernel


def plan_burst(
    remaining: list[int], forecast: Forecast, room: int, play: int, width: int
) -> Burst | None:
    """Fit each stream's `remaining` bytes into `room` ± `play` symbols of `width` data cells.

    The slowest layer sets the pace. The others spend their spare time on a safer MCS.
    """
    counts, fastest, parts = forecast.cast.layer_counts, forecast.fastest, remaining
    streams = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
    if is_layered := len(fastest) > len(remaining):
        parts = [
            n for size, at in zip(parts, streams, strict=True) for n in split(size, fastest[at])
        ]
    table = np.array([parts, fastest])
    data_symbols, progress = _pace(table, forecast.headroom_db, room, play, width)
    if not data_symbols:
        return None
    chosen, cells = table[1].tolist(), data_symbols * width
    for size, at in zip(remaining, streams, strict=True) if is_layered else ():
        # Other rates split a stream otherwise, and may not carry as much.
        pairs = zip(split(size, chosen[at]), chosen[at], strict=True)
        if sum(fitting_bytes(part, mcs, cells) for part, mcs in pairs) < progress * size:
            chosen[at] = fastest[at]
    return Burst(data_symbols, counts, tuple(chosen))


@kernel
def _pace(
    table: Indices, headroom_db: Floats, room: int, play: int, width: int
) -> tuple[int, float]:
    """Give the data symbols, and the share of the bytes that they carry.

    `table` has each [layer]'s bytes, and under them its fastest MCS, which is made safer.
    """
    sizes, chosen = table[0], table[1]
    needed, slowest = 0, 0
    for layer in range(len(sizes)):
        if _cells(sizes[layer], chosen[layer]) > needed:
            needed, slowest = _cells(sizes[layer], chosen[layer]), chosen[layer]
    block_cells = _cells(BLOCK_BYTES[slowest], slowest)
    cells = needed
    if cells > (room + play) * width:
        cells = room * width // block_cells * block_cells
        if cells <= 0 or room < play:
            return 0, 0.0
    data_symbols, progress = -(-cells // width), cells / needed
    for layer in range(len(sizes)):
        for mcs in range(len(BLOCK_BYTES)):
            blocks = math.ceil(progress * sizes[layer] / BLOCK_BYTES[mcs])
            due = min(blocks * BLOCK_BYTES[mcs], sizes[layer])
            keeps_up = _cells(due, mcs) <= data_symbols * width
            if keeps_up and headroom_db[layer, mcs] > headroom_db[layer, chosen[layer]]:
                chosen[layer] = mcs
    return data_symbols, progress


@subkernel
def _cells(size: int, mcs: int) -> int:
    full = BLOCK_BYTES[mcs]
    return size // full * BLOCK_SYMBOLS[mcs, full] + BLOCK_SYMBOLS[mcs, size % full]
