"""The figure of `hcmr link --plot`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hcmr_app.experiments.estimates import Estimate
from hcmr_app.experiments.figures.drawing import Drawing
from hcmr_app.experiments.figures.style import GUIDE, Pen, nth_pen
from hcmr_app.experiments.metrics import METRICS
from phy.error_rate import ErrorRate, equalised_symbols, textbook_raw_ber
from phy.radio.settings import ChannelSettings


def draw_link(results: Sequence[ErrorRate], channel: ChannelSettings, **options: Any) -> Drawing:
    """The `options` are those of `equalised_symbols`, which is called for the cleanest point."""
    drawing = Drawing("link", 3)
    frames, bits, symbols = drawing.panels
    lost, wrong = [], []
    for index, mcs in enumerate(dict.fromkeys(result.mcs for result in results)):
        drawing.keys[mcs] = pen = nth_pen(index)
        own = sorted((one for one in results if one.mcs == mcs), key=lambda one: one.snr_db)
        lost.append((mcs, [(r.snr_db, Estimate(1, r.rate, r.low, r.high)) for r in own], pen))
        read = [
            (r.snr_db, Estimate(1, r.raw_ber, r.raw_ber_low, r.raw_ber_high))
            for r in own
            if r.raw_ber is not None
        ]
        wrong.append((mcs, read, pen))
        snrs_db = np.linspace(own[0].snr_db - 0.5, own[-1].snr_db + 0.5)
        if (rates := textbook_raw_ber(mcs, snrs_db, channel, options["waveform"])) is not None:
            bits.line(mcs, zip(snrs_db, rates, strict=True), pen.pale)
    if bits.axes.lines:
        drawing.keys["textbook"] = Pen(GUIDE).pale
    for panel, curves, metric, title in (
        (frames, lost, "frame_loss", "After decoding"),
        (bits, wrong, "raw_ber", "Before decoding"),
    ):
        panel.use_log_y()
        panel.points(curves)
        panel.label("SNR (dB)", METRICS[metric], title)
    best = min(results, key=lambda one: (one.raw_ber is None, one.raw_ber, -one.snr_db))
    symbols.constellation(equalised_symbols(best.mcs, best.snr_db, channel, **options))
    symbols.label("In phase", "Quadrature", f"{best.mcs} at {best.snr_db:g} dB")
    return drawing
