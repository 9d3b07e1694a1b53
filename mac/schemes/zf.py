"""`zf`: distributed multi-user MIMO and no more. Listeners use nothing that they hold.

A chunk's holders zero-force to nodes that lack it, and null every other listener of the slot.
"""

from fractions import Fraction

from mac.schemes import Outline, Setup, packed
from mac.schemes.forecast import Predictor
from mac.schemes.kept import KeptPlan
from mac.schemes.layout import Backlog, Demand, Limits, Plan
from mac.slots import Slot, Values

place = packed.place
codes = False
adapts = True


def outline(setup: Setup) -> Outline:
    load, grain = Fraction(), 1
    for size, shares in packed.whole_parts(setup.shares):
        holders = int(sum(shares))
        if lanes := _free_lanes(holders, setup):
            load += size * setup._replace(shares=shares, max_listeners=lanes).one_shot_bound
        else:
            lanes = min(holders, setup.width)
            load += size * _load_by_chunks(setup._replace(shares=shares), lanes)
        grain *= lanes
    return packed.outline(setup)._replace(load=load, grain=grain)


def schedule(values: Values, link: Predictor, setup: Setup) -> list[Slot]:
    limits = Limits(setup.width, codes=codes)
    return KeptPlan.fixed(values, limits, _plan(values, setup))(values, link)


def plan_ahead(values: Values, link: Predictor, setup: Setup) -> KeptPlan:
    limits = Limits(setup.width, codes=codes)
    return KeptPlan.quickest(values, link, limits, [_plan(values, setup)])


def _plan(values: Values, setup: Setup) -> Plan:
    groups: dict[tuple[int, frozenset[int] | None], dict[Demand, int]] = {}
    for demand, size in Backlog.of(values).bytes.items():
        lanes = _free_lanes(len(demand.holders), setup)
        key = (len(demand.holders), None if lanes else demand.holders)
        groups.setdefault(key, {})[demand] = size
    columns = [
        column
        for (holders, _), sizes in groups.items()
        for column in packed.wrap_around(sizes, _free_lanes(holders, setup) or setup.width)
    ]
    return Plan(columns)


def _free_lanes(holders: int, setup: Setup) -> int:
    """Any n listeners leave n of 2n - 1 holders to send. Give that n, or 0 if it is better to
    serve one chunk at a time, to the nodes that lack it.
    """
    lanes = (holders + 1) // 2
    return min(lanes, setup.width) if lanes > setup.nodes - holders else 0


def _load_by_chunks(setup: Setup, lanes: int) -> Fraction:
    if setup.even:  # then all chunks are alike
        return max((setup.nodes - setup.redundancy) / lanes, Fraction(1)) / setup.nodes
    load = Fraction()
    for holders, size in place(setup.shares):
        lacks = [w for node, w in enumerate(setup.reduce_shares, 1) if node not in holders]
        load += size * max(sum(lacks, Fraction()) / lanes, *lacks)
    return load
