"""How far a fading channel is above what each MCS needs, by mean mutual information."""

from functools import cache

import numpy as np

from phy.arrays import Floats
from phy.coding.mcs import MCS_TABLE

SNR_GRID_DB = np.arange(-20.0, 46.0)

# Information for each coded bit at which about 1 % of blocks fail in `indoor` fading, by code
# rate; `python benchmarks/rate_thresholds.py` measures it.
NEEDED_INFORMATION = {"1/2": 0.605, "2/3": 0.753, "3/4": 0.827, "5/6": 0.895}


@cache
def bit_information(bits_per_symbol: int) -> Floats:
    """Give the mean information in one bit of Gray-coded QAM, over SNR_GRID_DB."""
    rail_bits = max(1, bits_per_symbol // 2)
    index = np.arange(2**rail_bits)
    levels = 2.0 * index - index[-1]
    levels /= np.sqrt(np.mean(levels**2) * (1 if bits_per_symbol == 1 else 2))
    labels = (index ^ index >> 1)[:, None] >> np.arange(rail_bits) & 1  # [level, bit]
    agrees = labels[:, None] == labels[None]  # [sent, level, bit]
    nodes, node_weights = np.polynomial.hermite.hermgauss(12)
    gaps = np.subtract.outer(levels, levels) * 10 ** (SNR_GRID_DB / 20)[:, None, None]
    likelihood = np.exp(-((gaps[:, :, None] + nodes[:, None]) ** 2))  # [snr, sent, node, level]
    share = np.einsum("snql,nlb->snqb", likelihood, agrees) / likelihood.sum(-1, keepdims=True)
    return 1 + np.einsum("snqb,q->s", np.log2(share), node_weights) / (np.sqrt(np.pi) * labels.size)


@cache
def _tables() -> list[tuple[Floats, list[int], Floats]]:
    """For each modulation: its information curve, its places in MCS_TABLE, their needs in dB."""
    tables = []
    for bits in sorted({mcs.bits_per_symbol for mcs in MCS_TABLE}):
        # The slight tilt keeps the curve invertible where it has saturated.
        curve = np.maximum.accumulate(bit_information(bits)) + 1e-6 * SNR_GRID_DB
        places = [at for at, mcs in enumerate(MCS_TABLE) if mcs.bits_per_symbol == bits]
        needed = [NEEDED_INFORMATION[str(MCS_TABLE[at].code_rate)] for at in places]
        tables.append((curve, places, np.interp(needed, curve, SNR_GRID_DB)))
    return tables


def headroom_db(sinr_db: Floats) -> Floats:
    """Give [listener, MCS] margins for [listener, carrier] SINRs; below 0, blocks will fail."""
    headroom = np.empty((len(sinr_db), len(MCS_TABLE)))
    for curve, places, needed_db in _tables():
        information = np.interp(sinr_db, SNR_GRID_DB, curve).sum(axis=1) / sinr_db.shape[1]
        headroom[:, places] = np.interp(information, curve, SNR_GRID_DB)[:, None] - needed_db
    return headroom
