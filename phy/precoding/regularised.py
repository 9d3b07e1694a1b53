"""`rzf`: zero-forcing that lets a null leak where closing it would cost more."""

from phy.arrays import Complex
from phy.precoding import precoders


def precode(channel: Complex, roles: precoders.Roles) -> Complex:
    """`precoders.precode` with α = streams / senders, the noise over one stream's power.

    That direction has the most signal over leakage plus noise.
    """
    streams, senders = roles.sends.shape
    return precoders.precode(channel, roles, streams / senders)
