"""Per-carrier zero-forcing across separate nodes, and the SINR that it should give.

Listener k hears the sum over senders m and streams j of channel[k, m] * weights[j, m] * x_j.
Channels are in units of each listener's noise amplitude. The power limit is per node: each
sender's mean over carriers of the sum over streams of |weights|² is at most 1.
"""

from typing import NamedTuple

import numpy as np

from phy.arrays import Bytes, Complex, Floats
from phy.kernels.jit import kernel

KNOWS, WANTS, NULLED = 0, 1, 2
PRICE_ROUNDS = 4
DISTORTION = 5e-5  # of received power: symbol-edge interference and estimation error


class Roles(NamedTuple):
    """Who does what in a slot, by position in its lists of senders and listeners."""

    sends: Bytes  # [stream, sender], 1 or 0
    hears: Bytes  # [stream, listener]: KNOWS, WANTS or NULLED


def precode(channel: Complex, roles: Roles) -> Complex:
    """Give [stream, sender, carrier] weights for a [listener, sender, carrier] channel.

    Each stream points at its listener within the space that its nulls leave. Spare senders add
    gain. Power is shared so that the weakest stream is as strong as it can be.
    """
    weights = np.zeros((*roles.sends.shape, channel.shape[2]), np.complex64)
    prices = np.ones(channel.shape[1])
    for _ in range(PRICE_ROUNDS):
        # A node at its limit becomes dearer, which moves power to the others.
        _steer(channel, roles.sends, roles.hears, prices, weights)
        _share_power(channel, roles.hears, prices, weights)
    return weights


@kernel
def _steer(channel: Complex, sends: Bytes, hears: Bytes, prices: Floats, weights: Complex) -> None:
    """Fill in each stream's direction, at unit cost on every carrier."""
    listener_count, sender_count, carrier_count = channel.shape
    basis = np.empty((listener_count + 1, sender_count), np.complex128)
    scale = np.empty(sender_count)
    for stream in range(len(sends)):
        for m in range(sender_count):
            scale[m] = sends[stream, m] / np.sqrt(prices[m])
        if sends[stream].sum() == 1:
            for m in range(sender_count):
                for carrier in range(carrier_count):
                    weights[stream, m, carrier] = scale[m]
            continue
        wanting = 0
        while hears[stream, wanting] != WANTS:
            wanting += 1
        for carrier in range(carrier_count):
            # Gram-Schmidt over the nulled listeners' channels, and last over the wanted one.
            rank = 0
            for step in range(listener_count + 1):
                if step < listener_count and hears[stream, step] != NULLED:
                    continue
                listener = step if step < listener_count else wanting
                for m in range(sender_count):
                    basis[rank, m] = np.conj(channel[listener, m, carrier]) * scale[m]
                for earlier in range(rank):
                    overlap = 0j
                    for m in range(sender_count):
                        overlap += np.conj(basis[earlier, m]) * basis[rank, m]
                    for m in range(sender_count):
                        basis[rank, m] -= overlap * basis[earlier, m]
                energy = 1e-24
                for m in range(sender_count):
                    energy += basis[rank, m].real ** 2 + basis[rank, m].imag ** 2
                for m in range(sender_count):
                    basis[rank, m] *= 1 / np.sqrt(energy)
                rank += 1
            for m in range(sender_count):
                weights[stream, m, carrier] = basis[rank - 1, m] * scale[m]


@kernel
def _share_power(channel: Complex, hears: Bytes, prices: Floats, weights: Complex) -> None:
    """Scale the streams to equal strength until every one has a sender at its limit."""
    stream_count, sender_count, carrier_count = weights.shape
    demand = np.zeros((stream_count, sender_count))  # power needed for unit strength
    strength = np.zeros(stream_count)
    for stream in range(stream_count):
        wanting = 0
        while hears[stream, wanting] != WANTS:
            wanting += 1
        log_sum = 0.0
        for carrier in range(carrier_count):
            gain = 0j
            for m in range(sender_count):
                weight = weights[stream, m, carrier]
                gain += channel[wanting, m, carrier] * weight
                demand[stream, m] += (weight.real**2 + weight.imag**2) / carrier_count
            log_sum += np.log(1 + gain.real**2 + gain.imag**2)
        strength[stream] = np.exp(log_sum / carrier_count) - 1 + 1e-6

    power = np.zeros(stream_count)
    used = np.zeros(sender_count)
    rising = np.ones(stream_count)
    growth = np.zeros(sender_count)
    for _ in range(stream_count):
        step, full = np.inf, -1
        for m in range(sender_count):
            growth[m] = 0.0
            for stream in range(stream_count):
                growth[m] += rising[stream] * demand[stream, m] / strength[stream]
            if growth[m] > 0 and (1 - used[m]) / growth[m] < step:
                step, full = (1 - used[m]) / growth[m], m
        if full < 0:
            break
        for m in range(sender_count):
            used[m] += step * growth[m]
        for stream in range(stream_count):
            power[stream] += rising[stream] * step / strength[stream]
            if demand[stream, full] > 0:
                rising[stream] = 0.0

    for m in range(sender_count):
        prices[m] *= max(used[m], 0.05) ** 0.6
        for stream in range(stream_count):
            for carrier in range(carrier_count):
                weights[stream, m, carrier] *= np.sqrt(power[stream])


@kernel
def predict_sinr(
    channel: Complex, weights: Complex, hears: Bytes, phase_variance: float, channel_error: float
) -> Floats:
    """Predict each [listener, carrier] SINR.

    Nulls are spoilt by `phase_variance`, each path's error over its power (rad², for a phase
    error), and by `channel_error`, each path's error over the noise.
    """
    listener_count, sender_count, carrier_count = channel.shape
    sinr = np.empty((listener_count, carrier_count))
    for listener in range(listener_count):
        for carrier in range(carrier_count):
            signal, noise = 0.0, 1.0
            for stream in range(len(hears)):
                gain, apart, sent = 0j, 0.0, 0.0
                for m in range(sender_count):
                    weight = weights[stream, m, carrier]
                    path = channel[listener, m, carrier] * weight
                    gain += path
                    apart += path.real**2 + path.imag**2
                    sent += weight.real**2 + weight.imag**2
                together = gain.real**2 + gain.imag**2
                noise += DISTORTION * apart
                if hears[stream, listener] == WANTS:
                    signal = together + phase_variance / (1 + phase_variance) * (apart - together)
                elif hears[stream, listener] == NULLED:
                    noise += together + phase_variance * apart + channel_error * sent
            sinr[listener, carrier] = signal / noise
    return sinr
