"""Per-carrier zero-forcing across separate nodes.

Listener k hears the sum over senders m and streams j of channel[k, m] * weights[j, m] * x_j.
Channels are in units of each listener's noise amplitude. The power limit is per node: each
sender's mean over carriers of the sum over streams of |weights|² is at most 1.
"""

from typing import NamedTuple

import numpy as np

from phy.arrays import Bytes, Complex, Floats
from phy.kernels import simd
from phy.kernels.jit import kernel, subkernel
from phy.kernels.simd import LANES, load, store

KNOWS, WANTS, NULLED = 0, 1, 2
PRICE_ROUNDS = 4


class Roles(NamedTuple):
    """Who does what in a slot, by position in its lists of senders and listeners."""

    sends: Bytes  # [stream, sender], 1 or 0
    hears: Bytes  # [stream, listener]: KNOWS (0), WANTS (1) or NULLED (2)


def precode(channel: Complex, roles: Roles, regularisation: float = 0.0) -> Complex:
    """Give [stream, sender, carrier] weights for a [listener, sender, carrier] channel.

    On each carrier, with h the row of a stream's listener, N the rows of its nulled listeners
    and α the `regularisation`, the stream points along

        w = (I - Nᴴ(N·Nᴴ + α·I)⁻¹·N)·hᴴ

    With α = 0 that is zero-forcing, as in Lampiris, Jiménez Zorrilla and Elia, "Mapping
    Heterogeneity Does Not Affect Wireless Coded MapReduce", and spare senders add gain. Power is
    shared so that the weakest stream is as strong as it can be, within each sender's limit of 1.

    >>> iq = np.random.default_rng(0).normal(size=(2, 2, 56, 2))
    >>> channel = 30 * iq.view(complex)[..., 0]
    >>> roles = Roles(sends=np.ones((2, 2)), hears=np.array([[WANTS, NULLED], [NULLED, WANTS]]))
    >>> heard = np.einsum("kmc,jmc->kjc", channel, precode(channel, roles))
    >>> (abs(heard).max(axis=2) > 1e-3).tolist()
    [[True, False], [False, True]]
    """
    sends, hears = (np.ascontiguousarray(table, np.uint8) for table in roles)
    listeners, senders, carriers = np.shape(channel)
    if sends.shape != (len(hears), senders) or hears.shape[1:] != (listeners,):
        raise ValueError(
            f"for a channel of {listeners} listeners and {senders} senders, roles must be "
            f"[stream, {senders}] and [stream, {listeners}], not {sends.shape} and {hears.shape}"
        )
    if carriers % LANES:  # repeating all the carriers changes no mean
        channel = np.tile(channel, LANES)
    channel = np.ascontiguousarray(channel, np.complex64)
    weights = np.zeros((*sends.shape, channel.shape[2]), np.complex64)
    _precode(channel, sends, hears, float(regularisation) ** 0.5, weights)
    return np.ascontiguousarray(weights[:, :, :carriers])


@kernel
def _precode(
    channel: Complex, sends: Bytes, hears: Bytes, loading: float, weights: Complex
) -> None:
    listeners, senders, _ = channel.shape
    basis = np.empty((listeners + 1, senders + listeners, LANES), np.complex64)
    lanes = np.empty(LANES, np.float32)
    prices, scales = np.ones(senders), np.empty(senders)
    demands, powers = np.empty((len(sends), senders)), np.empty((3, len(sends)))
    for _ in range(PRICE_ROUNDS):
        # A node at its limit becomes dearer, which moves power to those that can stand in for it.
        can_move = False
        for stream in range(len(sends)):
            spare = -1
            for m in range(senders):
                scales[m] = sends[stream, m] / np.sqrt(prices[m])
                spare += sends[stream, m]
            if spare:
                spare -= _steer(
                    channel, hears[stream], scales, loading, basis, lanes, weights[stream]
                )
            else:
                for m in range(senders):
                    for carrier in range(channel.shape[2]):
                        weights[stream, m, carrier] = scales[m]
            can_move |= spare > 0
            powers[0, stream] = _measure(
                channel, hears[stream], weights[stream], lanes, demands[stream]
            )
        _share_power(demands, powers[0], prices, powers[1], powers[2])
        if not can_move:
            break
    for stream in range(len(sends)):
        amplitude, row = np.sqrt(powers[1, stream]), weights[stream]
        for at in range(0, row.size, LANES):
            store(row, at, load(row, at) * amplitude)


@subkernel
def _wanting(hears: Bytes) -> int:
    for listener in range(len(hears)):
        if hears[listener] == WANTS:
            return listener
    return 0


@subkernel
def _steer(
    channel: Complex,
    hears: Bytes,
    scales: Floats,
    loading: float,
    basis: Complex,
    lanes: Floats,
    weights: Complex,
) -> int:
    """Fill in one stream's direction, at unit cost on every carrier, and count its nulls.

    This is Gram-Schmidt over the nulled listeners' rows, and last over the wanted one's. To
    regularise, each nulled row gets a further coordinate of its own, which holds `loading`.
    """
    listeners, senders, carriers = channel.shape
    row_size, rank = basis.shape[1] * LANES, 0
    width = (senders + listeners * (loading > 0)) * LANES
    zero = simd.complex_zero()
    for carrier in range(0, carriers, LANES):
        rank = 0
        for step in range(listeners + 1):
            last = step == listeners
            if not last and hears[step] != NULLED:
                continue
            first, row = (_wanting(hears) if last else step) * senders * carriers, rank * row_size
            for m in range(senders):
                path = load(channel, first + m * carriers + carrier)
                store(basis, row + m * LANES, simd.conjugate(path) * scales[m])
            for at in range(senders * LANES, width, LANES):
                store(basis, row + at, zero + complex(loading * (at == (senders + step) * LANES)))
            for earlier in range(0, row, row_size):
                overlap = zero
                for at in range(0, width, LANES):
                    overlap = overlap + load(basis, row + at) * simd.conjugate(
                        load(basis, earlier + at)
                    )
                for at in range(0, width, LANES):
                    left = load(basis, row + at) - overlap * load(basis, earlier + at)
                    store(basis, row + at, left)
            energy = simd.power(zero) + 1e-24
            for at in range(0, senders * LANES if last else width, LANES):
                energy = energy + simd.power(load(basis, row + at))
            store(lanes, 0, energy)
            for lane in range(LANES):
                lanes[lane] = np.sqrt(lanes[lane])
            inverse = 1 / load(lanes, 0)
            for at in range(0, width, LANES):
                store(basis, row + at, load(basis, row + at) * inverse)
            rank += 1
        for m in range(senders):
            direction = load(basis, (rank - 1) * row_size + m * LANES)
            store(weights, m * carriers + carrier, direction * scales[m])
    return rank - 1


@subkernel
def _measure(
    channel: Complex, hears: Bytes, weights: Complex, lanes: Floats, demands: Floats
) -> float:
    """Give one stream's strength at its listener, and fill in its power at each sender."""
    _, senders, carriers = channel.shape
    first, log_sum = _wanting(hears) * senders * carriers, 0.0
    for m in range(senders):
        power = simd.power(simd.complex_zero())
        for at in range(m * carriers, (m + 1) * carriers, LANES):
            power = power + simd.power(load(weights, at))
        demands[m] = simd.total(power) / carriers
    for carrier in range(0, carriers, LANES):
        gain = simd.complex_zero()
        for at in range(carrier, senders * carriers, carriers):
            gain = gain + load(channel, first + at) * load(weights, at)
        store(lanes, 0, simd.power(gain))
        product = 1.0
        for lane in range(LANES):
            product *= 1.0 + lanes[lane]
        log_sum += np.log(product)
    return np.exp(log_sum / carriers) - 1 + 1e-6


@subkernel
def _share_power(
    demands: Floats, strengths: Floats, prices: Floats, powers: Floats, rising: Floats
) -> None:
    """Raise the streams' `powers`, at equal strength, until each has a sender at its limit."""
    streams, senders = demands.shape
    for stream in range(streams):
        powers[stream], rising[stream] = 0.0, 1 / strengths[stream]
    for _ in range(streams):
        step, full = np.inf, -1
        for m in range(senders):
            used = growth = 0.0
            for stream in range(streams):
                used += powers[stream] * demands[stream, m]
                growth += rising[stream] * demands[stream, m]
            if growth > 0 and (1 - used) / growth < step:
                step, full = (1 - used) / growth, m
        if full < 0:
            break
        for stream in range(streams):
            powers[stream] += rising[stream] * step
            rising[stream] *= demands[stream, full] == 0
    for m in range(senders):
        used = 0.0
        for stream in range(streams):
            used += powers[stream] * demands[stream, m]
        prices[m] *= max(used, 0.05) ** 0.6
