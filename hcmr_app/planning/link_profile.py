"""What the model of a job knows of the link: a few rates by kind of slot, and fixed costs."""

from collections.abc import Sequence
from math import inf
from random import Random
from typing import NamedTuple

import numpy as np

from mac.link import Link
from mac.schemes.forecast import Watched, paths_a_link
from mac.schemes.layout import Demand, lay_out, shape_of
from mac.settings import LinkSettings
from mac.slots import SlotShape, StreamShape
from phy.arrays import Floats

WIDTHS = (2, 4)  # the numbers of listeners that are asked about
PAIRS_ASKED = 7  # or twice as many, beside wide slots
SLOTS_ASKED = 4  # of each width and kind
WEAKEST_SHARE = 0.1  # of the mean rate: a slower stream would be sent some other way
START_WAITS = 2  # to synchronise and sound
CSI_BYTES = 22
NOMINAL_STEADY_S = 0.08  # until it is measured: between a still room's and an office's
NOMINAL_BYTES_A_SAMPLE = 0.7
NOMINAL_LAYERS_POWER = 0.8  # a rate grows as this power of the antennas
# The presets' `wide_s` over their mean `lone_s`, and the weight of a few answers against that
USUAL_SLOWING = np.array([[[1.05, 1.13], [1.14, 1.3]], [[1.03, 1.3], [1.13, 1.48]]])
FOUND_WEIGHT = 0.6


class LinkProfile(NamedTuple):
    """Times are seconds for each byte of a stream."""

    lone_s: Floats  # [pair], from one sender to one listener, descending
    wide_s: Floats  # [has nulls, (the mean stream, the slowest), width], for WIDTHS
    slot_overhead_s: float
    wait_s: float
    message_s: float  # the overhead of a control message
    feedback_s: float  # of one link's CSI
    steady_s: float
    paths_a_link: float
    is_sounded: bool = False  # so that a job need not wait for that

    @classmethod
    def measured(
        cls, link: Link, nodes: Sequence[int], settings: LinkSettings, asks_wide: bool = True
    ) -> LinkProfile:
        """Ask a link that has sounded the room about a spread of slots."""
        if (count := len(nodes)) < 2:
            return cls.nominal(link, settings)
        rings, draw = [*nodes, *nodes], Random(0)
        pairs = [
            (StreamShape((rings[at % count],), (rings[at % count + 1 + at // count],), ()),)
            for at in range(min(PAIRS_ASKED * (1 + asks_wide), count * (count - 1)))
        ]
        wide = [
            _slot(nodes, min(width, count - 1), nulls and link.coherent, draw)
            for nulls in (False, True)
            for width in WIDTHS
            for _ in range(SLOTS_ASKED * asks_wide)
        ]
        answers = [list(rates) for rates in Watched(link).rates(pairs + wide)]
        lone = np.sort([rates[0] for rates in answers[: len(pairs)]])
        least = max(WEAKEST_SHARE * lone.mean(), 1e-9)
        lone_s = 1 / np.maximum(lone, least)
        wide_s = USUAL_SLOWING * lone_s.mean()
        if wide:
            both = [(sum(rates) / len(rates), min(rates)) for rates in answers[len(pairs) :]]
            found_s = 1 / np.maximum(both, least).reshape(2, len(WIDTHS), SLOTS_ASKED, 2)
            wide_s += FOUND_WEIGHT * (found_s.mean(axis=2).swapaxes(1, 2) - wide_s)
        wide_s[1] += 0 if link.coherent else 1 / least
        known = cls.nominal(link, settings)._replace(lone_s=lone_s, wide_s=wide_s)
        return known._replace(steady_s=link.steady_s) if asks_wide else known

    @classmethod
    def nominal(cls, link: Link, settings: LinkSettings) -> LinkProfile:
        """Take a good room for granted."""
        antennas = float(np.mean(link.antennas))
        layers = antennas**NOMINAL_LAYERS_POWER
        byte_s = 1 / (NOMINAL_BYTES_A_SAMPLE * layers * link.sample_rate_hz)
        costs_s = link.slot_overhead_s, link.wait_s, settings.control_overhead_s
        feedback_s = settings.control_s(CSI_BYTES * antennas**2) * bool(link.wait_s)
        steady_s = NOMINAL_STEADY_S if link.wait_s else inf  # wires neither wait nor move
        rates = np.array([byte_s]), USUAL_SLOWING * byte_s
        return cls(*rates, *costs_s, feedback_s, steady_s, paths_a_link(link))

    def sounding_s(self, nodes: Floats | int) -> Floats | float:
        return START_WAITS * self.wait_s + nodes**2 * self.feedback_s

    def best_sender_s(self, holders: Floats) -> Floats:
        """Give the mean time from the best of so many holders, by order statistics."""
        none_better = np.linspace(0, 1, len(self.lone_s) + 1) ** holders[:, None]
        return (none_better[:, 1:] - none_better[:, :-1]) @ self.lone_s


def _slot(nodes: Sequence[int], width: int, nulls: bool, draw: Random) -> SlotShape:
    """Without nulls, each piece is held by the other listeners and by one sender."""
    listeners = draw.sample(nodes, width)
    demands = []
    for to in listeners:
        holders = [] if nulls else [node for node in listeners if node != to]
        rest = [node for node in nodes if node != to and node not in holders]
        demands.append(Demand(to, frozenset(holders + draw.sample(rest, width - len(holders)))))
    return shape_of(lay_out(demands))
