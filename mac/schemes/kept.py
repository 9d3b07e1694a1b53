"""A plan that is made once, from expected sizes, and then cuts the values of wave after wave."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING

from mac.ledger import whole
from mac.schemes.drain import drain
from mac.schemes.forecast import Forecast, Predictor
from mac.schemes.layout import (
    Backlog,
    Beam,
    Demand,
    Limits,
    Mix,
    PickSender,
    Plan,
    first_sender,
    lay_out,
)
from mac.schemes.work import charge
from mac.slots import Slot, Values

if TYPE_CHECKING:
    from mac.schemes.programme import Programme

MAX_DEMANDS = 1000  # beyond this the programme takes longer than it is worth
MIN_OVERHEADS = 2  # a demand shorter than this many slots' overhead needs no programme
ROUNDS = 9  # of the search for candidates
REFIT_S = 20e-6  # for each demand: the padding that is worth solving the programme again
WEIGH_S = 2e-6  # counted work, for each demand that is compared or timed

type Sizes = Mapping[Demand, int]


class KeptPlan:
    """Layouts, each with its share of some demands. Call it as a scheme's `schedule`."""

    def __init__(self, mix: Mix, limits: Limits, programme: Programme | None = None) -> None:
        self.mix, self.limits, self.programme = mix, limits, programme

    @classmethod
    def fixed(cls, values: Values, limits: Limits, plan: Plan) -> KeptPlan:
        """Follow a plan that ignores the channel."""
        return cls(_mix_of_plan(plan, Backlog.of(values).bytes, limits, first_sender), limits)

    @classmethod
    def drained(cls, values: Values, link: Predictor, limits: Limits) -> KeptPlan:
        """Keep the general scheduler's slots."""
        slots = drain(whole(values).pieces(values), values, link, limits)
        return cls(_mix_of_slots(slots, values), limits)

    @classmethod
    def quickest(
        cls, values: Values, link: Predictor, limits: Limits, plans: Iterable[Plan]
    ) -> KeptPlan:
        """Take the quickest of a scheme's fixed plans and the programme's."""
        sizes, forecast = _reachable(values, link, limits)
        mixes = (_mix_of_plan(plan, sizes, limits, forecast.best_sender) for plan in plans)
        alone_s = sum(size / forecast.rate_alone[demand] for demand, size in sizes.items())
        least_s = MIN_OVERHEADS * len(sizes) * forecast.overhead_s
        if 0 < len(sizes) <= MAX_DEMANDS and alone_s > least_s:
            fixed = next(mixes)
            found = cls._searched(sizes, forecast, limits, fixed, ROUNDS)
            options = [found, cls(fixed, limits, found.programme)]
        else:
            options = [cls.drained(values, link, limits), *(cls(mix, limits) for mix in mixes)]
        return min(options, key=lambda plan: plan.airtime_s(sizes, forecast))

    @property
    def is_hurried(self) -> bool:
        return bool(self.programme and self.programme.rounds_left)

    def renewed(self, values: Values, link: Predictor) -> KeptPlan | None:
        """Search on from these layouts: for one round, or for those that were left undone."""
        if not (self.programme and self.programme.forecast.coherent <= link.coherent):
            return None
        sizes, forecast = _reachable(values, link, self.limits)
        if not sizes:
            return None
        mix = [(layout, weights) for layout, weights in self.mix if weights.keys() <= sizes.keys()]
        return self._searched(sizes, forecast, self.limits, mix, max(self.programme.rounds_left, 1))

    @classmethod
    def _searched(
        cls, sizes: Sizes, forecast: Forecast, limits: Limits, start: Mix, rounds: int
    ) -> KeptPlan:
        from mac.schemes.programme import Programme  # loads NumPy, which an outline does not need

        programme = Programme(sizes, forecast)
        programme.offer(layout for layout, _ in start)
        programme.grow(limits, rounds)
        return cls(programme.thinned(rounds), limits, programme)

    def __call__(self, values: Values, link: Predictor) -> list[Slot]:
        backlog, programme = Backlog.of(values), self.programme
        if programme and programme.misfit_s(backlog.bytes) > REFIT_S * len(programme.row):
            self.mix = programme.refitted(backlog.bytes)
        slots = backlog.share_out(self.mix)
        if backlog.bytes:
            slots += drain(backlog.pieces(), values, link, self.limits, hasty=True)
        return slots

    def airtime_s(self, sizes: Sizes, forecast: Forecast) -> float:
        totals = Counter[Demand]()
        for _, weights in self.mix:
            totals.update(weights)
            charge(WEIGH_S * len(weights))
        time_s = 0.0 if totals.keys() >= sizes.keys() else inf
        rated = forecast.rates([layout for layout, _ in self.mix])
        for (_, weights), rates in zip(self.mix, rated, strict=True):
            time_s += forecast.overhead_s + max(
                sizes.get(d, 0) * weight / totals[d] / rates[d] if rates[d] else inf
                for d, weight in weights.items()
            )
        return time_s


def _reachable(values: Values, link: Predictor, limits: Limits) -> tuple[Sizes, Forecast]:
    sizes = Backlog.of(values).bytes
    forecast = Forecast(link, sizes, limits.beamforms, limits.listeners > 1, limits.precoding_price)
    return {demand: size for demand, size in sizes.items() if forecast.rate_alone[demand]}, forecast


def _mix_of_plan(plan: Plan, sizes: Sizes, limits: Limits, pick_sender: PickSender) -> Mix:
    mix: Mix = []
    for column, length in plan.columns:
        if demands := sorted((d for d in column if d in sizes), key=lambda demand: demand.to):
            layout = lay_out(demands, None if plan.beamforms else pick_sender, limits.codes)
            mix.append((layout, dict.fromkeys(demands, length)))
    return mix


def _mix_of_slots(slots: Sequence[Slot], values: Values) -> Mix:
    """Slots that differ only in their values share one entry."""
    mix: dict[tuple[Beam, ...], Counter[Demand]] = {}
    for slot in slots:
        beams, weights = [], dict[Demand, int]()
        for stream in slot.streams:
            sizes = {Demand(p.to, values[p.value].holders): p.size for p in stream.pieces}
            beams.append(Beam(stream.senders, tuple(sizes), stream.nulled))
            weights |= sizes
        mix.setdefault(tuple(beams), Counter()).update(weights)
        charge(WEIGH_S * len(weights))
    return list(mix.items())
