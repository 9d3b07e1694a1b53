"""The order in which QAM symbols should fill an OFDM symbol's subcarriers."""

import math

import numpy as np

from phy.arrays import Indices


def carrier_order(count: int) -> Indices:
    """A permutation of `count` subcarriers in which any run of entries samples the band evenly.

    Entry i is i·s mod `count`, where s is the first number from `count` / φ² on that has no factor
    in common with it. In ascending order a block would see only part of a long FFT's band, and a
    fade would erase neighbouring bits, on which the codes' checks rely.

    >>> carrier_order(13).tolist()
    [0, 5, 10, 2, 7, 12, 4, 9, 1, 6, 11, 3, 8]
    """
    stride = round(count * (3 - math.sqrt(5)) / 2)
    while math.gcd(stride, count) > 1:
        stride += 1
    return np.arange(count) * stride % count
