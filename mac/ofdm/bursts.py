"""Cut a slot into bursts that fit the rounds."""

import numpy as np

from mac.ofdm.messages import Burst
from mac.ofdm.rates import BLOCK_CELLS, BYTES_PER_CELL, fastest_mcs
from phy import coding
from phy.arrays import Floats
from phy.coding.mcs import MCS_TABLE

SHORTEST_FRAGMENT_CELLS = 2000  # less of a long slot is not worth its training


def plan_burst(
    remaining: list[int], headroom_db: Floats, room_symbols: int, carrier_count: int
) -> Burst | None:
    """Fit as much of each stream's `remaining` bytes as the room allows; None if too little fits.

    The slowest stream sets the pace. The others spend their spare time on a safer MCS.
    """
    fastest = fastest_mcs(headroom_db)
    needed = [
        coding.symbol_count(size, MCS_TABLE[mcs])
        for size, mcs in zip(remaining, fastest, strict=True)
    ]
    slowest = int(np.argmax(needed))
    cells = needed[slowest]
    if cells > room_symbols * carrier_count:
        block_cells = int(BLOCK_CELLS[fastest[slowest]])
        cells = room_symbols * carrier_count // block_cells * block_cells
        if cells <= 0 or room_symbols * carrier_count < SHORTEST_FRAGMENT_CELLS:
            return None
    data_symbols = -(-cells // carrier_count)
    progress = cells / needed[slowest]
    cells = data_symbols * carrier_count

    chosen, sizes = [], []
    for size, best, margins_db in zip(remaining, fastest, headroom_db, strict=True):
        keeps_up = (cells * BYTES_PER_CELL >= progress * size) & (margins_db > margins_db[best])
        safest_first = sorted(np.flatnonzero(keeps_up).tolist(), key=lambda at: -margins_db[at])
        mcs = next((at for at in safest_first if _fit(size, at, cells) >= progress * size), best)
        chosen.append(mcs)
        sizes.append(_fit(size, mcs, cells))
    return Burst(data_symbols, bytes(chosen), tuple(sizes))


def _fit(size: int, mcs: int, cells: int) -> int:
    """Count the bytes that go into the cells: all of them, or else whole blocks."""
    if coding.symbol_count(size, MCS_TABLE[mcs]) <= cells:
        return size
    return cells // int(BLOCK_CELLS[mcs]) * MCS_TABLE[mcs].block_bytes
