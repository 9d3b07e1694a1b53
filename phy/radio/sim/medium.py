"""The embedded medium, computed in this process."""

from functools import cached_property

import numpy as np

from phy.arrays import Complex, Indices
from phy.radio.channel.interpolation import delay_table
from phy.radio.channel.steps import Arrival, Conversions
from phy.radio.medium import MediumRadio, SimulatedMedium
from phy.radio.signal_path import Routes, ranges
from phy.radio.sim import kernels

__all__ = ["MediumRadio", "SimMedium"]


class SimMedium(SimulatedMedium):
    """Every node's radio in one drawn room, with y[n] as `Scenario` defines it.

    Times are sample counts on the named node's own clock. Samples are complex64, [sample] or with
    several antennas [antenna, sample], and unit mean power is a node's full power. Only `collect`
    moves time, and shares its work among `threads`, which change no sample.

    Here node 1 sends a tone, which node 2 hears with the link's gain:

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

    def _convert_all(self, batch: Conversions) -> None:
        rows, source, places, turns, output, block = batch
        table = delay_table(self._scenario.interpolator_width)
        arguments = rows, source.view("f"), places, turns, table, block, output.view("f")
        self._run_on_threads(kernels.convert, rows[:, -1], *arguments)

    def _propagate(self, arrivals: list[Arrival]) -> None:
        for source, taps, target in arrivals:
            kernels.add_filtered(source.view("f"), taps.view("f"), target.view("f"))

    def _carry(self, routes: Routes, stretches: Indices, air: Complex) -> None:
        links = routes[:, 0] * len(self._steps) + routes[:, 1]
        if not self._holds.any():
            taps, knots = self._still_taps, np.column_stack([links] * 3)
        elif (self._holds == 1).any():  # too short for the kernel's runs
            return super()._carry(routes, stretches, air)
        else:
            starts, stops = self._knots(routes)
            taps, rows = self._moving_taps(links, starts, stops)
            knots = np.column_stack([rows, rows + stops - starts - 1, starts])
        signals = taps.view("f"), self._signals.view("f"), air.view("f")
        self._run_on_threads(
            kernels.carry, stretches, routes, knots, self._steps, self._holds, *signals
        )

    @cached_property
    def _still_taps(self) -> Complex:
        """[sender and listener, tap]"""
        taps = np.zeros((*self._steps.shape, self._longest), np.complex64)
        for pair, link in self._scenario.links.items():
            taps[pair][: len(link.taps)] = link.taps
        return taps.reshape(-1, self._longest)

    def _moving_taps(
        self, links: Indices, starts: Indices, stops: Indices
    ) -> tuple[Complex, Indices]:
        """[row, tap] for the knots of all these ranges, and the row at which each range starts."""
        origin = starts.min(initial=0)
        span = stops.max(initial=1) - origin
        firsts = links * span + starts - origin
        needed = np.unique(ranges(firsts, stops - starts))
        taps = np.zeros((len(needed), self._longest), np.complex64)
        pairs, knots = np.divmod(needed, span)
        keys = np.column_stack([*np.divmod(pairs, len(self._steps)), knots + origin])
        for row, (i, j, knot) in zip(taps, keys.tolist(), strict=True):
            found = self._knot_taps(self._scenario.links[i, j], knot)
            row[: len(found)] = found
        return taps, np.searchsorted(needed, firsts)
