"""Frames and slots, from bytes to samples and back.

Their parts are in `phy.coding`, `phy.ofdm`, `phy.precoding`, `phy.receiver` and `phy.radio`.

>>> import phy
>>> phy.demodulate(phy.modulate(b"payload", mcs="16qam-1/2"))[0].payload
b'payload'
"""

import lazy_loader

import phy.kernels  # noqa: F401  (it notes the time)

# Exports load on first use, so that commands start without NumPy and Numba.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
