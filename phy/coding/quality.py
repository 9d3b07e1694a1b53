"""How far a fading channel is above what each MCS needs, by mean mutual information."""

from functools import cache

import numpy as np
from numba import types

from phy.arrays import Floats
from phy.coding.mcs import MCS_TABLE
from phy.kernels import simd
from phy.kernels.jit import kernel, subkernel

SNR_GRID_DB = np.arange(-25.0, 51.0)

NEEDED_INFORMATION = {"1/2": 0.592, "2/3": 0.747, "3/4": 0.819, "5/6": 0.890}
"""Information in each coded bit at which 1 % of blocks fail, by code rate.

It holds for every modulation and channel, if subcarriers are filled in `carrier_order`.
`python benchmarks/rate_thresholds.py` measures it.
"""

_NEEDED = np.array([NEEDED_INFORMATION[str(mcs.code_rate)] for mcs in MCS_TABLE])
_LOWEST_DB, _HIGHEST_DB = -40, 80
_BINS = _HIGHEST_DB - _LOWEST_DB
_MOST_HEADROOM_DB = 100
_LANES = 8
_load = simd.loader(types.float32, _LANES)


@cache
def bit_information(bits_per_symbol: int) -> Floats:
    """The mean mutual information of one bit of Gray-coded QAM, at each of `SNR_GRID_DB`.

    It is 1 + E[log₂ P(sent bit | received symbol)], averaged over the bits of a symbol.

    >>> round(float(np.interp(0.187, SNR_GRID_DB, bit_information(2))), 2)
    0.5
    """
    axis_bits = max(1, bits_per_symbol // 2)
    index = np.arange(2**axis_bits)
    levels = 2.0 * index - index[-1]
    levels /= np.sqrt(np.mean(levels**2) * (1 if bits_per_symbol == 1 else 2))
    labels = (index ^ index >> 1)[:, None] >> np.arange(axis_bits) & 1  # [level, bit]
    sent = index[: len(index) // 2]  # the others are their mirror images
    agrees = (labels[sent, None] == labels).astype(np.float32)  # [sent, level, bit]
    nodes, node_weights = np.polynomial.hermite.hermgauss(12)
    gaps = np.subtract.outer(levels[sent], levels) * 10 ** (SNR_GRID_DB / 20)[:, None, None]
    distance = gaps[:, :, None].astype(np.float32) + nodes[:, None].astype(np.float32)
    likelihood = np.exp(-np.minimum(distance**2, 60))  # [snr, sent, node, level]
    share = likelihood @ agrees / likelihood.sum(-1, keepdims=True)  # [snr, sent, node, bit]
    return 1 + np.log2(share).mean(axis=(1, 3)) @ node_weights / np.sqrt(np.pi)


@cache
def information_curves() -> Floats:
    """[MCS, whole dB]: each one's bit information less its need, for `write_headroom`."""
    reach = _MOST_HEADROOM_DB + 1
    grid_db = np.arange(_LOWEST_DB - reach, _HIGHEST_DB + reach + _LANES)
    curves = [
        np.interp(grid_db, SNR_GRID_DB, bit_information(m.bits_per_symbol)) for m in MCS_TABLE
    ]
    return (np.array(curves) - _NEEDED[:, None]).astype(np.float32)


def headroom_db(sinr_db: Floats) -> Floats:
    """By how many dB all of a listener's SINRs may fall before each MCS loses 1 % of its blocks.

    Takes [listener, subcarrier] and gives [listener, MCS]. The headroom h solves
    mean I(sinr_db - h) = `NEEDED_INFORMATION`, where I is `bit_information`. So raising every
    SINR by x dB raises every headroom by x dB, in fading too, and corrections can be added later.

    >>> from phy.coding.mcs import mcs_named
    >>> sinr_db = np.array([[10.0, 20.0], [13.0, 23.0]])
    >>> headroom_db(sinr_db)[:, mcs_named("16qam-1/2").index].round(1).tolist()
    [8.3, 11.3]
    """
    return _headroom_db(np.ascontiguousarray(sinr_db, np.float64), information_curves())


@kernel
def _headroom_db(sinr_db: Floats, curves: Floats) -> Floats:
    headroom = np.empty((len(sinr_db), len(curves)))
    for listener in range(len(sinr_db)):
        write_headroom(sinr_db[listener], curves, headroom[listener])
    return headroom


@subkernel
def _surplus(counts: Floats, low: int, high: int, curves: Floats, mcs: int, drop_db: int) -> float:
    """The subcarriers' total information over what they need, once all drop by `drop_db`."""
    at = mcs * curves.shape[1] + _MOST_HEADROOM_DB + 1 - drop_db
    total = _load(counts, low) * _load(curves, at + low)
    for level in range(low + _LANES, high, _LANES):
        total = total + _load(counts, level) * _load(curves, at + level)
    return simd.total(total)


@kernel
def write_headroom(sinr_db: Floats, curves: Floats, headroom: Floats) -> None:
    """`headroom_db` of one listener, for kernels. `curves` is `information_curves()`."""
    counts = np.empty(_BINS + 2 * _LANES, np.float32)  # subcarriers at each whole dB
    for level in range(len(counts)):
        counts[level] = 0
    low, high = _BINS, 0
    for subcarrier in range(len(sinr_db)):
        place = (
            min(sinr_db[subcarrier] - _LOWEST_DB, _BINS)
            if sinr_db[subcarrier] > _LOWEST_DB
            else 0.0
        )
        level = int(place)
        counts[np.uint64(level)] += level + 1 - place
        counts[np.uint64(level + 1)] += place - level
        low, high = min(low, level), max(high, level + 2)

    drop = (low + high) // 2 + _LOWEST_DB
    for mcs in range(len(curves)):
        # Walk from the last MCS's answer to the whole numbers on either side of this one's.
        here = _surplus(counts, low, high, curves, mcs, drop)
        step = 1 if here > 0 else -1
        there = _surplus(counts, low, high, curves, mcs, drop + step)
        while (there > 0) == (here > 0) and abs(drop + step) < _MOST_HEADROOM_DB:
            drop, here = drop + step, there
            there = _surplus(counts, low, high, curves, mcs, drop + step)
        crossed = (there > 0) != (here > 0)
        headroom[mcs] = drop + step * (here / (here - there) if crossed else 0)
