"""The general scheduler: it drains any leftovers, within what their holders can serve.

It fills one slot at a time. The receivers that lack most go in first, and the weakest stream
comes out for as long as that makes the slot do more work in a second.
"""

from collections.abc import Iterable, Sequence
from itertools import islice
from math import ceil, inf
from typing import NamedTuple

from mac.schemes.forecast import Forecast, Predictor, Rates
from mac.schemes.layout import (
    Backlog,
    Demand,
    Layout,
    Limits,
    can_null,
    can_null_all,
    first_sender,
    lay_out,
    needs_no_nulls,
    shape_of,
)
from mac.schemes.work import charge
from mac.slots import Piece, Slot, Values

DEMANDS_TRIED = 256  # of each receiver, when looking for one that fits a slot
SHORT_S = 2.5e-3  # a shorter slot takes longer to improve than to send
SEARCH_S = 1e-3  # about what the search costs for each demand
TRY_S = 15e-6  # counted work, for each slot that is gathered or weighed,
QUEUE_S = 4e-6  # and for each receiver that it could serve


def drain(
    pieces: Iterable[Piece], values: Values, link: Predictor, limits: Limits, hasty: bool = False
) -> list[Slot]:
    """Schedule the pieces, except those that the link cannot carry even on their own.

    If `hasty`, the air is waiting, so no slot is searched for longer than it could save.
    """
    backlog, slots = Backlog(pieces, values), []
    if not (limits.codes or (limits.beamforms and link.coherent)):
        limits = limits._replace(listeners=1)
    if hasty and limits.listeners > 1:
        slots = _short_slots(backlog, link, limits)
    return slots + _chosen_slots(backlog, link, limits, hasty) if backlog.bytes else slots


def _short_slots(backlog: Backlog, link: Predictor, limits: Limits) -> list[Slot]:
    """Group whole demands blindly, ask the link once, and serve the groups that are soon sent."""
    nulling = limits.beamforms and link.coherent
    waiting, layouts = _by_receiver(sorted(backlog.bytes, key=backlog.bytes.__getitem__)), []
    while queues := sorted(filter(None, waiting.values()), key=len, reverse=True):
        group = _gather(queues, limits, nulling)
        layouts.append(lay_out(group, None if nulling else first_sender, limits.codes))
        for demand in group:
            del waiting[demand.to][demand]
    slots = []
    for layout, rates in zip(layouts, link.rates(list(map(shape_of, layouts))), strict=True):
        pairs = zip(layout, rates, strict=True)
        if all(backlog.bytes[d] < SHORT_S * rate for beam, rate in pairs for d in beam.demands):
            slots += backlog.serve(layout, {d: backlog.bytes[d] for b in layout for d in b.demands})
    return slots


def _by_receiver(demands: Iterable[Demand]) -> dict[int, dict[Demand, None]]:
    """Queue each receiver's demands. Those with equally many holders fill slots best together."""
    waiting: dict[int, dict[Demand, None]] = {}
    for demand in sorted(demands, key=lambda demand: -len(demand.holders)):
        waiting.setdefault(demand.to, {})[demand] = None
    return waiting


def _chosen_slots(backlog: Backlog, link: Predictor, limits: Limits, hasty: bool) -> list[Slot]:
    forecast = Forecast(link, backlog.bytes, limits.beamforms)
    alone_below_s = inf if limits.listeners == 1 else SEARCH_S * hasty
    slots = [
        slot
        for demand, layout in sorted(forecast.alone.items(), key=lambda item: item[1][0].senders)
        if (rate := forecast.rate_alone[demand]) and backlog.bytes[demand] / rate < alone_below_s
        for slot in backlog.serve(layout, {demand: backlog.bytes[demand]})
    ]
    waiting = _by_receiver(demand for demand in backlog.bytes if forecast.rate_alone[demand] > 0)
    lacking = {to: sum(map(backlog.bytes.__getitem__, queue)) for to, queue in waiting.items()}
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
        worth = 0.0
        while True:
            if len(group) == 1:
                layout = forecast.alone[group[0]]
            else:
                layout = lay_out(group, None if nulling else forecast.best_sender, limits.codes)
            options.append(_weigh(layout, forecast.rates([layout])[0], backlog, forecast))
            if options[-1].weakest is None or options[-1].worth < worth:
                break
            worth = options[-1].worth
            group.remove(options[-1].weakest)
        if len(options) == 1:  # nothing was lost by nulling
            break
    return max(options, key=lambda option: option.worth)


def _gather(queues: Sequence[Iterable[Demand]], limits: Limits, nulling: bool) -> list[Demand]:
    """Take from each receiver in turn its first demand that can share the slot."""
    can_share = (can_null if limits.codes else can_null_all) if nulling else needs_no_nulls
    charge(TRY_S + QUEUE_S * len(queues))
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
    charge(TRY_S)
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
