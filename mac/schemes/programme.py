"""`adaptive`: a linear programme mixes candidate slots for the least airtime.

Candidate j runs for x_j seconds and gives demand d its predicted rate r_dj:

    minimise Σ_j x_j  subject to  Σ_j r_dj x_j >= size_d for every d,  x >= 0.

Candidates are too many to list, so they are grown: each round changes one listener in the
candidates that the programme's dual prices value most.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from random import Random

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import csc_array

from mac.ledger import whole
from mac.schemes import Setup, packed
from mac.schemes.drain import drain
from mac.schemes.forecast import Forecast, Predictor, Rates, durations_s
from mac.schemes.layout import Backlog, Demand, Layout, Limits, can_null, lay_out, needs_no_nulls
from mac.schemes.packed import wrap_around
from mac.slots import Slot, Values
from phy.arrays import Floats

MAX_DEMANDS = 1000  # beyond this the programme takes longer than it is worth
MAX_ROUNDS = 16
GROUPS_A_ROUND = 200
TRIES_A_GROUP = 8
SETTLED = 0.002  # growth stops when two rounds save less than this share of the airtime
MIN_OVERHEADS = 8  # a shuffle shorter than this many slots' overhead needs no programme
THINNING_ROUNDS = 6


def adaptive_slots(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    """Return the quickest of the programme's schedule, `packed`'s and the general scheduler's."""
    pieces, max_listeners = whole(values).pieces(values), setup.max_listeners
    backlog = Backlog(pieces, values)
    forecast = Forecast(link, backlog.bytes)
    sizes = {demand: size for demand, size in backlog.bytes.items() if forecast.rate_alone[demand]}
    pieces = [piece for piece in pieces if (piece.to, values[piece.value].holders) in sizes]
    plans = [drain(pieces, values, link, Limits(max_listeners or setup.nodes))]
    if not sizes:
        return plans[0]
    if forecast.coherent:
        plans.append(
            packed.schedule({piece.value: values[piece.value] for piece in pieces}, link, setup)
        )

    alone_s = sum(size / forecast.rate_alone[demand] for demand, size in sizes.items())
    if len(sizes) <= MAX_DEMANDS and alone_s > MIN_OVERHEADS * forecast.overhead_s:
        programme = _Programme(sizes, forecast, max_listeners or len(sizes))
        programme.offer(demands for demands, _ in wrap_around(sizes, max_listeners))
        programme.offer(_demands_of(slot, values) for slot in plans[0])
        programme.grow()
        plans.append(programme.slots(programme.thinned(), backlog))
    return min(plans, key=lambda slots: sum(durations_s(slots, link)))


def _demands_of(slot: Slot, values: Values) -> list[Demand]:
    pieces = (piece for stream in slot.streams for piece in stream.pieces)
    return [Demand(piece.to, values[piece.value].holders) for piece in pieces]


class _Programme:
    def __init__(self, sizes: Mapping[Demand, int], forecast: Forecast, width: int) -> None:
        self.sizes = sizes
        self.forecast = forecast
        self.width = width
        self.demands = list(sizes)
        self.row = {demand: row for row, demand in enumerate(sizes)}
        # Times are in units of a mean demand sent alone, which keeps the solver well scaled.
        self.alone_s = np.array([sizes[demand] / forecast.rate_alone[demand] for demand in sizes])
        self.unit_s = float(self.alone_s.mean())
        self.layouts: list[Layout] = []
        self.rates: list[Rates] = []
        self.offered: set[frozenset[Demand]] = set()
        self.offer([demand] for demand in sizes)

    def offer(self, groups: Iterable[Sequence[Demand]]) -> None:
        """Add each way to serve each group of demands that the link can carry."""
        layouts: dict[Layout, None] = {}
        for group in groups:
            if frozenset(group) in self.offered:
                continue
            self.offered.add(frozenset(group))
            group = sorted(group, key=lambda demand: demand.to)
            if len(group) == 1:
                layouts[self.forecast.alone[group[0]]] = None
                continue
            if self.forecast.coherent:
                layouts[lay_out(group)] = None
            if needs_no_nulls(group):
                layouts[lay_out(group, self.forecast.best_sender)] = None
        for layout, rates in zip(layouts, self.forecast.rates(list(layouts)), strict=True):
            if all(rates.values()):
                self.layouts.append(layout)
                self.rates.append(rates)

    def grow(self) -> None:
        random = Random(0)
        totals: list[float] = []
        for _ in range(MAX_ROUNDS):
            matrix = self._matrix()
            times, prices = self._solve(matrix, np.ones(len(self.layouts)))
            totals.append(times.sum())
            if len(totals) > 2 and totals[-1] > totals[-3] * (1 - SETTLED):
                break
            best = np.argsort(-(prices @ matrix), kind="stable")[: 3 * len(self.demands)]
            parents = [list(self.rates[column]) for column in best]
            self.offer(self._variations(parents, prices + prices.mean() / 4, random))

    def _variations(
        self, parents: Sequence[list[Demand]], weights: Floats, random: Random
    ) -> Iterable[Sequence[Demand]]:
        """Make new groups by dropping, adding or swapping a demand, favouring dear ones."""
        can_share = can_null if self.forecast.coherent else needs_no_nulls
        found: dict[frozenset[Demand], list[Demand]] = {}
        tries = GROUPS_A_ROUND * TRIES_A_GROUP
        for added in random.choices(self.demands, weights.tolist(), k=tries):
            parent = random.choice(parents)
            group = [demand for demand in parent if demand.to != added.to]
            if added not in parent:
                full = len(group) >= min(self.width, len(added.holders))
                if full or (len(group) == len(parent) and random.random() < 0.5):
                    group.remove(random.choice(group))
                group.append(added)
            if group and frozenset(group) not in self.offered and can_share(group):
                found[frozenset(group)] = group
                if len(found) == GROUPS_A_ROUND:
                    break
        return found.values()

    def thinned(self) -> Floats:
        """Give [candidate] times that count each slot's overhead.

        A fixed cost is not linear, so it is spread over each candidate's last time, repeatedly.
        """
        matrix = self._matrix()
        overhead = self.forecast.overhead_s / self.unit_s
        solutions = [self._solve(matrix, np.ones(len(self.layouts)))[0]]
        typical = solutions[0].sum() / np.count_nonzero(solutions[0])
        for step in range(THINNING_ROUNDS if overhead else 0):
            costs = 1 + overhead / (solutions[-1] + typical / 2**step)
            solutions.append(self._solve(matrix, costs)[0])
        return min(solutions, key=lambda times: times.sum() + overhead * np.count_nonzero(times))

    def slots(self, times: Floats, backlog: Backlog) -> list[Slot]:
        """Share each demand's bytes among the chosen candidates, as they have room."""
        chosen = np.flatnonzero(times).tolist()
        amounts: dict[int, dict[Demand, int]] = {column: {} for column in chosen}
        for demand, size in self.sizes.items():
            columns = [column for column in chosen if demand in self.rates[column]]
            room = list(
                accumulate(times[column] * self.rates[column][demand] for column in columns)
            )
            given = 0
            for column, reach in zip(columns, room, strict=True):
                amounts[column][demand] = round(size * (reach / room[-1])) - given
                given += amounts[column][demand]
        slots = [
            slot
            for column in chosen
            for slot in backlog.serve(self.layouts[column], amounts[column])
        ]
        # A demand may be so small that the solver's tolerance covers it.
        for demand in self.sizes:
            slots += backlog.serve(
                self.forecast.alone[demand], {demand: backlog.bytes.get(demand, 0)}
            )
        return slots

    def _matrix(self) -> csc_array:
        """Give the [demand, candidate] rates, relative to each demand's rate alone."""
        alone = self.forecast.rate_alone
        entries = [rate / alone[demand] for rates in self.rates for demand, rate in rates.items()]
        rows = [self.row[demand] for rates in self.rates for demand in rates]
        starts = [0, *accumulate(map(len, self.rates))]
        return csc_array((entries, rows, starts), shape=(len(self.demands), len(self.rates)))

    def _solve(self, matrix: csc_array, costs: Floats) -> tuple[Floats, Floats]:
        """Give the [candidate] times and the [demand] prices."""
        result = linprog(costs, A_ub=-matrix, b_ub=-self.alone_s / self.unit_s, method="highs-ds")
        return np.where(result.x > 1e-9, result.x, 0), np.maximum(-result.ineqlin.marginals, 0)
