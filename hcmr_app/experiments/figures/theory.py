"""What theory says beside a measured curve. It never runs a user's code."""

import math

import numpy as np
from scipy.special import logsumexp, ndtr

from hcmr_app.experiments.cases import Link
from hcmr_app.experiments.figures.charts import Chart
from hcmr_app.experiments.figures.drawing import Panel
from hcmr_app.experiments.figures.style import GUIDE, Pen
from hcmr_app.experiments.table import Cell
from hcmr_app.planning.placement import outline
from mac.schemes import SCHEMES
from phy.arrays import Floats
from phy.coding.mcs import CODEWORD_BITS, Mcs, mcs_named
from phy.ofdm.waveform import DEFAULT_WAVEFORM

type Pairs = list[tuple[float, float]]
type Runs = list[tuple[float, Cell]]  # by their places on the x axis

RECORDED = {  # each point's own theory: its column, and its name in a legend
    "gain": ("load_ratio", "ratio of loads"),
    "measured_load": ("load", "planned"),
    "raw_ber": ("textbook_ber", "textbook"),
}
ISOLATED = "isolated groups (Remark 2)", Pen("0.3", dashes=(0, (8, 2.5)))
QUADRATURE_POINTS = 40
# Noise fills the whole band, and signal only the used carriers.
CARRIER_OVER_SAMPLE_SNR = DEFAULT_WAVEFORM.fft_size / len(DEFAULT_WAVEFORM.carriers)


def beside(panel: Panel, name: str, pen: Pen, metric: str, runs: Runs, chart: Chart) -> None:
    """Draw a curve's theory, if it has one, as a pale line."""
    key, pairs, first = "", [], runs[0][1]
    if metric in RECORDED:
        column, key = RECORDED[metric]
        pairs = [(x, cell.mean(column)) for x, cell in runs if cell.samples(column)]
    elif metric == "frame_loss" and chart.x == "snr" and first["awgn"]:
        key, pairs = f"best code of {CODEWORD_BITS} bits", _best_code(first)
    elif metric in ("chunk_count", "slot_count") and chart.x == "nodes":
        key, pairs = "planned for even values", _counted(first, chart, metric)
    if pairs:
        panel.line(name, pairs, pen.pale)
        panel.drawing.keys[key] = Pen(GUIDE).pale
    if metric == "measured_load" and chart.x == "speed_ratio" and not panel.has(ISOLATED[0]):
        least = [(x, min(cell.cluster.shares), cell["nodes"]) for x, cell in runs]
        isolated = [(x, float((1 - share) / share / nodes)) for x, share, nodes in least if share]
        panel.line(ISOLATED[0], isolated, ISOLATED[1])
        panel.drawing.keys[ISOLATED[0]] = ISOLATED[1]


def _counted(run: Cell, chart: Chart, metric: str) -> Pairs:
    """Count a built-in scheme's plan on every cluster, also where it is too large to run."""
    clusters = {cell["nodes"]: cell.cluster for cell in chart.cells}
    if run["scheme"] not in SCHEMES.built_in or len({c.cluster for c in chart.cells}) > len(
        clusters
    ):
        return []
    plans = {k: outline(run["scheme"], clusters[k], run["max_listeners"]) for k in sorted(clusters)}
    return [(nodes, float(getattr(plan, metric))) for nodes, plan in plans.items()]


def _best_code(run: Cell) -> Pairs:
    """No code passes Shannon's limit, and the best is within a few dB of it."""
    mcs = mcs_named(run["mcs"] or Link().mcs)
    snr = 2 ** float(mcs.bits_per_symbol * mcs.code_rate) - 1
    snrs_db = 10 * math.log10(snr / CARRIER_OVER_SAMPLE_SNR) + np.arange(-1, 5, 0.05)
    loss = least_frame_loss(mcs, snrs_db, run["payload_bytes"] or Link().payload_bytes)
    seen = (loss > 3e-4) & (loss < 0.999)
    return list(zip(snrs_db[seen].tolist(), loss[seen].tolist(), strict=True))


def least_frame_loss(mcs: Mcs, snrs_db: Floats, payload_bytes: int) -> Floats:
    """A codeword of n real symbols and k bits fails with Q((nC - k + log2(n)/2) / √(nV))."""
    axes = min(mcs.bits_per_symbol, 2)
    bits = mcs.bits_per_symbol // axes
    axis_snrs = 10 ** (snrs_db / 10) * CARRIER_OVER_SAMPLE_SNR * 2 / axes
    capacity, dispersion = pam_information(2**bits, axis_snrs)
    symbols, message_bits = CODEWORD_BITS / bits, float(CODEWORD_BITS * mcs.code_rate)
    margin = symbols * capacity - message_bits + math.log2(symbols) / 2
    success = ndtr(margin / np.sqrt(symbols * dispersion + 1e-12))
    return 1 - success ** (payload_bytes / mcs.block_bytes)


def pam_information(levels: int, snrs: Floats) -> tuple[Floats, Floats]:
    """Give the mean and variance of the information density, in bits, for each real SNR."""
    noise, weights = np.polynomial.hermite_e.hermegauss(QUADRATURE_POINTS)
    weights = weights / weights.sum()
    points = np.arange(levels) - (levels - 1) / 2
    points = np.sqrt(snrs / np.mean(points**2))[:, None] * points  # [snr, level]
    heard = points[:, :, None, None] + noise[:, None] - points[:, None, None, :]
    # [snr, sent, noise]: how much likelier the sent level is than a random one
    density = (math.log(levels) - noise**2 / 2 - logsumexp(-(heard**2) / 2, axis=3)) / math.log(2)
    mean = (density @ weights).mean(axis=1)
    return mean, ((density - mean[:, None, None]) ** 2 @ weights).mean(axis=1)
