"""How strongly each of a burst's streams arrived, by the channels that a listener tracked."""

from typing import NamedTuple

import numpy as np

from phy.arrays import Complex, Floats
from phy.kernels.jit import kernel, subkernel
from phy.receiver.heard import Heard

READINGS = 4  # evenly through the burst
READ_SUBCARRIERS = 56  # at least, across the band


class Arrivals(NamedTuple):
    """Means over the subcarriers that are read."""

    together: Floats  # [stream], the power of its paths' sum
    apart: Floats  # [stream], the sum of its paths' powers, at the first reading
    sent: Floats  # [stream, sender], the power of the weights
    links: Floats  # [sender], the power of its channel
    turns: Complex  # [sender, reading], its channel matched to the one that was sounded


def arrivals(heard: Heard, weights: Complex, sounded: Complex) -> Arrivals:
    """Take [stream, sender, subcarrier] weights, and the [sender, subcarrier] CSI behind them."""
    streams, senders, _ = weights.shape
    shapes = streams, streams, (streams, senders), senders
    found = Arrivals._make([*map(np.zeros, shapes), np.zeros((senders, READINGS), complex)])
    _add_up(heard.channels, heard.drifts, heard.offsets, heard.phases_rad, weights, sounded, found)
    return found


@kernel
def _add_up(
    channels: Complex,
    drifts: Complex,
    offsets: Floats,
    phases_rad: Floats,
    weights: Complex,
    sounded: Complex,
    found: Arrivals,
) -> None:
    streams, senders, subcarriers = weights.shape
    step = max(subcarriers // READ_SUBCARRIERS, 1)
    share, paths = (
        1 / len(range(0, subcarriers, step)),
        np.empty((streams, subcarriers), np.complex64),
    )
    for reading in range(READINGS):
        row = (2 * reading + 1) * len(offsets) // (2 * READINGS)
        for sender in range(senders):
            turn = complex(np.cos(phases_rad[sender, row]), np.sin(phases_rad[sender, row]))
            for at in range(0, subcarriers, step):
                response = (channels[sender, at] + offsets[row] * drifts[sender, at]) * turn
                found.turns[sender, reading] += response * np.conj(sounded[sender, at])
                if reading == 0:
                    found.links[sender] += share * _power(channels[sender, at])
                for stream in range(streams):
                    path = weights[stream, sender, at] * response
                    paths[stream, at] = paths[stream, at] + path if sender else path
                    if reading == 0:
                        found.sent[stream, sender] += share * _power(weights[stream, sender, at])
                        found.apart[stream] += share * _power(path)
        for stream in range(streams):
            for at in range(0, subcarriers, step):
                found.together[stream] += share / READINGS * _power(paths[stream, at])


@subkernel
def _power(value: complex) -> float:
    return value.real**2 + value.imag**2
