"""Frame error rate on one simulated link, through `modulate` and `demodulate`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from msgspec.structs import replace
from scipy.special import betaincinv

from phy.arrays import Complex
from phy.coding.mcs import mcs_named
from phy.errors import BadInput
from phy.modem.air import propagate
from phy.modem.frames import check_payload_size, modulate
from phy.modem.receiver import demodulate
from phy.ofdm.waveform import DEFAULT_WAVEFORM, Waveform
from phy.radio.scenario import described_node_count, draw_scenario
from phy.radio.settings import PRESETS, ChannelSettings, is_channel_file
from phy.radio.sim.channel_file import load_channel_file
from phy.receiver.estimators import DEFAULT_ESTIMATOR, ESTIMATORS

CONFIDENCE = 0.95
LOWEST_SNR_DB, HIGHEST_SNR_DB = -50.0, 200.0
_MARGIN_SAMPLES = 200
_WATERFALL_POINTS = 16


@dataclass(frozen=True)
class ErrorRate:
    mcs: str
    snr_db: float
    payload_bytes: int
    frames: int
    errors: int
    rate: float
    low: float
    high: float
    """`low` and `high` bound the rate with 95 % confidence."""


def confidence_interval(errors: int, frames: int, stopped_on_errors: bool) -> tuple[float, float]:
    """Clopper and Pearson's exact interval, or its form for a run that ended on its last error."""
    tail, good = (1 - CONFIDENCE) / 2, frames - errors
    low = betaincinv(errors, good + 1, tail) if errors else 0.0
    high = betaincinv(errors + (not stopped_on_errors), good, 1 - tail) if good else 1.0
    return float(low), float(high)


def measure_error_rate(
    mcs: str,
    snr_db: float,
    channel: ChannelSettings = PRESETS["indoor"],
    *,
    payload_bytes: int = 1000,
    target_errors: int = 50,
    max_frames: int = 1000,
    seed: int = 0,
    waveform: Waveform = DEFAULT_WAVEFORM,
    estimator: Any = DEFAULT_ESTIMATOR,
) -> ErrorRate:
    """Send frames from node 1 to node 2 until `target_errors` are lost or `max_frames` are sent.

    Each frame has a newly drawn channel, clocks and delay; a seed gives the same at every SNR.
    From a channel file it draws one of the links that have any gain, and a time in the series.

    >>> white = PRESETS["indoor"].without_multipath()
    >>> [measure_error_rate("16qam-1/2", snr, white, max_frames=10).errors for snr in (5, 7)]
    [10, 0]
    """
    name = mcs_named(mcs).name
    check_payload_size(payload_bytes)
    if not LOWEST_SNR_DB <= snr_db <= HIGHEST_SNR_DB:
        raise BadInput(
            f"the SNR must be {LOWEST_SNR_DB:g} to {HIGHEST_SNR_DB:g} dB, not {snr_db:g}"
        )
    if min(target_errors, max_frames) < 1 or seed < 0:
        raise BadInput("the numbers of errors and frames must be 1 or more, and the seed 0 or more")
    channel = replace(channel, snr_db=float(snr_db))
    estimator = ESTIMATORS.load(estimator)
    random = np.random.default_rng(seed)
    frames = errors = 0
    while errors < target_errors and frames < max_frames:
        payload = random.bytes(payload_bytes)
        capture = _send(modulate(payload, name, waveform), channel, int(random.integers(2**62)))
        found = demodulate(capture, waveform, estimator=estimator)
        errors += [frame.payload for frame in found] != [payload]
        frames += 1
    interval = confidence_interval(errors, frames, errors == target_errors)
    return ErrorRate(name, float(snr_db), payload_bytes, frames, errors, errors / frames, *interval)


def waterfall(mcs: str, channel: ChannelSettings, **options: Any) -> Iterator[ErrorRate]:
    """Measure upwards from the Shannon limit until a point has no errors, or 16 points are done."""
    scheme = mcs_named(mcs)
    limit_db = 10 * math.log10(2 ** float(scheme.bits_per_symbol * scheme.code_rate) - 1)
    step_db = 0.5 if channel.fading == "none" else 2.5
    for point in range(_WATERFALL_POINTS):
        snr_db = (math.floor(limit_db / step_db) + point) * step_db
        yield (result := measure_error_rate(mcs, snr_db, channel, **options))
        if not result.errors:
            return


def _send(samples: Complex, channel: ChannelSettings, seed: int) -> Complex:
    room = draw_scenario(channel, described_node_count(channel) or 2, seed)
    # Both clocks are read at one instant, and then drift apart by at most this.
    span = room.info.lead_samples + len(samples)
    margin = _MARGIN_SAMPLES + math.ceil(2e-6 * channel.clock_error_ppm * span)
    sender, listener, time = 1, 2, 0.0
    if is_channel_file(channel.measured_channel):
        random, file = np.random.default_rng(seed), load_channel_file(channel.measured_channel)
        links = np.argwhere(file.gains.any(axis=(0, 3)))
        sender, listener = (links[random.choice(len(links))] + 1).tolist()
        step = file.interval_s * channel.sample_rate_hz
        time = random.random() * max((len(file.gains) - 1) * step - span - 4 * margin, 0)
    return propagate(room, {sender: samples}, [listener], margin, time)[0]
