"""Frame loss against SNR for each MCS, over what the best code of the same length could do."""

import math

import numpy as np
from scipy.special import logsumexp, ndtr

from hcmr_app.experiments.cases import Link
from hcmr_app.experiments.figures.drawing import PENS, Drawing, Pen, key
from hcmr_app.experiments.figures.select import cells_with, curve, grouped
from hcmr_app.experiments.table import Table
from phy.arrays import Floats
from phy.coding.mcs import CODE_RATES, CODEWORD_BITS, MODULATIONS, Mcs, mcs_named
from phy.ofdm.waveform import DEFAULT_WAVEFORM

RATE_PENS = dict(zip(CODE_RATES, PENS, strict=False))
LIMIT_COLOR = "0.55"
QUADRATURE_POINTS = 40
# Noise fills the whole band, and signal only the used carriers.
CARRIER_OVER_SAMPLE_SNR = DEFAULT_WAVEFORM.fft_size / len(DEFAULT_WAVEFORM.carriers)


def draw(table: Table) -> Drawing:
    cells = cells_with(table, "frame_loss", "link")
    curves = grouped(cells, lambda cell: mcs_named(cell["mcs"] or Link().mcs))
    names = [name for name in MODULATIONS if any(mcs.name.startswith(name) for mcs in curves)]
    floor = 0.5 / max(sum(cell.samples("frames")) for cell in cells)
    drawing = Drawing(len(names), height_in=2.0, sharey=True)
    for panel, name in zip(drawing.panels, names, strict=True):
        for mcs in (mcs for mcs in curves if mcs.name.startswith(name)):
            pen, points = RATE_PENS[mcs.code_rate], curve(curves[mcs], "snr", "frame_loss")
            panel.points(mcs.name, [p for p in points if p[1].mean], pen._replace(size=3), True)
            for snr_db, found in points:
                if not found.mean:  # a logarithmic axis has no place for it
                    panel.keep(mcs.name, "measured", snr_db, found)
            if (first := curves[mcs][0])["awgn"]:
                # No code passes Shannon's limit, and the best is within a few dB of it.
                snr = 2 ** float(mcs.bits_per_symbol * mcs.code_rate) - 1
                snrs_db = 10 * math.log10(snr / CARRIER_OVER_SAMPLE_SNR) + np.arange(-1, 5, 0.05)
                loss = least_frame_loss(
                    mcs, snrs_db, first["payload_bytes"] or Link().payload_bytes
                )
                seen = (loss > floor / 3) & (loss < 0.999)
                limit = zip(snrs_db[seen].tolist(), loss[seen].tolist(), strict=True)
                panel.line(mcs.name, limit, Pen(LIMIT_COLOR, dashes=pen.dashes))
        panel.axes.locator_params("x", integer=True)
        panel.axes.set(yscale="log", ylim=(floor, 1.3))
        panel.label("SNR (dB)", "Frame loss rate", name.upper().replace("QAM", "-QAM"))

    rates = {mcs.code_rate for mcs in curves}
    entries = [(f"rate {rate}", pen) for rate, pen in RATE_PENS.items() if rate in rates]
    entries.append(("best code of that length", Pen(LIMIT_COLOR)))
    if spare := drawing.figure.axes[len(names) :]:
        spare[-1].legend([key(pen) for _, pen in entries], [n for n, _ in entries], loc="center")
    else:
        drawing.legend(entries, None if len(names) > 1 else 3)
    drawing.caption = (
        "Markers are frames sent through the whole receiver, with 95 % Clopper-Pearson intervals. "
        "Points that lost no frame are only in the CSV. In white noise, grey lines are the normal "
        f"approximation for the best code of {CODEWORD_BITS} bits on the same constellation, with "
        "a known channel and perfect clocks."
    )
    return drawing


def least_frame_loss(mcs: Mcs, snrs_db: Floats, payload_bytes: int) -> Floats:
    """A codeword of n real symbols and k bits fails with Q((nC - k + log2(n)/2) / √(nV))."""
    rails = min(mcs.bits_per_symbol, 2)
    bits = mcs.bits_per_symbol // rails
    rail_snrs = 10 ** (snrs_db / 10) * CARRIER_OVER_SAMPLE_SNR * 2 / rails
    capacity, dispersion = pam_information(2**bits, rail_snrs)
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
