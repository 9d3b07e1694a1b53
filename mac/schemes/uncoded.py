"""`uncoded`: `packed`'s few chunks, and each value on its own from the best-placed holder."""

from mac.schemes import Outline, Setup, packed

place = packed.place
beamforms = codes = False
adapts = True


def outline(setup: Setup) -> Outline:
    return packed.outline(setup._replace(max_listeners=1))
