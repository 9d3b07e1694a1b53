"""Predicted rates and times of layouts and slots."""

from collections.abc import Callable, Iterable, Sequence
from math import inf
from typing import Protocol

from mac.schemes.layout import Demand, Layout, lay_out, shape_of
from mac.schemes.work import charge
from mac.slots import Slot, SlotShape, StreamShape

type Rates = dict[Demand, float]  # bytes a second
type IsStale = Callable[[Sequence[Slot]], bool]

PRECODING_PRICE = 1.05
ASK_S = 150e-6  # counted work, for each call of the link's `rates`,
SHAPE_S = 24e-6  # for each shape in it,
PRECODING_S = 18e-6  # and for each of their streams that has several senders
LAYOUT_S = 6e-6  # for each layout or pair of nodes that is rated


class Predictor(Protocol):
    """What a link predicts from feedback. It names no NumPy, so that `hcmr plan` starts quickly."""

    @property
    def coherent(self) -> bool:
        """False once measurements rule out streams with several senders."""

    @property
    def antennas(self) -> Sequence[int]:
        """Of each [node - 1]."""

    @property
    def slot_overhead_s(self) -> float:
        """Roughly the fixed airtime of one more slot, control included."""

    @property
    def wait_s(self) -> float:
        """For how long the air stands idle whenever the next slots must wait for feedback."""

    @property
    def steady_s(self) -> float:
        """For how long the links keep their present strengths; infinite in a still room."""

    def rates(self, shapes: Sequence[SlotShape]) -> Sequence[Iterable[float]]:
        """Give each shape's [stream] rates in payload bytes a second; 0 where none will work."""


class HighSnr:
    """The paper's model: every stream has the same rate, and slots cost nothing."""

    coherent = True
    slot_overhead_s = wait_s = 0.0
    steady_s = inf

    def __init__(self, antennas: Sequence[int] = ()) -> None:
        self.antennas = antennas

    def rates(self, shapes: Sequence[SlotShape]) -> Sequence[Iterable[float]]:
        from numpy import ones  # as a real link gives them

        return [ones(len(shape)) for shape in shapes]


def paths_a_link(link: Predictor) -> float:
    """Give a typical link's pairs of antennas, with which its CSI and its forecasts grow."""
    antennas = link.antennas or [1]
    return sum(antennas) / len(antennas) * max(antennas)


class Watched:
    """A link as a scheme sees it: its predictions, and no way to send."""

    def __init__(self, link: Predictor) -> None:
        self._link = link
        self.coherent, self.slot_overhead_s = link.coherent, link.slot_overhead_s
        self.wait_s, self.steady_s, self.antennas = link.wait_s, link.steady_s, link.antennas
        self.answers: dict[SlotShape, Iterable[float]] = {}
        self.asked = 0

    def rates(self, shapes: Sequence[SlotShape]) -> Sequence[Iterable[float]]:
        self.asked += len(shapes)
        if new := list({shape: None for shape in shapes if shape not in self.answers}):
            precoded = sum(len(stream.senders) > 1 for shape in new for stream in shape)
            charge(ASK_S + paths_a_link(self) * (SHAPE_S * len(new) + PRECODING_S * precoded))
            self.answers.update(zip(new, self._link.rates(new), strict=True))
        return [self.answers[shape] for shape in shapes]


class Forecast:
    """A link's predictions for one pass over some demands."""

    def __init__(
        self,
        link: Predictor,
        demands: Iterable[Demand],
        beamform: bool = True,
        hasty: bool = False,
        precoding_price: float = 1.0,
    ) -> None:
        """If `hasty`, only a demand that no lone sender reaches is tried from all its holders."""
        self.link = link
        self.coherent = beamform and link.coherent
        self.overhead_s = link.slot_overhead_s
        self._price = precoding_price * (PRECODING_PRICE if link.slot_overhead_s else 1.0)
        demands = list(demands)
        pairs = sorted({(sender, demand.to) for demand in demands for sender in demand.holders})
        shapes = [(StreamShape((sender,), (to,), ()),) for sender, to in pairs]
        charge(LAYOUT_S * len(pairs))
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
            demands = [demand for demand in demands if not (hasty and self.rate_alone[demand])]
            layouts = [lay_out([demand]) for demand in demands]
            for demand, layout, rates in zip(demands, layouts, self.rates(layouts), strict=True):
                if rates[demand] > self.rate_alone[demand]:
                    self.alone[demand], self.rate_alone[demand] = layout, rates[demand]

    def best_sender(self, to: int, senders: Iterable[int]) -> int:
        return max(sorted(senders), key=lambda sender: self.pair_rates[sender, to])

    def rates(self, layouts: Sequence[Layout]) -> list[Rates]:
        """Give the rates to plan by. On a radio, precoding also costs feedback and training."""
        charge(LAYOUT_S * len(layouts))
        found, answers = [], self.link.rates(list(map(shape_of, layouts)))
        for layout, rates in zip(layouts, answers, strict=True):
            scale = 1 / self._price if any(len(beam.senders) > 1 for beam in layout) else 1.0
            pairs = zip(layout, map(float, rates), strict=True)
            found.append({demand: scale * rate for beam, rate in pairs for demand in beam.demands})
        return found


def durations_s(slots: Sequence[Slot], link: Predictor) -> list[float]:
    """Predict each slot's airtime, overhead included; infinite if the link cannot serve it."""
    overhead_s, coherent = link.slot_overhead_s, link.coherent
    return [
        overhead_s + sending_s(slot, rates)
        if coherent or all(len(stream.senders) == 1 for stream in slot.streams)
        else inf
        for slot, rates in zip(slots, link.rates([slot.shape for slot in slots]), strict=True)
    ]


def sending_s(slot: Slot, rates: Iterable[float]) -> float:
    pairs = zip(slot.streams, rates, strict=True)
    return max(stream.size / rate if rate > 0 else inf for stream, rate in pairs)
