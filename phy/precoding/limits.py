"""Hold any precoder's weights to what the senders can do."""

import numpy as np

from phy.arrays import Complex, Floats
from phy.errors import BadInput
from phy.plugins import Plugin
from phy.precoding.precoders import Roles


def weights_from(precoder: Plugin, channel: Complex, roles: Roles) -> Complex:
    """Call a precoder. A user's gets copies to work on, and its answer is checked."""
    if precoder.built_in:
        return precoder.source.precode(channel, roles)
    answer = precoder.call("precode", channel.copy(), Roles(*(table.copy() for table in roles)))
    shape = (*roles.sends.shape, channel.shape[2])
    try:
        weights = np.array(answer, np.complex64, order="C")
    except TypeError, ValueError:
        weights = np.zeros((), np.complex64)
    if weights.shape != shape:
        found = weights.shape or type(answer).__name__
        wrong = f"{found}: return [stream, sender, carrier] weights, here {shape}"
    elif not np.isfinite(weights).all():
        wrong = "weights that are not finite: look for a division by zero or a singular matrix"
    elif weights[roles.sends == 0].any():
        wrong = "a weight to a sender that lacks the stream: give 0 where roles.sends is 0"
    else:
        return weights
    raise BadInput(f"The precoder {precoder} gave {wrong}.")


def within_limit(weights: Complex, shares: Floats | None = None) -> Complex:
    """Scale [stream, sender, carrier] weights down together, if they exceed the power limit.

    A sender's power is Σ over streams of the mean over carriers of |weights|². The limit is 1 for
    each sender or, given each [sender]'s share of a node's power, for all together.

    >>> within_limit(np.full((1, 2, 1), 2 + 0j), np.ones(2)).real.round(3).ravel().tolist()
    [0.707, 0.707]
    """
    powers = np.square(np.abs(weights), dtype=float).sum(axis=(0, 2)) / weights.shape[2]
    peak = float(powers.max() if shares is None else powers @ shares)
    return weights * peak**-0.5 if peak > 1 else weights
