"""Finding and measuring the bursts in a recording, a piece at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

import numpy as np

from phy.arrays import Complex
from phy.errors import BadInput
from phy.modem.receiver import Receiver, Reception
from phy.ofdm.preamble import LONG_PERIOD, LONG_START
from phy.ofdm.waveform import DEFAULT_WAVEFORM, Waveform
from phy.radio.recording.reader import Recording
from phy.sync.acquisition import DEFAULT_MAX_OFFSET

_USUAL_RATES_HZ = (20e6, 10e6, 5e6, 2e6, 1e6)
_USUAL_OVERSAMPLING = (2, 3, 4, 5, 6, 8, 10, 16)
_MOST_OVERSAMPLING = 1000
_SURE_SNR_DB = 6
"""An oversampled preamble can pass for one at the recording's rate, but only for a weak one."""
_FILTER_REACH = 24
"""In samples of the signal. With the window below, the filter is flat on all used carriers."""
_FILTER_WINDOW = ("kaiser", 8.0)


@dataclass(frozen=True)
class Sighting:
    """One burst. `mcs`, `payload_bytes` and `decoded` are None without this product's header."""

    start: int
    time_s: float
    cfo_hz: float
    snr_db: float
    score: float
    mcs: str | None
    payload_bytes: int | None
    decoded: bool | None
    global_index: int
    signal_rate_hz: float
    recording: str


def inspect_recording(
    recording: Recording,
    waveform: Waveform = DEFAULT_WAVEFORM,
    max_offset_cycles_per_sample: float = DEFAULT_MAX_OFFSET,
    signal_rate_hz: float | None = None,
    signal_offset_hz: float = 0,
) -> Iterator[Sighting]:
    """Every burst that has the preamble, whether or not the rest can be decoded.

    The signal is `signal_offset_hz` above the recording's centre, and was made at `signal_rate_hz`.
    If that is None and nothing is clear at the recording's own rate, the usual ones are tried.
    """
    rate_hz = recording.sample_rate_hz
    lowest_hz = rate_hz / _MOST_OVERSAMPLING
    if signal_rate_hz is not None and not lowest_hz <= signal_rate_hz <= rate_hz:
        raise BadInput(
            f"--signal-rate must be from {lowest_hz:g} to {rate_hz:g}, the rate of "
            f"{recording.name}, not {signal_rate_hz:g}"
        )
    if not abs(signal_offset_hz) <= rate_hz / 2:
        raise BadInput(f"--signal-offset must be within ±{rate_hz / 2:g}, not {signal_offset_hz:g}")

    def receive(pieces: Iterable[Complex], ratio: Fraction) -> Iterator[Sighting]:
        receiver = Receiver(waveform, max_offset_cycles_per_sample)
        centred = _shifted(pieces, -signal_offset_hz / rate_hz) if signal_offset_hz else pieces
        for piece in chain(centred if ratio == 1 else _resampled(centred, ratio), [None]):
            yield from (_sighting(each, recording, ratio) for each in receiver.receptions(piece))

    loudest, weak = _Loudest(), []
    sightings = receive(loudest.watch(recording.pieces()), _ratio(signal_rate_hz, rate_hz))
    for sighting in sightings:
        weak.append(sighting)
        if signal_rate_hz or sighting.mcs or sighting.snr_db >= _SURE_SNR_DB:
            yield from chain(weak, sightings)
            return
    if signal_rate_hz is None:
        ratios = {Fraction(1, times) for times in _USUAL_OVERSAMPLING}
        ratios |= {_ratio(hz, rate_hz) for hz in _USUAL_RATES_HZ if lowest_hz <= hz < rate_hz}
        merit, best = max((_merit([*receive(loudest.pieces, each)]), each) for each in ratios)
        resampled = list(receive(recording.pieces(), best)) if any(merit) else []
        yield from max(weak, resampled, key=_merit)


def _merit(found: list[Sighting]) -> tuple[int, float]:
    return sum(each.mcs is not None for each in found), sum(each.score for each in found)


class _Loudest:
    """Keeps the strongest piece, and the one before it, in which its burst may begin."""

    def __init__(self) -> None:
        self.pieces: list[Complex] = []

    def watch(self, pieces: Iterable[Complex]) -> Iterator[Complex]:
        most, before = -math.inf, np.zeros(0, np.complex64)
        for piece in pieces:
            if (energy := np.nan_to_num(np.vdot(piece, piece).real)) > most:
                most, self.pieces = energy, [before, piece]
            before = piece
            yield piece


def _ratio(signal_rate_hz: float | None, rate_hz: float) -> Fraction:
    """Within 25 ppm, which the receiver takes for a clock error."""
    return Fraction((signal_rate_hz or rate_hz) / rate_hz).limit_denominator(20_000)


def _shifted(pieces: Iterable[Complex], cycles_per_sample: float) -> Iterator[Complex]:
    done = 0
    for piece in pieces:
        turns = cycles_per_sample * np.arange(done, done := done + len(piece))
        yield piece * np.exp(2j * np.pi * turns).astype(np.complex64)


def _resampled(pieces: Iterable[Complex], ratio: Fraction) -> Iterator[Complex]:
    """`scipy.signal.resample_poly` of all the pieces together, at `ratio` times their rate."""
    from scipy.signal import firwin, resample_poly

    up, down = ratio.as_integer_ratio()
    taps = firwin(2 * _FILTER_REACH * down + 1, 1 / down, window=_FILTER_WINDOW).astype(np.float32)
    margin = math.ceil(_FILTER_REACH / up)  # in steps, each of `down` samples in and `up` out
    held = np.zeros(margin * down, np.complex64)
    for piece in chain(pieces, [np.zeros((margin + 1) * down - 1, np.complex64)]):
        held = np.concatenate([held, piece])
        if (steps := len(held) // down - 2 * margin) > 0:
            yield resample_poly(held, up, down, window=taps)[margin * up : (margin + steps) * up]
            held = held[steps * down :]


def _sighting(reception: Reception, recording: Recording, ratio: Fraction) -> Sighting:
    burst, layout, frame = reception.burst, reception.layout, reception.frame
    cycles = frame.cfo_cycles_per_sample if frame else burst.rad_per_sample / (2 * math.pi)
    start, signal_rate_hz = round(burst.start / ratio), float(recording.sample_rate_hz * ratio)
    # A segment may begin inside the preamble, so its long part says which one holds the burst.
    lead = round((LONG_START + LONG_PERIOD) / ratio)
    global_index = recording.global_index(start + lead) - lead
    return Sighting(
        start=start,
        time_s=(global_index - recording.global_index(0)) / recording.sample_rate_hz,
        cfo_hz=round(cycles * signal_rate_hz, 1),
        snr_db=round((frame or burst).snr_db, 1),
        score=round(burst.score, 1),
        mcs=layout.mcs.name if layout else None,
        payload_bytes=layout.payload_bytes if layout else None,
        decoded=frame is not None if layout else None,
        global_index=global_index,
        signal_rate_hz=signal_rate_hz,
        recording=recording.name,
    )
