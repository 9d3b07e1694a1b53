"""Finding and measuring the bursts in a recording, a piece at a time."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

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
_FLAT_TO, _STOPPED_FROM = 0.46, 0.54
"""The resampler's band, in cycles per sample of the signal. Used subcarriers reach 0.445."""
_FILTER_REACH = 128
"""Samples of the signal, beyond which its response is negligible."""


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
    """At `ratio` times their rate, by FFTs of overlapping blocks."""
    up, down = ratio.as_integer_ratio()
    margin = math.ceil(_FILTER_REACH / up)  # in steps, each of `down` samples in and `up` out
    steps = 1 << (16 * margin - 1).bit_length()
    size, hop = steps * up, (steps - 2 * margin) * down
    cycles = np.arange(min(round(_STOPPED_FROM * size), steps * down // 2)) / size
    fall = np.interp(cycles, (_FLAT_TO, _STOPPED_FROM), (0, np.pi / 2))
    gains = (np.cos(fall) ** 2 * (up / down)).astype(np.float32)
    held = np.zeros(margin * down, np.complex64)
    for piece in chain(pieces, [np.zeros(hop + margin * down - 1, np.complex64)]):
        held = np.concatenate([held, piece])
        if len(held) >= steps * down:
            wide = scipy.fft.fft(sliding_window_view(held, steps * down)[::hop])  # [block, bin]
            narrow = np.zeros((len(wide), size), np.complex64)
            narrow[:, : len(gains)] = wide[:, : len(gains)] * gains
            narrow[:, 1 - len(gains) :] += wide[:, 1 - len(gains) :] * gains[:0:-1]
            yield scipy.fft.ifft(narrow)[:, margin * up : -margin * up].ravel()
            held = held[len(wide) * hop :]


def _sighting(reception: Reception, recording: Recording, ratio: Fraction) -> Sighting:
    burst, layout, frame = reception.burst, reception.layout, reception.frame
    cycles = frame.cfo_cycles_per_sample if frame else burst.rad_per_sample / (2 * math.pi)
    start, signal_rate_hz = round(burst.start / ratio), float(recording.sample_rate_hz * ratio)
    # A segment may begin inside the preamble, so its long part says which one holds the burst.
    long_part = start + round((LONG_START + LONG_PERIOD) / ratio)
    global_index, time_s = recording.locate(start, long_part)
    return Sighting(
        start=start,
        time_s=time_s,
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
