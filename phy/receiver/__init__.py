"""Estimating, tracking, subtracting and equalising: one path for frames and slots.

tests/phy/receiver/plain_receiver.py does the same in a page of NumPy, and is the place to start.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
