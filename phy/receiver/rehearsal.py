"""Load or compile the link's kernels before the first beacon, while no radio is waiting."""

from functools import cache

import numpy as np

from phy import coding
from phy.coding.mcs import MCS_TABLE
from phy.coding.quality import headroom_db
from phy.ofdm.training import repeated_training
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import WANTS, Roles, precode, predict_sinr
from phy.radio.interface import Capture, RadioInfo
from phy.receiver.memory import ChannelMemory
from phy.receiver.slot import equalise, estimate_senders
from phy.sync.burst import SyncBurst


@cache
def rehearse(waveform: Waveform) -> None:
    sync = SyncBurst(waveform, RadioInfo(20e6, 2.4e9, 0))
    sync.acquire(Capture(0, np.pad(sync.samples(), 100)))

    channel = np.ones((1, 1, len(waveform.data_columns)), np.complex64)
    roles = Roles(np.ones((1, 1), np.uint8), np.full((1, 1), WANTS, np.uint8))
    weights = precode(channel, roles)
    headroom_db(predict_sinr(channel, weights, roles.hears, 0.0, 0.0))

    grid = repeated_training(waveform, 3)
    senders = estimate_senders(waveform, grid, np.arange(3.0), [1], ChannelMemory(waveform), 1.0)
    equalise(waveform, channel[0], senders, weights, roles.hears[0], channel[:0])

    symbols = coding.encode(np.zeros(1, np.uint8), MCS_TABLE[0])
    coding.decode(symbols, np.ones(len(symbols), np.float32), 1, MCS_TABLE[0])
