"""The first slots of a long shuffle, which go out before it is planned.

One sounding does not tell how fast the room moves, or how much the radios distort. A few
milliseconds of bursts do, and the plan for the rest can then allow for both.
"""

from math import inf

from mac.schemes.forecast import Predictor, rates_of
from mac.schemes.layout import Backlog, Plan, lay_out
from mac.slots import Slot, Values

OPENING_SLOT_OVERHEADS = 80  # about 2 ms at 20 MS/s
MOST_SHARE = 1 / 3  # of the bytes
COLUMNS_TRIED = 24


def best_slots(values: Values, link: Predictor, plan: Plan, codes: bool = True) -> list[Slot]:
    """Take from a fixed plan the slots that carry most, or none if the shuffle is short."""
    backlog = Backlog.of(values)
    pick_sender = None if plan.beamforms else lambda to, senders: min(senders)
    some = plan.columns[:: len(plan.columns) // COLUMNS_TRIED + 1]
    groups = ([demand for demand in column if demand in backlog.bytes] for column, _ in some)
    layouts = [lay_out(group, pick_sender, codes) for group in groups if group]
    rated = zip(layouts, rates_of(layouts, link), strict=True)
    ranked = sorted(rated, key=lambda pair: -sum(pair[1].values()))
    fastest = sum(ranked[0][1].values()) if ranked else 0
    wanted_s = OPENING_SLOT_OVERHEADS * link.slot_overhead_s
    left_s = min(wanted_s, MOST_SHARE * sum(backlog.bytes.values()) / (fastest or inf))
    if left_s < wanted_s / 2:
        return []
    slots: list[Slot] = []
    for layout, rates in ranked:
        if left_s > 0 and all(rates.values()):
            time_s = min(left_s, *(backlog.bytes.get(d, 0) / rate for d, rate in rates.items()))
            slots += backlog.serve(layout, {d: round(time_s * rate) for d, rate in rates.items()})
            left_s -= time_s
    return slots
