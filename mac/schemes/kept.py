"""A plan that is made once, from expected sizes, and then cuts the values of wave after wave."""

from collections.abc import Iterable, Mapping, Sequence
from math import inf
from typing import TYPE_CHECKING

from mac.ledger import whole
from mac.schemes.drain import drain
from mac.schemes.forecast import Forecast, Predictor, durations_s
from mac.schemes.layout import Backlog, Beam, Demand, Limits, Mix, Plan, lay_out
from mac.schemes.work import charge
from mac.slots import Slot, Values

if TYPE_CHECKING:
    from mac.schemes.programme import Programme

MAX_DEMANDS = 1000  # beyond this the programme takes longer than it is worth
MIN_OVERHEADS = 2  # a demand shorter than this many slots' overhead needs no programme
REFIT_S = 20e-6  # for each demand: the padding that is worth solving the programme again
CHECK_S = 1e-6  # counted work, for each demand


class KeptPlan:
    """Layouts, each with its share of some demands. Call it as a scheme's `schedule`."""

    def __init__(self, mix: Mix, limits: Limits) -> None:
        self.mix, self.limits = mix, limits
        self.programme: Programme | None = None
        self.sizes: Mapping[Demand, int] = {}  # for which the mix was made
        self.airtime_s = inf  # as predicted for the expected sizes
        self._byte_s = 0.0

    @classmethod
    def fixed(cls, values: Values, link: Predictor, limits: Limits, plan: Plan) -> KeptPlan:
        """Follow a plan that ignores the channel, but for the choice of lone senders."""
        sizes = Backlog.of(values).bytes
        forecast = None if plan.beamforms else Forecast(link, sizes, beamform=False)
        return cls(_mix_of_plan(plan, sizes, forecast, limits), limits)

    @classmethod
    def quickest(
        cls, values: Values, link: Predictor, limits: Limits, plans: Iterable[Plan]
    ) -> KeptPlan:
        """Take the quickest of a scheme's fixed plans and the programme's."""
        from mac.schemes.programme import Programme  # loads NumPy, which an outline does not need

        sizes = Backlog.of(values).bytes
        forecast = Forecast(link, sizes, limits.beamforms, hasty=limits.listeners > 1)
        sizes = {demand: size for demand, size in sizes.items() if forecast.rate_alone[demand]}
        mixes = (_mix_of_plan(plan, sizes, forecast, limits) for plan in plans)
        alone_s = sum(size / forecast.rate_alone[demand] for demand, size in sizes.items())
        least_s = MIN_OVERHEADS * len(sizes) * forecast.overhead_s
        programme = None
        if 0 < len(sizes) <= MAX_DEMANDS and alone_s > least_s:
            programme, fixed = Programme(sizes, forecast), next(mixes)
            programme.offer(layout for layout, _ in fixed)
            programme.grow(limits)
            options = [programme.thinned(), fixed]
        else:
            drained = drain(whole(values).pieces(values), values, link, limits)
            options = [_mix_of_slots(drained, values), *mixes]
        kept = [cls(mix, limits) for mix in options]
        for one in kept:
            one.airtime_s = sum(durations_s(one(values, link), link))
        best = min(kept, key=lambda one: one.airtime_s)
        best.programme, best.sizes = programme, sizes
        best._byte_s = best.airtime_s / (sum(sizes.values()) or 1)
        return best

    def __call__(self, values: Values, link: Predictor) -> list[Slot]:
        backlog = Backlog.of(values)
        if self.programme and self._padding_s(backlog.bytes) > REFIT_S * len(self.sizes):
            self.sizes = {demand: backlog.bytes.get(demand, 0) for demand in self.sizes}
            self.mix = self.programme.refitted(self.sizes)
        slots = backlog.share_out(self.mix)
        return (
            slots + drain(backlog.pieces(), values, link, self.limits) if backlog.bytes else slots
        )

    def _padding_s(self, sizes: Mapping[Demand, int]) -> float:
        """Guess the airtime that is lost where sizes are out of proportion with the mix's."""
        charge(CHECK_S * len(self.sizes))
        scale = sum(sizes.get(demand, 0) for demand in self.sizes) / sum(self.sizes.values())
        return self._byte_s * sum(abs(sizes.get(d, 0) - scale * n) for d, n in self.sizes.items())


def _mix_of_plan(
    plan: Plan, sizes: Mapping[Demand, int], forecast: Forecast | None, limits: Limits
) -> Mix:
    pick_sender = forecast.best_sender if forecast and not plan.beamforms else None
    mix: Mix = []
    for column, length in plan.columns:
        if demands := sorted((d for d in column if d in sizes), key=lambda demand: demand.to):
            layout = lay_out(demands, pick_sender, limits.codes)
            mix.append((layout, dict.fromkeys(demands, length)))
    return mix


def _mix_of_slots(slots: Sequence[Slot], values: Values) -> Mix:
    mix: Mix = []
    for slot in slots:
        beams, weights = [], dict[Demand, int]()
        for stream in slot.streams:
            sizes = {Demand(p.to, values[p.value].holders): p.size for p in stream.pieces}
            beams.append(Beam(stream.senders, tuple(sizes), stream.nulled))
            weights |= sizes
        mix.append((tuple(beams), weights))
    return mix
