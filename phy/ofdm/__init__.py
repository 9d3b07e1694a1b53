"""The waveform: grids of subcarrier values to samples and back, and what a slot puts in them."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
