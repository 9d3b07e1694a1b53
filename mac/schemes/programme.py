"""Slots chosen from the measured channel: a linear programme mixes them for the least airtime.

Candidate j runs for x_j seconds and gives demand d its predicted rate r_dj:

    minimise Σ_j x_j  subject to  Σ_j r_dj x_j >= size_d for every d,  x >= 0.

Candidates are too many to list, so they are grown from the programme's dual prices.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from math import inf

import numpy as np

from mac.ledger import whole
from mac.schemes.candidates import Candidates
from mac.schemes.drain import drain
from mac.schemes.forecast import Forecast, HighSnr, Predictor, Rates, durations_s, rates_of
from mac.schemes.layout import Backlog, Demand, Layout, Limits, Plan, lay_out
from mac.schemes.solver import Solver
from mac.slots import Slot, Values
from phy.arrays import Floats

MAX_DEMANDS = 1000  # beyond this the programme takes longer than it is worth
MIN_OVERHEADS = 2  # a demand shorter than this many slots' overhead needs no programme
ROUNDS = 9
CANDIDATES_A_ROUND = 30  # or half the demands, if more
THINNING_ROUNDS = 7
WEIGHT_STEPS = 1 << 30

type Mix = list[tuple[Layout, Mapping[Demand, int]]]


def quickest(values: Values, link: Predictor, limits: Limits, plans: Iterable[Plan]) -> list[Slot]:
    """Give the quickest of a scheme's fixed plans and the programme's schedule.

    The paper's model has no channel to go by, so there the fixed plans stand.
    """
    sizes = Backlog.of(values).bytes
    forecast = Forecast(link, sizes, limits.beamforms, hasty=limits.listeners > 1)
    sizes = {demand: size for demand, size in sizes.items() if forecast.rate_alone[demand]}
    mixes = (_mix(plan, sizes, forecast, limits) for plan in plans)

    def slots_of(mix: Mix) -> list[Slot]:
        backlog = Backlog.of(values)
        slots = backlog.share_out(mix)
        return slots + drain(backlog.pieces(), values, link, limits) if backlog.bytes else slots

    if isinstance(link, HighSnr):
        return min(map(slots_of, mixes), key=lambda slots: sum(slot.size for slot in slots))
    alone_s = sum(size / forecast.rate_alone[demand] for demand, size in sizes.items())
    if 0 < len(sizes) <= MAX_DEMANDS and alone_s > MIN_OVERHEADS * len(sizes) * forecast.overhead_s:
        programme, fixed = _Programme(sizes, forecast), next(mixes)
        programme.offer(layout for layout, _ in fixed)
        programme.grow(limits)
        schedules = [slots_of(programme.thinned()), slots_of(fixed)]
    else:
        schedules = [drain(whole(values).pieces(values), values, link, limits)]
        schedules += map(slots_of, mixes)
    return min(schedules, key=lambda slots: sum(durations_s(slots, link)))


@cache
def load_code() -> None:
    """Solve a small programme, so that the first real one does not wait for code to load."""
    sizes = {Demand(to, frozenset({1, 2})): 1 for to in (3, 4)}
    _Programme(sizes, Forecast(HighSnr(), sizes)).grow(Limits(2))


def _mix(plan: Plan, sizes: Mapping[Demand, int], forecast: Forecast, limits: Limits) -> Mix:
    pick_sender = None if plan.beamforms else forecast.best_sender
    mix: Mix = []
    for column, length in plan.columns:
        if demands := sorted((d for d in column if d in sizes), key=lambda demand: demand.to):
            mix.append(
                (lay_out(demands, pick_sender, limits.codes), dict.fromkeys(demands, length))
            )
    return mix


class _Programme:
    def __init__(self, sizes: Mapping[Demand, int], forecast: Forecast) -> None:
        self.forecast = forecast
        self.row = {demand: row for row, demand in enumerate(sizes)}
        # Times are in units of a mean demand sent alone, which keeps the solver well scaled.
        alone_s = [size / forecast.rate_alone[demand] for demand, size in sizes.items()]
        self.unit_s = sum(alone_s) / len(sizes)
        self.needs = np.array(alone_s) / self.unit_s
        self.solver = Solver(self.needs.tolist(), [inf] * len(sizes))
        self.offered: dict[Layout, Rates] = {}
        self.layouts: list[Layout] = []  # [column]
        self._add({forecast.alone[d]: {d: forecast.rate_alone[d]} for d in sizes})

    def offer(self, layouts: Iterable[Layout]) -> None:
        """Ask the link about new layouts, and add those that it can carry."""
        new = list({layout: None for layout in layouts if layout not in self.offered})
        self._add(dict(zip(new, rates_of(new, self.forecast.link), strict=True)))

    def _add(self, rated: Mapping[Layout, Rates]) -> None:
        self.offered |= rated
        able = [layout for layout, rates in rated.items() if all(rates.values())]
        self.layouts += able
        alone = self.forecast.rate_alone
        columns = [{self.row[d]: r / alone[d] for d, r in rated[one].items()} for one in able]
        self.solver.add(columns, np.ones(len(columns)))

    def grow(self, limits: Limits) -> None:
        candidates = Candidates(list(self.row), self.needs, self.forecast, limits)
        count = max(CANDIDATES_A_ROUND, len(self.row) // 2)
        for _ in range(ROUNDS):
            layouts = candidates.promising(self.solver.solve()[1], count)
            self.offer(layouts)
            candidates.learn([self.offered[layout] for layout in layouts])

    def thinned(self) -> Mix:
        """Give a mix that counts each slot's overhead.

        A fixed cost is not linear, so it is spread over each candidate's last time, repeatedly.
        """
        overhead = self.forecast.overhead_s / self.unit_s
        solutions: list[Floats] = [self.solver.solve()[0]]
        typical = solutions[0].sum() / np.count_nonzero(solutions[0])
        for step in range(THINNING_ROUNDS if overhead else 0):
            self.solver.set_costs(1 + overhead / (solutions[-1] + typical / 3**step))
            solutions.append(self.solver.solve()[0])
        times = min(solutions, key=lambda times: times.sum() + overhead * np.count_nonzero(times))
        alone = self.forecast.rate_alone
        return [
            (
                layout,
                {
                    d: 1 + int(WEIGHT_STEPS * time * r / alone[d])
                    for d, r in self.offered[layout].items()
                },
            )
            for layout, time in zip(self.layouts, times.tolist(), strict=True)
            if time
        ]
