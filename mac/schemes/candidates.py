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
from mac.schemes.work import charge
from phy.arrays import Floats, Indices
from phy.kernels.jit import kernel

MAX_SETS = 300  # of listeners. With more, each round draws its own.
PRICE_FALL = 0.4  # the logarithm of what a pick leaves of a mean demand's price
PRIOR_ANSWERS = 0.3  # the weight of the belief that a sort of stream is as quick as a lone one
SET_UP_S = 500e-6  # counted work, for each search,
ROUND_S = 200e-6  # for each round,
LIST_S = 0.25e-6  # for each option that is listed,
PICK_S = 2e-9  # and for each option in each pick


class Candidates:
    """An **option** is one demand in one set of listeners, with lone or joint senders.

    Options are sorted by slot and then by listener. One listener's options are a **lane**.
    Rates are relative to the demand's rate on its own.
    """

    def __init__(
        self, demands: Sequence[Demand], needs: Floats, forecast: Forecast, limits: Limits
    ) -> None:
        """`needs` are the [demand] times on their own, with a mean of 1."""
        self.demands, self.needs, self.forecast, self.limits = demands, needs, forecast, limits
        charge(SET_UP_S)
        self.prices = np.ones(len(demands))
        self.random = np.random.default_rng(0)
        self.to = np.array([demand.to for demand in demands])
        most = max(len(demand.holders) for demand in demands)
        self.antennas = np.array([0, *forecast.link.antennas])  # [node], as far as they are spent
        self.antennas = self.antennas if limits.spends_antennas else self.antennas.clip(max=1)
        self.width = min(limits.listeners, most * int(self.antennas.max()), len(set(self.to)))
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
        self.answers, self.ratio_sums = np.full((2, np.prod(self.sorts)), PRIOR_ANSWERS)

        receivers, sizes = sorted(set(self.to.tolist())), range(1, self.width + 1)
        self.listed = sum(comb(len(receivers), size) for size in sizes) <= MAX_SETS
        if self.listed:
            self._list_options([one for size in sizes for one in combinations(receivers, size)])
        self.asked: list[int] = []
        self.seen: set[tuple[int, ...]] = set()

    def promising(self, duals: Floats, count: int) -> list[Layout]:
        """Give at most so many new layouts. The programme's [demand] duals steer the prices."""
        self.prices = self.prices / self.prices.mean() + (duals + 1e-3) / (duals.mean() + 1e-3)
        if not self.listed:
            self._list_options(self._drawn_sets())
        guess = self.base * (self.ratio_sums / self.answers)[self.sort]
        rates = np.where(np.isnan(self.known), guess, self.known)
        picks = np.full((count, self.width), -1)
        _pick(self.demand, rates, self.lanes, self.slots, self.needs, self.prices, picks)
        charge(ROUND_S + PICK_S * count * len(rates))
        self.asked, layouts = [], []
        for row, numbers in zip(picks.tolist(), self.demand[picks].tolist(), strict=True):
            options = [option for option in row if option >= 0]
            if options and (key := (self.joint[row[0]], *numbers[: len(options)])) not in self.seen:
                self.seen.add(key)
                self.asked += options
                pick_sender = None if key[0] else self.forecast.best_sender
                group = [self.demands[number] for number in key[1:]]
                layouts.append(lay_out(group, pick_sender, self.limits.codes))
        return layouts

    def learn(self, answers: Sequence[Rates]) -> None:
        """Take the link's rates for the last layouts."""
        alone, options = self.forecast.rate_alone, np.array(self.asked, int)
        rates = np.array([rates[d] / alone[d] for rates in answers for d in sorted(rates)])
        before = self.known[options]
        self.known[options] = np.where(np.isnan(before), rates, (before + rates) / 2)
        np.add.at(self.answers, self.sort[options], 1)
        np.add.at(self.ratio_sums, self.sort[options], rates / self.base[options])

    def _drawn_sets(self) -> list[tuple[int, ...]]:
        """Draw sets of listeners, favouring those with dear demands."""
        weights = np.zeros(self.to.max() + 1)
        np.maximum.at(weights, self.to, self.prices)
        keys = self.random.exponential(size=(MAX_SETS, len(weights))) / (weights + 1e-30)
        sizes = self.width - self.random.geometric(min(0.5, 3 / self.width), MAX_SETS) + 1
        orders = zip(np.argsort(keys).tolist(), sizes.tolist(), strict=True)
        return [tuple(order[:size]) for order, size in orders if size > 0]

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
        # The senders' antennas make the nulls, or else the listeners' reject the other streams.
        ports = self.antennas[self.holders[demand]] * sends
        fewest = np.where(listens, self.antennas[: listens.shape[1]], 99).min(axis=1)[which]
        room = np.maximum([ports.max(axis=1), ports.sum(axis=1)], fewest) * (senders > 0)
        able = (room > nulls) & [base > 0, np.full(len(base), self.forecast.coherent)]
        is_joint, options = np.nonzero(able)  # `room` and `able` are [(lone, joint), option]
        layer_share = np.minimum(room / (nulls + 1) / self.antennas[self.to[demand]], 1)
        base = np.maximum(base, 0.2) * np.where(nulls, layer_share, 1)

        lane = (2 * which[options] + is_joint) * listens.shape[1] + self.to[demand[options]]
        order = np.argsort(lane, kind="stable")
        options, is_joint = options[order], is_joint[order]
        names, starts = np.unique(lane[order], return_index=True)
        slots, firsts, counts = np.unique(names // listens.shape[1], True, return_counts=True)
        self.lanes = np.append(starts, len(options))
        self.slots = np.column_stack([firsts, firsts + counts])[counts == sizes[slots // 2]]
        self.demand = np.append(demand[options], 0)  # the last stands for no option
        self.base, self.joint = base[is_joint, options], is_joint.tolist()
        sort = is_joint, sizes[which[options]], senders[options], nulls[options]
        self.sort = np.ravel_multi_index(sort, self.sorts)
        self.known = np.full(len(options), np.nan)
        charge(LIST_S * len(options))


@kernel
def _pick(
    demand: Indices,
    rates: Floats,
    lanes: Indices,
    slots: Indices,
    needs: Floats,
    prices: Floats,
    picks: Indices,
) -> None:
    """Fill [pick, listener] with the options of the dearest slot, again and again.

    What a pick serves becomes cheaper, so that the picks cover all demands: multiplicative weights.
    `lanes` gives each lane's first option, and `slots` each slot's first lane and the one after.
    """
    for pick in picks:
        most, dearest = 0.0, -1
        for slot in range(len(slots)):
            total = 0.0
            for lane in range(slots[slot, 0], slots[slot, 1]):
                worth = 0.0
                for option in range(lanes[lane], lanes[lane + 1]):
                    worth = max(worth, prices[demand[option]] * rates[option])
                total += worth
            if total > most:
                most, dearest = total, slot
        if dearest < 0:
            return
        for lane in range(slots[dearest, 0], slots[dearest, 1]):
            best = lanes[lane]
            for option in range(best, lanes[lane + 1]):
                if prices[demand[option]] * rates[option] > prices[demand[best]] * rates[best]:
                    best = option
            pick[lane - slots[dearest, 0]] = best
            prices[demand[best]] *= np.exp(
                -PRICE_FALL * rates[best] / max(needs[demand[best]], 0.2)
            )
