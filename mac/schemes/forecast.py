"""Predicted rates and times of layouts and slots."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Protocol

from mac.schemes.layout import Demand, Layout, lay_out, shape_of
from mac.slots import Slot, SlotShape, StreamShape

Rates = dict[Demand, float]  # bytes a second


class Predictor(Protocol):
    """A link's RateModel, described without NumPy so that `hcmr plan` starts quickly."""

    @property
    def coherent(self) -> bool: ...

    @property
    def slot_overhead_s(self) -> float: ...

    @property
    def steady_s(self) -> float: ...

    def rates(self, shapes: Sequence[SlotShape]) -> Sequence[Iterable[float]]: ...


class HighSnr:
    """The paper's model: every stream has the same rate, and slots cost nothing."""

    coherent = True
    slot_overhead_s = 0.0
    steady_s = inf

    def rates(self, shapes: Sequence[SlotShape]) -> Sequence[Iterable[float]]:
        from numpy import ones  # as a real link gives them

        return [ones(len(shape)) for shape in shapes]


class Watched:
    """A link as a scheme sees it: its predictions, and no way to send."""

    def __init__(self, link: Predictor) -> None:
        self._link = link
        self.coherent, self.slot_overhead_s = link.coherent, link.slot_overhead_s
        self.steady_s = link.steady_s
        self.consulted = False

    def rates(self, shapes: Sequence[SlotShape]) -> Sequence[Iterable[float]]:
        self.consulted = True
        return self._link.rates(shapes)

    def staleness(self, planned: Sequence[Slot]) -> Callable[[Sequence[Slot]], bool]:
        """Make a test of whether the slots still waiting are worth planning again."""
        planned_s = sum(durations_s(planned, self._link))
        byte_s = planned_s / (sum(slot.size for slot in planned) or 1)

        def is_stale(waiting: Sequence[Slot]) -> bool:
            expected_s = byte_s * sum(slot.size for slot in waiting)
            return sum(durations_s(waiting, self._link)) > 1.25 * expected_s + 2e-3

        return is_stale


class Forecast:
    """A link's predictions for one pass over some demands."""

    def __init__(self, link: Predictor, demands: Iterable[Demand], beamform: bool = True) -> None:
        self.link = link
        self.coherent = beamform and link.coherent
        self.overhead_s = link.slot_overhead_s
        demands = list(demands)
        pairs = sorted({(sender, demand.to) for demand in demands for sender in demand.holders})
        shapes = [(StreamShape((sender,), (to,), ()),) for sender, to in pairs]
        self.pair_rates = {
            pair: float(rate) for pair, (rate,) in zip(pairs, link.rates(shapes), strict=True)
        }
        # Each demand's best slot on its own, and its rate there.
        self.alone = {demand: lay_out([demand], self.best_sender) for demand in demands}
        self.rate_alone = {
            demand: self.pair_rates[layout[0].senders[0], demand.to]
            for demand, layout in self.alone.items()
        }
        if self.coherent:
            layouts = [lay_out([demand]) for demand in demands]
            for demand, layout, rates in zip(demands, layouts, self.rates(layouts), strict=True):
                if rates[demand] > self.rate_alone[demand]:
                    self.alone[demand], self.rate_alone[demand] = layout, rates[demand]

    def best_sender(self, to: int, senders: Iterable[int]) -> int:
        return max(sorted(senders), key=lambda sender: self.pair_rates[sender, to])

    def rates(self, layouts: Sequence[Layout]) -> list[Rates]:
        predicted = self.link.rates([shape_of(layout) for layout in layouts])
        return [
            {
                demand: float(rate)
                for beam, rate in zip(layout, rates, strict=True)
                for demand in beam.demands
            }
            for layout, rates in zip(layouts, predicted, strict=True)
        ]


def durations_s(slots: Sequence[Slot], link: Predictor) -> list[float]:
    """Predict each slot's airtime, overhead included; infinite if the link cannot serve it."""
    overhead_s, coherent = link.slot_overhead_s, link.coherent
    return [
        overhead_s
        + max(
            stream.size / rate if rate > 0 and (coherent or len(stream.senders) == 1) else inf
            for stream, rate in zip(slot.streams, rates, strict=True)
        )
        for slot, rates in zip(slots, link.rates([slot.shape for slot in slots]), strict=True)
    ]
