"""The general scheduler: it drains any leftovers, within what their holders can serve.

It fills one slot at a time. The receivers that lack most go in first, and the weakest stream
comes out for as long as that makes the slot do more work in a second.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice
from math import ceil
from typing import NamedTuple

from mac.schemes.forecast import Forecast, Predictor, Rates, rates_of
from mac.schemes.layout import (
    Backlog,
    Demand,
    Layout,
    Limits,
    can_null,
    can_null_all,
    lay_out,
    needs_no_nulls,
)
from mac.slots import Piece, Slot, Values

DEMANDS_TRIED = 256  # of each receiver, when looking for one that fits a slot


def drain(pieces: Iterable[Piece], values: Values, link: Predictor, limits: Limits) -> list[Slot]:
    """Schedule the pieces, except those that the link cannot carry even on their own."""
    backlog = Backlog(pieces, values)
    forecast = Forecast(link, backlog.bytes, limits.beamforms)
    if limits.listeners == 1 or not (forecast.coherent or limits.codes):
        return [
            slot
            for demand, layout in sorted(
                forecast.alone.items(), key=lambda item: item[1][0].senders
            )
            if forecast.rate_alone[demand] > 0
            for slot in backlog.serve(layout, {demand: backlog.bytes[demand]})
        ]
    waiting: dict[int, dict[Demand, None]] = {}  # each receiver's demands, in order
    lacking: Counter[int] = Counter()
    # Demands with equally many holders fill slots best together.
    for demand in sorted(backlog.bytes, key=lambda demand: -len(demand.holders)):
        if forecast.rate_alone[demand] > 0:
            waiting.setdefault(demand.to, {})[demand] = None
            lacking[demand.to] += backlog.bytes[demand]

    slots = []
    while waiting:
        receivers = sorted(waiting, key=lacking.__getitem__, reverse=True)
        queues = [waiting[receiver] for receiver in receivers]
        option = _best_option(queues, backlog, forecast, limits)
        slots += backlog.serve(option.layout, option.amounts)
        for demand, amount in option.amounts.items():
            lacking[demand.to] -= amount
            if demand not in backlog.bytes:
                del waiting[demand.to][demand]
                if not waiting[demand.to]:
                    del waiting[demand.to]
    return slots


class _Option(NamedTuple):
    worth: float  # seconds of unicast that one second of this slot saves
    layout: Layout
    amounts: dict[Demand, int]
    weakest: Demand | None  # None if no stream is slower than it would be alone


def _best_option(
    queues: Sequence[Iterable[Demand]], backlog: Backlog, forecast: Forecast, limits: Limits
) -> _Option:
    options = []
    for nulling in [True] * forecast.coherent + [False] * limits.codes:
        group = _gather(queues, limits, nulling)
        while True:
            if len(group) == 1:
                layout = forecast.alone[group[0]]
            else:
                layout = lay_out(group, None if nulling else forecast.best_sender, limits.codes)
            options.append(_weigh(layout, rates_of([layout], forecast.link)[0], backlog, forecast))
            if options[-1].weakest is None:
                break
            group.remove(options[-1].weakest)
        if len(options) == 1:  # nothing was lost by nulling
            break
    return max(options, key=lambda option: option.worth)


def _gather(queues: Sequence[Iterable[Demand]], limits: Limits, nulling: bool) -> list[Demand]:
    """Take from each receiver in turn its first demand that can share the slot."""
    can_share = (can_null if limits.codes else can_null_all) if nulling else needs_no_nulls
    width = limits.listeners
    group: list[Demand] = []
    for queue in queues:
        for demand in islice(queue, DEMANDS_TRIED):
            if not nulling and any(demand.to not in other.holders for other in group):
                break
            if can_share([demand, *group]):
                group.append(demand)
                width = min(width, len(demand.holders))
                break
        if len(group) == width:
            break
    return group


def _weigh(layout: Layout, rates: Rates, backlog: Backlog, forecast: Forecast) -> _Option:
    """End the slot with one of its pieces. Finishing a piece saves a later slot's overhead."""
    shares = {demand: rate / forecast.rate_alone[demand] for demand, rate in rates.items()}
    weakest = min(shares, key=shares.__getitem__)
    if not rates[weakest]:
        return _Option(0.0, layout, {}, weakest)
    sizes = {demand: backlog.next_size(demand) for demand in rates}
    ends_s = {demand: sizes[demand] / rate for demand, rate in rates.items()}

    options = []
    done_s, running = 0.0, sum(shares.values())
    for demand in sorted(ends_s, key=ends_s.__getitem__):
        end_s = ends_s[demand]
        done_s += shares[demand] * end_s + forecast.overhead_s
        running -= shares[demand]
        options.append(((done_s + running * end_s) / (end_s + forecast.overhead_s), end_s))
    worth, duration_s = max(options)
    amounts = {
        demand: size
        if ends_s[demand] <= duration_s
        else min(size, ceil(duration_s * rates[demand]))
        for demand, size in sizes.items()
    }
    can_improve = len(shares) > 1 and shares[weakest] < 1
    return _Option(worth, layout, amounts, weakest if can_improve else None)
