"""A listener's work on a burst: estimate, track each sender, subtract what it knows, equalise."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from phy.arrays import Bytes, Complex, Floats
from phy.kernels.jit import kernel
from phy.ofdm.training import sender_codes, training_symbol_count
from phy.ofdm.transmit import cell_columns
from phy.ofdm.waveform import Waveform
from phy.precoding.precoders import DISTORTION, KNOWS, NULLED, WANTS
from phy.receiver.compare import mean_power
from phy.receiver.memory import ChannelMemory

TRACKING_REACHES_SYMBOLS = (28.0, 8.0, 2.0)  # how far away pilots count towards a symbol's phase
CLEARLY_MORE = 1.25
NOISE_PRIOR_CELLS = 48  # the weight of the expected noise against a burst's own pilots


class Senders(NamedTuple):
    """What the training and pilots say of a burst's senders."""

    channels: Complex  # [sender, carrier]
    phasors: Complex  # [sender, data symbol]: each one's turn since the training
    error_variance: float  # of the channels, summed over senders
    noise_power: float  # with distortion, but without what leaks through nulls


class Equalised(NamedTuple):
    symbols: Complex  # [symbol, data carrier], unbiased
    sinr: Floats  # [symbol, data carrier]
    response: Complex  # [symbol, data carrier], the wanted stream's whole channel
    powers: Floats  # [3]: mean received power of streams by KNOWS, WANTS and NULLED
    power_to_null: float  # what the nulled streams' senders would bring, one by one


def estimate_senders(
    waveform: Waveform,
    grid: Complex,
    times: Floats,
    senders: Sequence[int],
    memory: ChannelMemory,
    noise_power: float,
) -> Senders:
    """Measure a [symbol, carrier] burst whose symbols came at `times`, counted in symbols."""
    training = training_symbol_count(len(senders))
    codes = sender_codes(len(senders), len(grid))
    raw = np.einsum("ms,sc->mc", codes[:, :training].conj(), grid[:training])
    raw *= waveform.training.conj() / training
    expected_noise = noise_power + DISTORTION * mean_power(grid[:training])
    estimates = [
        memory.update(sender, channel, expected_noise / training)
        for sender, channel in zip(senders, raw, strict=True)
    ]
    channels = np.array([estimate.channel for estimate in estimates])

    # Correlate with each sender's known cells; summing over a code period removes the others.
    at_pilots = channels[:, waveform.pilot_columns]
    pilots = grid[training:, waveform.pilot_columns] * waveform.pilots(len(grid) - training).conj()
    matches = np.empty(codes.shape, np.complex64)  # [sender, symbol]
    energies = np.empty(codes.shape)
    matches[:, :training] = (channels.conj() * raw).sum(axis=1, keepdims=True)
    energies[:, :training] = (np.abs(channels) ** 2).sum(axis=1, keepdims=True)
    matches[:, training:] = np.einsum("mp,sp->ms", at_pilots.conj(), pilots)
    matches[:, training:] *= codes[:, training:].conj()
    energies[:, training:] = (np.abs(at_pilots) ** 2).sum(axis=1, keepdims=True)

    def fit(reach_symbols: float) -> tuple[Complex, float]:
        phasors = _track(matches, energies, times, training, reach_symbols)
        residual = pilots - np.einsum("mp,ms->sp", at_pilots, phasors * codes[:, training:])
        total = mean_power(residual) * residual.size + expected_noise * NOISE_PRIOR_CELLS
        return phasors, total / (residual.size + NOISE_PRIOR_CELLS)

    # A long reach averages the most noise; a shorter one wins if the oscillators are restless.
    phasors, measured_noise = fit(TRACKING_REACHES_SYMBOLS[0])
    for reach_symbols in TRACKING_REACHES_SYMBOLS[1:]:
        if measured_noise < CLEARLY_MORE * expected_noise:
            break
        quicker, noise_left = fit(reach_symbols)
        if measured_noise < CLEARLY_MORE * noise_left:
            break
        phasors, measured_noise = quicker, noise_left
    error_variance = sum(estimate.error_variance for estimate in estimates)
    return Senders(channels, phasors, error_variance, measured_noise)


@kernel
def _track(matches: Complex, energies: Floats, times: Floats, first: int, reach: float) -> Complex:
    """Fit a line to the matches around each symbol from `first` on; keep its phase there."""
    sender_count, symbol_count = matches.shape
    periods = symbol_count // sender_count
    phasors = np.ones((sender_count, symbol_count - first), np.complex64)
    centres = np.zeros(periods)
    for symbol in range(periods * sender_count):
        centres[symbol // sender_count] += times[symbol] / sender_count
    reach += sender_count
    for m in range(sender_count):
        match = np.zeros(periods, np.complex128)
        energy = np.zeros(periods)
        for symbol in range(periods * sender_count):
            match[symbol // sender_count] += matches[m, symbol]
            energy[symbol // sender_count] += energies[m, symbol]
        for symbol in range(first, symbol_count):
            sum_x = sum_1 = sum_xx = 0.0
            sum_y = sum_xy = 0j
            low = max(0, int((symbol - reach) / sender_count))
            for period in range(low, min(periods, int((symbol + reach) / sender_count) + 1)):
                x = (centres[period] - times[symbol]) / reach
                weight = max(0.0, 1 - x * x)
                sum_1 += weight * energy[period]
                sum_x += weight * energy[period] * x
                sum_xx += weight * energy[period] * x * x
                sum_y += weight * match[period]
                sum_xy += weight * x * match[period]
            sum_xx += 0.005 * sum_1  # a few symbols cannot fix a slope
            fit = sum_xx * sum_y - sum_x * sum_xy
            if abs(fit) > 0:
                phasors[m, symbol - first] = fit / abs(fit)
    return phasors


def equalise(
    waveform: Waveform,
    data: Complex,
    senders: Senders,
    weights: Complex,
    hears: Bytes,
    known: Complex,
) -> Equalised:
    """Recover the wanted stream from [symbol, data carrier] cells.

    `weights` is [stream, sender, data carrier] and `hears` is this listener's [stream] roles.
    `known` is [known stream, symbol, data carrier], in the streams' order.
    """
    if weights.shape[2] == len(waveform.carriers):
        weights = weights[:, :, cell_columns(waveform)]
    paths = np.ascontiguousarray(weights * senders.channels[:, cell_columns(waveform)])
    cells = np.array(data, order="C")
    sinr = np.full(data.shape, senders.noise_power, np.float32)
    response = np.empty_like(cells)
    powers = _separate(paths, senders.phasors, hears, known, cells, sinr, response)
    power_to_null = float((np.abs(paths[hears == NULLED]) ** 2).sum()) / paths.shape[2]
    return Equalised(cells, sinr, response, powers, power_to_null)


@kernel
def _separate(
    paths: Complex,
    phasors: Complex,
    hears: Bytes,
    known: Complex,
    cells: Complex,
    noise: Floats,
    response: Complex,
) -> Floats:
    """Turn received `cells` into the wanted symbols, and `noise` into their SINR, in place."""
    stream_count, sender_count, carrier_count = paths.shape
    powers = np.zeros(3)
    gain = np.empty(carrier_count, np.complex64)
    for symbol in range(len(cells)):
        wanted = response[symbol]
        known_index = 0
        for stream in range(stream_count):
            for carrier in range(carrier_count):
                gain[carrier] = 0
            for m in range(sender_count):
                phasor = phasors[m, symbol]
                for carrier in range(carrier_count):
                    gain[carrier] += paths[stream, m, carrier] * phasor
            total = np.float32(0)
            for carrier in range(carrier_count):
                total += gain[carrier].real ** 2 + gain[carrier].imag ** 2
            powers[hears[stream]] += total / cells.size
            if hears[stream] == WANTS:
                for carrier in range(carrier_count):
                    wanted[carrier] = gain[carrier]
            elif hears[stream] == KNOWS:
                for carrier in range(carrier_count):
                    cells[symbol, carrier] -= gain[carrier] * known[known_index, symbol, carrier]
                known_index += 1
            else:
                for carrier in range(carrier_count):
                    noise[symbol, carrier] += gain[carrier].real ** 2 + gain[carrier].imag ** 2
        for carrier in range(carrier_count):
            power = wanted[carrier].real ** 2 + wanted[carrier].imag ** 2
            power += np.float32(1e-9) * noise[symbol, carrier]
            cells[symbol, carrier] *= np.conj(wanted[carrier]) * (np.float32(1) / power)
            noise[symbol, carrier] = power / noise[symbol, carrier]
    return powers
