"""Slots chosen from the measured channel: a linear programme mixes them for the least airtime.

Candidate j runs for x_j seconds and gives demand d its predicted rate r_dj:

    minimise Σ_j x_j  subject to  Σ_j r_dj x_j >= size_d for every d,  x >= 0.

Candidates are too many to list, so they are grown from the programme's dual prices.
"""

from collections.abc import Iterable, Mapping
from math import inf

import numpy as np

from mac.schemes.candidates import Candidates
from mac.schemes.forecast import Forecast, Rates
from mac.schemes.layout import Demand, Layout, Limits, Mix
from mac.schemes.solver import Solver
from mac.schemes.work import charge, left_s
from phy.arrays import Floats

CANDIDATES_A_ROUND = 30  # or half the demands, if more
THINNING_ROUNDS = 7
WEIGHT_STEPS = 1 << 30
WEIGHT_S = 1.5e-6  # counted work, for each demand of each layout in a mix


class Programme:
    def __init__(self, sizes: Mapping[Demand, int], forecast: Forecast) -> None:
        self.forecast = forecast
        self.row = {demand: row for row, demand in enumerate(sizes)}
        self.rounds_left = 0  # of a search that ran out of time
        self._width = max(len(demand.holders) for demand in sizes)
        self.solver = Solver([0] * len(sizes), [inf] * len(sizes))
        self._ask_for(sizes)
        self.offered: dict[Layout, Rates] = {}
        self.layouts: list[Layout] = []  # [column]
        self._add({forecast.alone[d]: {d: forecast.rate_alone[d]} for d in sizes})

    def offer(self, layouts: Iterable[Layout]) -> None:
        """Ask the link about new layouts, and add those that it can carry."""
        new = list({layout: None for layout in layouts if layout not in self.offered})
        self._add(dict(zip(new, self.forecast.rates(new), strict=True)))

    def grow(self, limits: Limits, rounds: int) -> None:
        """Add candidates, for as long as that leaves time to finish the plan."""
        candidates = Candidates(list(self.row), self.needs, self.forecast, limits)
        count = max(CANDIDATES_A_ROUND, len(self.row) // 2)
        for done in range(1, rounds + 1):
            before_s, self.rounds_left = left_s(), rounds - done
            layouts = candidates.promising(self.solver.solve()[1], count)
            self.offer(layouts)
            candidates.learn([self.offered[layout] for layout in layouts])
            if left_s() < 3 * (before_s - left_s()):
                return

    def thinned(self, rounds: int) -> Mix:
        """Give a mix that counts each slot's overhead.

        A fixed cost is not linear, so it is spread over each candidate's last time, repeatedly.
        """
        overhead = self.forecast.overhead_s / self.unit_s
        solutions: list[Floats] = [self.solver.solve()[0]]
        typical = solutions[0].sum() / np.count_nonzero(solutions[0])
        for step in range(min(rounds, THINNING_ROUNDS) if overhead else 0):
            self.solver.set_costs(1 + overhead / (solutions[-1] + typical / 3**step))
            solutions.append(self.solver.solve()[0])
        times = min(solutions, key=lambda times: times.sum() + overhead * np.count_nonzero(times))
        self.solver.set_costs(1 + overhead / (times + typical / 3))  # for `refitted`
        return self._mix(times)

    def misfit_s(self, sizes: Mapping[Demand, int]) -> float:
        """Guess the padding that comes of sizes out of proportion with those last asked for."""
        charge(WEIGHT_S * len(self.row))
        alone_s = self._alone_s(sizes)
        return float(abs(alone_s - alone_s.mean() * self.needs).sum()) / self._width

    def refitted(self, sizes: Mapping[Demand, int]) -> Mix:
        """Mix the same candidates for other sizes, without asking the link."""
        self._ask_for(sizes)
        return self._mix(self.solver.solve()[0])

    def _ask_for(self, sizes: Mapping[Demand, int]) -> None:
        """Times are in units of a mean demand sent alone, which keeps the solver well scaled."""
        alone_s = self._alone_s(sizes)
        self.unit_s = float(alone_s.mean())
        self.needs = alone_s / self.unit_s
        self.solver.set_least(self.needs)

    def _alone_s(self, sizes: Mapping[Demand, int]) -> Floats:
        return np.array([sizes.get(d, 0) / self.forecast.rate_alone[d] for d in self.row])

    def _add(self, rated: Mapping[Layout, Rates]) -> None:
        self.offered |= rated
        able = [layout for layout, rates in rated.items() if all(rates.values())]
        self.layouts += able
        alone = self.forecast.rate_alone
        columns = [{self.row[d]: r / alone[d] for d, r in rated[one].items()} for one in able]
        self.solver.add(columns, np.ones(len(columns)))

    def _mix(self, times: Floats) -> Mix:
        alone = self.forecast.rate_alone
        mix: Mix = [
            (
                layout,
                {
                    d: 1 + int(WEIGHT_STEPS * time * rate / alone[d])
                    for d, rate in self.offered[layout].items()
                },
            )
            for layout, time in zip(self.layouts, times.tolist(), strict=True)
            if time
        ]
        charge(WEIGHT_S * sum(len(weights) for _, weights in mix))
        return mix
