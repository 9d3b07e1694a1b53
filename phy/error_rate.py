"""Frame error rate, raw bit error rate and EVM of the modem on one simulated link."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import ArrayLike
from scipy.special import betainc, betaincinv, erfc

from phy.arrays import Complex, Floats
from phy.coding.mcs import Mcs, mcs_named
from phy.coding.qam import half_spacing, nearest_labels
from phy.errors import BadInput
from phy.modem.frames import check_payload_size
from phy.modem.trials import Trial, trials
from phy.ofdm.waveform import DEFAULT_WAVEFORM, Waveform
from phy.radio.channel.propagation import subcarrier_fading
from phy.radio.settings import PRESETS, ChannelSettings
from phy.receiver.estimators import DEFAULT_ESTIMATOR, ESTIMATORS

CONFIDENCE = 0.95
LOWEST_SNR_DB, HIGHEST_SNR_DB = -50.0, 200.0
_WATERFALL_POINTS = 16
_CONSTELLATION_FRAMES = 20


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
    raw_ber: float | None = None
    """Of hard decisions before the decoder, over the frames whose header was read, if any was."""
    raw_ber_low: float | None = None
    raw_ber_high: float | None = None
    """The 95 % interval of `raw_ber`, which allows for errors that cluster in some frames."""
    evm_db: float | None = None
    """Those frames' mean rms error after equalising, as in 802.11, against the points sent."""


def confidence_interval(
    errors: float, frames: float, stopped_on_errors: bool
) -> tuple[float, float]:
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
    With several antennas, a frame has as many layers as the end with fewer has antennas.

    >>> white = PRESETS["indoor"].without_multipath()
    >>> [measure_error_rate("16qam-1/2", snr, white, max_frames=10).errors for snr in (5, 7)]
    [10, 0]
    """
    scheme = mcs_named(mcs)
    if min(target_errors, max_frames) < 1:
        raise BadInput("the numbers of errors and frames must be 1 or more")
    frames = errors = 0
    raw_bers, evms, bits = [], [], scheme.bits_per_symbol
    for lost, sent, equalised in _trials(
        scheme, snr_db, channel, payload_bytes, seed, waveform, estimator
    ):
        frames, errors = frames + 1, errors + lost
        if equalised is not None:
            wrong = np.bitwise_xor(*nearest_labels([sent, equalised], bits))
            raw_bers.append(np.bitwise_count(wrong).mean() / bits)
            evms.append(np.linalg.norm(equalised - sent.astype(complex)) / math.sqrt(len(sent)))
        if errors == target_errors or frames == max_frames:
            break
    fer = errors / frames, *confidence_interval(errors, frames, errors == target_errors)
    point = scheme.name, float(snr_db), payload_bytes, frames, errors, *fer
    if not raw_bers:
        return ErrorRate(*point)
    raw_ber = _clustered_rate(raw_bers, len(sent) * bits)
    return ErrorRate(*point, *raw_ber, evm_db=20 * math.log10(np.mean(evms)))


def _clustered_rate(rates: list[float], bits_a_frame: int) -> tuple[float, float, float]:
    """The frames' mean rate, and the interval of as many independent bits as would scatter so."""
    mean, variance = float(np.mean(rates)), float(np.var(rates, ddof=len(rates) > 1))
    independent = min(mean * (1 - mean) / variance, bits_a_frame) if variance else bits_a_frame
    bits = independent * len(rates)
    return mean, *confidence_interval(mean * bits, bits, stopped_on_errors=False)


def equalised_symbols(
    mcs: str,
    snr_db: float,
    channel: ChannelSettings = PRESETS["indoor"],
    *,
    count: int = 2000,
    payload_bytes: int = 1000,
    seed: int = 0,
    waveform: Waveform = DEFAULT_WAVEFORM,
    estimator: Any = DEFAULT_ESTIMATOR,
) -> Complex:
    """Up to `count` points for a constellation, from the first 20 frames of `measure_error_rate`.

    They lie about `phy.coding.constellation`. A frame whose header was not read gives none.
    """
    sent = _trials(mcs_named(mcs), snr_db, channel, payload_bytes, seed, waveform, estimator)
    read = [t.equalised for t in islice(sent, _CONSTELLATION_FRAMES) if t.equalised is not None]
    return np.array(read, np.complex64).ravel("F")[:count]


def textbook_raw_ber(
    mcs: str,
    snr_db: ArrayLike,
    channel: ChannelSettings = PRESETS["indoor"],
    waveform: Waveform = DEFAULT_WAVEFORM,
) -> Floats | None:
    """The exact raw BER of Gray-mapped QAM for an ideal receiver, in the shape of `snr_db`.

    It is None unless every subcarrier has white noise alone, or Rayleigh fading of mean power 1.
    A subcarrier's SNR γ is 8/7 of a sample's. Noise carries a level past a threshold at the
    distance d with the probability ½·erfc(√(γd²)), or ½·(1 - √(γd²/(1 + γd²))) in fading.
    There a measured rate can be lower, since the worst frames lose their headers.

    With L layers and A listening antennas the curve is zero-forcing's, which MMSE beats a little.
    Each layer then has n = A - L + 1 independent branches of SNR γ/L, which turn that probability
    p into the regularised incomplete beta function I_p(n, n).

    >>> round(float(textbook_raw_ber("bpsk-1/2", 9, PRESETS["indoor"].without_multipath())), 6)
    1e-05
    """
    fading = subcarrier_fading(channel)
    sending, listening = np.resize(channel.antennas, 2).tolist()
    layers = min(sending, listening)
    if not fading or (
        layers > 1 if fading == "none" else listening > 1 and channel.antenna_correlation
    ):
        return None
    bits = mcs_named(mcs).bits_per_symbol
    axis_bits = (bits + 1) // 2
    gray = np.arange(2**axis_bits) ^ np.arange(2**axis_bits) >> 1  # of an axis's levels, in order
    # [sent, decided]: the bits that a decision costs, and what each further threshold adds to that
    wrong = np.bitwise_count(gray[:, None] ^ gray).astype(int)
    steps = np.diff(wrong)
    weights = [steps.diagonal(beyond).sum() for beyond in range(len(gray) - 1)]
    distances = half_spacing(bits) * np.arange(1, 2 * len(weights), 2)
    snr = 10 ** (np.asarray(snr_db) / 10) * waveform.fft_size / len(waveform.carriers)
    margins, branches = np.multiply.outer(snr / layers, distances**2), listening - layers + 1
    if fading == "none":
        crossings = erfc(np.sqrt(branches * margins)) / 2
    else:
        crossings = betainc(branches, branches, (1 - np.sqrt(margins / (1 + margins))) / 2)
    return 2 * crossings @ weights / (len(gray) * axis_bits)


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


def _trials(
    mcs: Mcs,
    snr_db: float,
    channel: ChannelSettings,
    payload_bytes: int,
    seed: int,
    waveform: Waveform,
    estimator: Any,
) -> Iterator[Trial]:
    check_payload_size(payload_bytes)
    if not LOWEST_SNR_DB <= snr_db <= HIGHEST_SNR_DB:
        raise BadInput(
            f"the SNR must be {LOWEST_SNR_DB:g} to {HIGHEST_SNR_DB:g} dB, not {snr_db:g}"
        )
    if seed < 0:
        raise BadInput(f"the seed must be 0 or more, not {seed}")
    channel, estimator = replace(channel, snr_db=float(snr_db)), ESTIMATORS.load(estimator)
    return trials(mcs, channel, payload_bytes, seed, waveform, estimator)
