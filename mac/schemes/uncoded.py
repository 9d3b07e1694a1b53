"""`uncoded`: `packed`'s few chunks, and each value on its own from the best-placed holder."""

from mac.schemes import Outline, Setup, packed
from mac.schemes.forecast import Predictor
from mac.schemes.kept import KeptPlan
from mac.schemes.layout import Limits
from mac.slots import Values

place = packed.place
beamforms = codes = False
adapts = True


def plan_ahead(values: Values, link: Predictor) -> KeptPlan:
    return KeptPlan.drained(values, link, Limits(1, beamforms, codes))


def outline(setup: Setup) -> Outline:
    return packed.outline(setup._replace(max_listeners=1))
