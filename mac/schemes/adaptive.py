"""`adaptive`: slots chosen from the measured channel, and again as it changes."""

from mac.schemes import Setup, packed
from mac.schemes.forecast import HighSnr, Predictor
from mac.slots import Slot, Values

place = packed.place
outline = packed.outline
adapts = True


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    from mac.schemes.programme import adaptive_slots  # loads SciPy

    if isinstance(link, HighSnr):
        return packed.schedule(values, link, setup)
    return adaptive_slots(values, link, setup)
