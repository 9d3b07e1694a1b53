"""The embedded medium, computed in this process."""

from itertools import pairwise

import numpy as np

from phy.arrays import Complex
from phy.radio.channel.interpolation import delay_table
from phy.radio.medium import Arrival, Burst, Conversion, Fade, MediumRadio, Routes, SimulatedMedium
from phy.radio.scenario import Scenario
from phy.radio.sim.kernels import add_faded, add_filtered, add_routed, resample_and_mix

__all__ = ["MediumRadio", "SimMedium"]


class SimMedium(SimulatedMedium):
    """Every node's radio in one drawn room, with y[n] as `Scenario` defines it.

    Times are sample counts on the named node's own clock. Samples are complex64, [sample] or with
    several antennas [antenna, sample], and unit mean power is a node's full power. Only `collect`
    moves time. Here node 1 sends a tone, which node 2 hears with the link's gain:

    >>> from phy.radio.scenario import draw_scenario
    >>> from phy.radio.settings import channel_settings
    >>> room = draw_scenario(channel_settings("ideal", {"snr_db": 60}), node_count=2, seed=0)
    >>> medium = SimMedium(room)
    >>> start = medium.now(1) + medium.info().lead_samples
    >>> medium.send(1, start, np.ones(1000, np.complex64)), medium.capture(2, start, 1000)
    (True, True)
    >>> (heard,) = medium.collect(2, until=start + 1000)
    >>> bool(abs(heard.samples.mean() - room.frequency_response(1, 2, 0)) < 1e-3)
    True
    """

    def __init__(self, scenario: Scenario, hear_self: bool = False) -> None:
        super().__init__(scenario, hear_self)
        self._table = delay_table(scenario.interpolator_width)
        self._moves = any(link.knot_step for link in scenario.links.values())
        shape = *self._spans.shape[:2], self._spans[..., 1].max() + 1
        self._taps = np.zeros(shape, np.complex64)  # [sender, listener, tap], of a still room
        for pair, link in scenario.links.items():
            self._taps[pair][: len(link.taps)] = link.taps

    def _carry(self, bursts: list[Burst], routes: Routes, air: Complex) -> None:
        if self._moves:
            return super()._carry(bursts, routes, air)
        taps, rails = self._taps.view("f"), air.view("f")
        edges = np.searchsorted(routes[:, 0], np.arange(len(bursts) + 1)).tolist()
        for burst, (first, last) in zip(bursts, pairwise(edges), strict=True):
            if first < last:
                add_routed(burst.samples.view("f"), taps[burst.port], routes[first:last], rails)

    def _convert(self, conversions: list[Conversion], outputs: list[Complex]) -> None:
        for (source, places, turns, _), output in zip(conversions, outputs, strict=True):
            resample_and_mix(source.view("f"), places, turns, self._table, output.view("f"))

    def _propagate(self, arrivals: list[Arrival]) -> None:
        for source, taps, target in arrivals:
            add_filtered(source.view("f"), taps.view("f"), target.view("f"))

    def _fade(self, fades: list[Fade]) -> None:
        for fade in fades:
            source, knots, target, time, origin, step, hold = fade
            if hold == 1:
                super()._fade([fade])
            else:
                rails = source.view("f"), knots.view("f")
                add_faded(*rails, origin, step, time, hold, target.view("f"))
