"""Cut a slot into bursts that fit the rounds."""

from mac.ofdm.messages import Burst
from mac.ofdm.rates import BYTES_PER_CELL, fastest_mcs
from mac.ofdm.segment import BLOCK_CELLS, fitting_bytes
from phy import coding
from phy.arrays import Floats
from phy.coding.mcs import MCS_TABLE

STRETCH = 0.25  # of a round: it may be so much longer or shorter, to end with a slot


def plan_burst(
    remaining: list[int], headroom_db: Floats, room: int, play: int, carrier_count: int
) -> Burst | None:
    """Fit each stream's `remaining` bytes into `room` ± `play` data symbols, as far as they go.

    The slowest stream sets the pace. The others spend their spare time on a safer MCS.
    """
    fastest = fastest_mcs(headroom_db).tolist()
    needed, slowest = max(
        (coding.symbol_count(size, MCS_TABLE[mcs]), mcs)
        for size, mcs in zip(remaining, fastest, strict=True)
    )
    cells = needed
    if cells > (room + play) * carrier_count:
        cells = room * carrier_count // BLOCK_CELLS[slowest] * BLOCK_CELLS[slowest]
        if cells <= 0 or room < play:
            return None
    data_symbols = -(-cells // carrier_count)
    progress = cells / needed
    cells = data_symbols * carrier_count

    chosen = []
    for size, best, margins_db in zip(remaining, fastest, headroom_db, strict=True):
        keeps_up = (progress * size / cells <= BYTES_PER_CELL) & (margins_db > margins_db[best])
        safest_first = sorted(keeps_up.nonzero()[0].tolist(), key=margins_db.item, reverse=True)
        fitting = (at for at in safest_first if fitting_bytes(size, at, cells) >= progress * size)
        chosen.append(next(fitting, best))
    return Burst(data_symbols, tuple(chosen))
