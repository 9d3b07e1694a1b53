"""A guess at which slots are worth asking the link about, given what each demand is worth.

For one set of listeners, a stream's rate depends mostly on its own demand. So the best slot gives
each listener the demand with the highest price times guessed rate. A guess starts from the rate
of the best lone sender, and is corrected by the link's answers for streams of the same sort.
"""

from collections.abc import Sequence
from itertools import combinations
from math import comb

import numpy as np

from mac.schemes.forecast import Forecast, Rates
from mac.schemes.layout import Demand, Layout, Limits, lay_out
from phy.arrays import Floats, Indices

MAX_SETS = 300  # of listeners. With more, each round draws its own.
JITTER = 0.2  # on a stream's worth, so that near ties take turns
OWN_WEIGHT = 0.5


class Candidates:
    """An **option** is one demand in one set of listeners, with lone or joint senders."""

    def __init__(self, demands: Sequence[Demand], forecast: Forecast, limits: Limits) -> None:
        self.demands, self.forecast, self.limits = demands, forecast, limits
        self.random = np.random.default_rng(0)
        self.to = np.array([demand.to for demand in demands])
        most = max(len(demand.holders) for demand in demands)
        self.width = min(limits.listeners, most, len(set(self.to)))
        # [demand, holder], padded with node 0, which never listens and reaches nobody
        self.holders = np.array([[*d.holders, *[0] * (most - len(d.holders))] for d in demands])
        self.lone_rates = np.array(
            [
                [forecast.pair_rates.get((node, d.to), 0) / forecast.rate_alone[d] for node in row]
                for d, row in zip(demands, self.holders.tolist(), strict=True)
            ]
        )
        # By sort of stream: [joint, listeners, senders, nulls], flattened.
        self.sorts = (2, self.width + 1, most + 1, self.width)
        self.answers, self.ratio_sums = np.ones((2, np.prod(self.sorts)))
        self.answers *= 0.3
        self.ratio_sums *= 0.3

        receivers, sizes = sorted(set(self.to.tolist())), range(2, self.width + 1)
        self.listed = sum(comb(len(receivers), size) for size in sizes) <= MAX_SETS
        if self.listed:
            self._list_options([one for size in sizes for one in combinations(receivers, size)])
        self.asked: list[Indices] = []
        self.seen: set[bytes] = set()

    def promising(self, prices: Floats, count: int) -> list[Layout]:
        """Give new layouts that seem to be worth more than their time, from [demand] prices."""
        if not self.listed:
            self._list_options(self._drawn_sets(prices))
        self.asked = []
        if not len(self.demand):
            return []
        guess = self.base * (self.ratio_sums / self.answers)[self.sort]
        guess = np.where(np.isnan(self.known), guess, self.known)
        worth = (prices[self.demand] + 1e-3) * guess
        liked = worth * (1 + JITTER * self.random.random(len(worth)))
        best = liked == np.maximum.reduceat(liked, self.starts)[self.lane]
        chosen = np.maximum.reduceat(best * np.arange(len(best)), self.starts)  # [lane]
        slots = self.slot[chosen]
        totals = np.bincount(slots, worth[chosen])
        full = np.bincount(slots) == self.slot_sizes[: len(totals)]
        layouts = []
        for slot in np.argsort(-totals * full)[: np.count_nonzero(totals * full > 0.8)].tolist():
            options = chosen[slots == slot]
            joint = slot % 2
            if (key := self.demand[options].tobytes() + bytes([joint])) not in self.seen:
                self.seen.add(key)
                self.asked.append(options)
                group = [self.demands[index] for index in self.demand[options].tolist()]
                pick_sender = None if joint else self.forecast.best_sender
                layouts.append(lay_out(group, pick_sender, self.limits.codes))
                if len(layouts) == count:
                    break
        return layouts

    def learn(self, answers: Sequence[Rates]) -> None:
        """Take the link's rates for the last layouts."""
        if not answers:
            return
        alone = self.forecast.rate_alone
        options = np.concatenate(self.asked)
        rates = np.array(
            [rates[d] / alone[d] for rates in answers for d in sorted(rates, key=lambda d: d.to)]
        )
        before = self.known[options]
        self.known[options] = np.where(np.isnan(before), rates, (before + rates) / 2)
        np.add.at(self.answers, self.sort[options], 1)
        np.add.at(self.ratio_sums, self.sort[options], rates / self.base[options])

    def _drawn_sets(self, prices: Floats) -> list[tuple[int, ...]]:
        """Draw sets of listeners, favouring those with dear demands."""
        weights = np.zeros(self.to.max() + 1)
        np.maximum.at(weights, self.to, prices + prices.mean() / 4 + 1e-9)
        keys = self.random.exponential(size=(MAX_SETS, len(weights))) / (weights + 1e-30)
        sizes = self.width - self.random.geometric(min(0.5, 3 / self.width), MAX_SETS) + 1
        orders = zip(np.argsort(keys).tolist(), sizes.tolist(), strict=True)
        return [tuple(order[:size]) for order, size in orders if size > 1]

    def _list_options(self, sets: Sequence[Sequence[int]]) -> None:
        listens = np.zeros((len(sets), max(self.to.max(), self.holders.max()) + 1), bool)
        for row, listeners in zip(listens, sets, strict=True):
            row[list(listeners)] = True
        sizes = listens.sum(axis=1)
        which, demand = np.nonzero(listens[:, self.to])  # [option]
        knows = listens[which[:, None], self.holders[demand]]  # [option, holder]
        sends = ~knows & (self.holders[demand] > 0)
        senders = sends.sum(axis=1)
        nulls = sizes[which] - 1 - knows.sum(axis=1) * self.limits.codes
        base = (self.lone_rates[demand] * sends).max(axis=1)
        able = senders > nulls
        lone, joint = np.flatnonzero(able & (nulls == 0) & (base > 0)), np.flatnonzero(able)
        options = np.concatenate([lone, joint]) if self.forecast.coherent else lone
        is_joint = (np.arange(len(options)) >= len(lone)).astype(int)

        slot = 2 * which[options] + is_joint
        lane = slot * listens.shape[1] + self.to[demand[options]]
        order = np.argsort(lane, kind="stable")
        options, self.slot, self.slot_sizes = options[order], slot[order], sizes.repeat(2)
        _, self.starts, self.lane = np.unique(lane[order], return_index=True, return_inverse=True)
        self.demand, self.base = demand[options], np.maximum(base[options], 0.2)
        sort = is_joint[order], sizes[which[options]], senders[options], nulls[options]
        self.sort = np.ravel_multi_index(sort, self.sorts)
        self.known = np.full(len(options), np.nan)
