"""The embedded medium, computed in this process."""

import numpy as np

from phy.arrays import Complex
from phy.radio.medium import Arrival, Conversion, Fade, MediumRadio, SimulatedMedium
from phy.radio.scenario import Scenario
from phy.radio.sim.interpolation import weights_at
from phy.radio.sim.kernels import RUN, add_faded, add_filtered, resample_and_mix

__all__ = ["MediumRadio", "SimMedium"]

_FRACTIONS = 128
_HOLDS = 32  # at least, from knot to knot: held taps then err by under -62 dB
_MAX_HOLD = 256


class SimMedium(SimulatedMedium):
    def __init__(self, scenario: Scenario, hear_self: bool = False) -> None:
        super().__init__(scenario, hear_self)
        fractions = np.linspace(0, 1, _FRACTIONS + 1)
        self._table = weights_at(fractions, scenario.interpolator_width).astype(np.float32)

    def _convert(self, conversions: list[Conversion], outputs: list[Complex]) -> None:
        for (source, places, turns, _), output in zip(conversions, outputs, strict=True):
            resample_and_mix(source.view("f"), places, turns, self._table, output.view("f"))

    def _propagate(self, arrivals: list[Arrival]) -> None:
        for source, taps, target in arrivals:
            add_filtered(source.view("f"), taps.view("f"), target.view("f"))

    def _fade(self, fades: list[Fade]) -> None:
        for fade in fades:
            source, knots, target, time, origin, step = fade
            if hold := min(int(step / _HOLDS) // RUN * RUN, _MAX_HOLD):
                add_faded(
                    source.view("f"), knots.view("f"), origin, step, time, hold, target.view("f")
                )
            else:
                super()._fade([fade])
