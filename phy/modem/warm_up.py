"""Load or compile the link's kernels before the first beacon, while no radio is waiting."""

from functools import cache

import numpy as np

from phy import coding
from phy.coding.mcs import MCS_TABLE
from phy.ofdm.transmit import lay_out, sender_grids
from phy.ofdm.waveform import Waveform
from phy.radio.interface import Capture, RadioInfo
from phy.receiver.arrivals import arrivals
from phy.receiver.equaliser import lone_stream
from phy.receiver.slot import SlotReceiver
from phy.receiver.smoothing import estimate
from phy.sync.burst import SyncBurst


@cache
def warm_up(waveform: Waveform) -> None:
    sync = SyncBurst(waveform, RadioInfo(20e6, 2.4e9, 0))
    sync.acquire(Capture(0, np.pad(sync.samples(), 100)))

    mcs, streams = MCS_TABLE[0], lone_stream(len(waveform.carriers))
    cells = lay_out(waveform, [coding.encode(np.zeros(1, np.uint8), mcs)], 8)
    sizes, own = np.array([[waveform.training_symbols(1), 8, 1, 1]]), np.array([[0]])
    grid = sender_grids(waveform, sizes, own, streams.weights.ravel(), own[0] == 0, cells.ravel())[
        0
    ]
    receiver = SlotReceiver(waveform, estimate)
    symbols, sinr, heard = receiver.receive(grid, np.arange(float(len(grid))), [1], streams, 1.0)
    coding.decode(symbols, sinr, 1, mcs)
    arrivals(heard, streams.weights, heard.channels)
